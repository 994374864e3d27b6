// The sizes and strides of one attention, and where its results go.
//
// Scores count powers of two. An additive mask may hold the lowest float, which would overflow on
// the way there, so with EXTRAS they stay as they are.
#pragma once

#pragma METAL fp contract(fast)

#include <metalcore/gemm/run.h>

namespace attention {

// In elements.
struct Heads {
  long offset;
  long batch[2];  // Innermost first.
  long head;
  long row;
};

enum : uint { kNoMask, kBooleanMask, kElementMask, kFloatMask };

struct Mask {
  Heads heads;
  long column;
  uint kind;
  uint dropped_below;  // Out of 2^32.
};

// Offsets and strides are in elements.
struct Paging {
  long table;
  long table_row;
  long starts;
  long positions;
  long scales;
  uint sequences;
  uint pages;
  uint page_shift;
  uint key_heads;
};

struct Problem {
  Heads q;
  Heads k;
  Heads v;
  Heads out;
  Mask mask;
  Paging paging;
  long log_sums;  // In floats from the start of `out`, if they are wanted.
  long sinks;     // Their offset, or -1.
  uint heads;
  uint queries;
  uint keys;
  uint depth;  // Of a query or key.
  uint value_depth;
  uint inner_batches;
  uint key_group;  // How many heads share a head of the keys.
  uint value_group;
  gemm::Divisor group;  // How many share both.
  gemm::Divisor splits;
  uint blocks;  // Times the splits.
  uint causal;
  uint window;
  float factor;  // From a product to a score, or with a cap to what its tanh takes.
  float cap;
  float kept_scale;
};

METAL_FUNC long head_start(Heads heads, uint head, uint2 batch) {
  return heads.offset + batch.x * heads.batch[0] + batch.y * heads.batch[1] + head * heads.head;
}

METAL_FUNC uint2 batch_axes(constant Problem& how, uint batch) {
  return uint2(batch % how.inner_batches, batch / how.inner_batches);
}

METAL_FUNC float weight(float score, float largest) {
  return fast::exp2(EXTRAS ? (score - largest) * M_LOG2E_F : score - largest);
}

// While every score is masked, weights must come out as zeros.
METAL_FUNC float reference(float largest) { return largest == -INFINITY ? 0.0f : largest; }

// Unlike `max`, this is one instruction on a CPU.
METAL_FUNC float larger(float a, float b) { return b > a ? b : a; }

// The result for one query of one head, or one split's part of it.
struct Result {
  device ELEMENT* out;
  device float* partial;  // Null unless the keys are split.
  float normaliser;

  void store(uint feature, float sum) const thread {
    if (partial)
      partial[feature] = sum;
    else
      out[feature] = ELEMENT(normaliser * sum);
  }

  // `feature` is even.
  void store(uint feature, float2 sums) const thread {
    using Two = vec<ELEMENT, 2>;
    if (partial)
      *reinterpret_cast<device float2*>(partial + feature) = sums;
    else
      *reinterpret_cast<device Two*>(out + feature) = Two(normaliser * sums);
  }
};

// partials: [batches, heads, queries, splits, value_depth + 4]. After the weighted sum of a split's
// values come its largest score and the sum of its weights.
struct Results {
  constant Problem& how;
  device ELEMENT* out;
  device float* partials;
  device const float* sinks;

  ulong index(uint batch, uint head, uint query) const thread {
    return (ulong(batch) * how.heads + head) * how.queries + query;
  }
  device float* partial(uint batch, uint head, uint query, uint split) const thread {
    return partials +
           (index(batch, head, query) * how.splits.value + split) * (how.value_depth + 4);
  }

  // For sums over all the keys. Of the threads that share the query, one `leads`.
  Result whole(uint batch, uint head, uint query, float largest, float total,
               bool leads) const thread {
    if (how.log_sums && leads) {
      reinterpret_cast<device float*>(out)[how.log_sums + index(batch, head, query)] =
          largest * (EXTRAS ? 1.0f : M_LN2_F) + log(total);
    }
    if (how.sinks >= 0 && total != 0) total += weight(sinks[how.sinks + head] * M_LOG2E_F, largest);
    return {out + head_start(how.out, head, batch_axes(how, batch)) + query * how.out.row, nullptr,
            total == 0 ? 0.0f : how.kept_scale / total};
  }

  Result of_split(uint batch, uint head, uint query, uint split, float largest, float total,
                  bool leads) const thread {
    if (how.splits.value == 1) return whole(batch, head, query, largest, total, leads);
    device float* const sums = partial(batch, head, query, split);
    if (leads) *reinterpret_cast<device float2*>(sums + how.value_depth) = float2(largest, total);
    return {nullptr, sums, 1.0f};
  }
};

}  // namespace attention
