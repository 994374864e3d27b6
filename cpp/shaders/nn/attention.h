// What the attention kernels share. Each walks the keys once for a block of queries, and keeps for
// each query the largest score so far, the sum of the weights and the weighted sum of the values.
// Grid: (the kernel's own axis, heads, batches). The host's side is nn/attention.py.
//
// A row of queries, keys or values is contiguous, starts on 16 bytes and is a multiple of them
// long. HEAD is a power of two, and no less than such a row. EXTRAS adds masks and dropout.
#pragma once

#pragma METAL fp contract(fast)

#include <metalcore/gemm/run.h>
#include <metalcore/random/stream.h>

namespace nn {

// In elements.
struct Heads {
  long offset;
  long batch[2];  // Innermost first.
  long head;
  long row;
};

enum : uint { kNoMask, kBooleanMask, kElementMask, kFloatMask };

struct Attention {
  Heads q;
  Heads k;
  Heads v;
  Heads out;
  Heads mask;
  long mask_column;
  uint queries;
  uint keys;
  uint depth;  // Of a query or key.
  uint value_depth;
  uint inner_batches;
  uint key_group;  // How many heads share a head of the keys.
  uint value_group;
  uint causal;
  uint mask_kind;
  uint dropped_below;  // Out of 2^32.
  float scale;
  float kept_scale;
};

METAL_FUNC uint scramble(uint x) {
  x = (x ^ x >> 16) * 0x85ebca6bu;
  x = (x ^ x >> 13) * 0xc2b2ae35u;
  return x ^ x >> 16;
}

METAL_FUNC uint2 dropout_seed(Draw draw, uint3 position) {
  return random_block(draw, joined(position.y, position.z)).xy;
}

METAL_FUNC uint dropout_bits(uint2 seed, uint query, uint key) {
  return scramble(scramble(seed.x + query) ^ scramble(seed.y + key));
}

// One head of one batch.
struct Head {
  constant Attention& how;
  device const ELEMENT* q;
  device const ELEMENT* k;
  device const ELEMENT* v;
  device ELEMENT* out;
  device const uchar* mask;
  long mask_start;
  uint2 seed;  // Of this head's dropout, which hashes it with a query and a key.

  // Scores count powers of two. An additive mask may hold the lowest float, which would overflow on
  // the way there, so with EXTRAS they stay as they are.
  float factor() const thread { return EXTRAS ? how.scale : how.scale * M_LOG2E_F; }
  static float weight(float score, float largest) {
    return fast::exp2(EXTRAS ? (score - largest) * M_LOG2E_F : score - largest);
  }
  // While every score is masked, weights must come out as zeros.
  static float reference(float largest) { return largest == -INFINITY ? 0.0f : largest; }
  float normaliser(float total) const thread { return total == 0 ? 0.0f : how.kept_scale / total; }

  // One past the last key that any query below `end` sees.
  uint keys_for(uint end) const thread { return how.causal ? min(end, how.keys) : how.keys; }
  bool sees(uint query, uint key) const thread { return key < keys_for(query + 1); }

  float masked(float score, uint query, uint key) const thread {
    if (!sees(query, key)) return -INFINITY;
    if (!EXTRAS || how.mask_kind == kNoMask || query >= how.queries) return score;
    const long at = mask_start + query * how.mask.row + key * how.mask_column;
    if (how.mask_kind == kBooleanMask) return mask[at] ? score : -INFINITY;
    return score + (how.mask_kind == kFloatMask
                        ? reinterpret_cast<device const float*>(mask)[at]
                        : float(reinterpret_cast<device const ELEMENT*>(mask)[at]));
  }

  bool drops() const thread { return EXTRAS && how.dropped_below; }
  float kept(float weight, uint query, uint key) const thread {
    return dropout_bits(seed, query, key) < how.dropped_below ? 0.0f : weight;
  }
};

METAL_FUNC long head_start(Heads heads, uint head, uint2 batch) {
  return heads.offset + batch.x * heads.batch[0] + batch.y * heads.batch[1] + head * heads.head;
}

METAL_FUNC Head head_at(constant Attention& how, device const ELEMENT* q, device const ELEMENT* k,
                        device const ELEMENT* v, device const uchar* mask, device const Draw* draw,
                        device ELEMENT* out, uint3 position) {
  const uint2 batch(position.z % how.inner_batches, position.z / how.inner_batches);
  uint2 seed(0);
  if (EXTRAS && how.dropped_below) seed = dropout_seed(*draw, position);
  return {how,
          q + head_start(how.q, position.y, batch),
          k + head_start(how.k, position.y / how.key_group, batch),
          v + head_start(how.v, position.y / how.value_group, batch),
          out + head_start(how.out, position.y, batch),
          mask,
          head_start(how.mask, position.y, batch),
          seed};
}

}  // namespace nn

#define NN_ATTENTION_PARAMETERS                                               \
  device const ELEMENT *q, device const ELEMENT *k, device const ELEMENT *v,  \
      device const uchar *mask, device const Draw *draw, device ELEMENT *out, \
      constant nn::Attention &how, uint3 position [[thread_position_in_grid]]
#define NN_HEAD nn::head_at(how, q, k, v, mask, draw, out, position)
