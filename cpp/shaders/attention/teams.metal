// Attention for one query at a time, on a GPU: see attention.h. A block is SHARE heads, and a
// threadgroup of THREADS. A lane holds 8 features, so a team of lanes holds a key, and each team
// takes AT_ONCE keys at a time. Queries, keys and values are exactly HEAD long, at most 256.
// check: ELEMENT=half EXTRAS=1 PAGED=0 QUANTISED=0 HEAD=80 SHARE=4 THREADS=256 AT_ONCE=4
// check: ELEMENT=float EXTRAS=0 PAGED=1 QUANTISED=1 HEAD=128 SHARE=1 THREADS=256 AT_ONCE=4
#include <metalcore/attention/attention.h>

enum : uint {
  kTeam = HEAD <= 32 ? 4
  : HEAD <= 64       ? 8
  : HEAD <= 128      ? 16
                     : 32,
  kTeams = THREADS / kTeam,
  kGroups = THREADS / 32,
};

#define EACH(name, count) _Pragma("unroll") for (uint name = 0; name < count; ++name)

// Sums each of the products over the team, and gives a lane the one numbered `lane % AT_ONCE`. Each
// exchange halves what a lane holds, which takes far fewer than summing them one by one.
METAL_FUNC float own_product(thread float* products, uint lane) {
#pragma unroll
  for (uint bit = AT_ONCE / 2; bit; bit /= 2) {
    EACH(i, AT_ONCE / 2) {
      if (i >= bit) continue;
      const float low = products[i], high = products[i + bit];
      products[i] =
          (lane & bit ? high : low) + simd_shuffle_xor(lane & bit ? low : high, ushort(bit));
    }
  }
  float product = products[0];
#pragma unroll
  for (uint bit = AT_ONCE; bit < kTeam; bit *= 2) product += simd_shuffle_xor(product, ushort(bit));
  return product;
}

[[max_total_threads_per_threadgroup(THREADS)]] kernel void attention_teams(ATTENTION_PARAMETERS,
                                                                           ATTENTION_BY_GROUP) {
  const uint3 position = ATTENTION_GROUP;
  const uint index = position.x, lane = rank % 32;
  attention::Block block = ATTENTION_BLOCK(position);
  block.take_heads(gemm::divide(index, how.splits), SHARE);
  const bool idle = rank % kTeam * 8 >= HEAD;
  const uint team = rank / kTeam, column = idle ? 0 : rank % kTeam * 8;

  attention::Row rows[SHARE];
  float queries[SHARE][8], sums[SHARE][8], largest[SHARE], totals[SHARE];
  EACH(h, SHARE) {
    rows[h] = block.row(h);
    using Four = vec<ELEMENT, 4>;
    device const Four* const query =
        reinterpret_cast<device const Four*>(block.query(rows[h]) + column);
    const float4 fours[2] = {float4(query[0]), float4(query[1])};
    EACH(d, 8) {
      queries[h][d] = idle ? 0.0f : fours[d / 4][d % 4];
      sums[h][d] = 0;
    }
    largest[h] = -INFINITY;
    totals[h] = 0;
  }

  for (uint start = block.begin; start < block.end; start += AT_ONCE * kTeams) {
    attention::Eight keys[AT_ONCE], values[AT_ONCE];
    EACH(i, AT_ONCE) {
      const uint at = min(start + i * kTeams + team, block.end - 1);
      keys[i] = attention::Eight::load(block.keys[at], column);
      values[i] = attention::Eight::load(block.values[at], column);
    }
    const uint own = start + lane % AT_ONCE * kTeams + team;
    float weights[SHARE];
    EACH(h, SHARE) {
      float products[AT_ONCE];
      EACH(i, AT_ONCE) {
        products[i] = 0;
        EACH(d, 8) products[i] += queries[h][d] * keys[i][d];
        products[i] *= keys[i].scale;
      }
      weights[h] = block.score(own_product(products, lane), rows[h], own);
    }
    // A SIMD group shares one reference, which seldom moves after the first keys.
    bool moves = false;
    EACH(h, SHARE) moves |= weights[h] > largest[h];
    if (simd_any(moves)) {
      EACH(h, SHARE) {
        const float top = max(largest[h], simd_max(weights[h]));
        const float fade = attention::weight(largest[h], attention::reference(top));
        largest[h] = top;
        totals[h] *= fade;
        EACH(d, 8) sums[h][d] *= fade;
      }
    }
    EACH(h, SHARE) {
      weights[h] = attention::weight(weights[h], attention::reference(largest[h]));
      totals[h] += weights[h];
      if (block.drops()) weights[h] = block.kept(weights[h], rows[h], own);
    }
    EACH(i, AT_ONCE) {
      EACH(h, SHARE) {
        const float weight =
            values[i].scale * simd_shuffle(weights[h], ushort(lane / kTeam * kTeam + i));
        EACH(d, 8) sums[h][d] += weight * values[i][d];
      }
    }
  }

  // Teams meet within their SIMD group, and then the SIMD groups in threadgroup memory.
  threadgroup float part_sums[SHARE][kGroups][HEAD];
  threadgroup float2 part_weights[SHARE][kGroups];
  EACH(h, SHARE) {
    const float total = simd_sum(lane % kTeam < AT_ONCE ? totals[h] : 0.0f);
    if (lane == 0) part_weights[h][rank / 32] = float2(largest[h], total);
    EACH(d, 8) {
#pragma unroll
      for (uint bit = kTeam; bit < 32; bit *= 2)
        sums[h][d] += simd_shuffle_xor(sums[h][d], ushort(bit));
      if (lane < HEAD / 8) part_sums[h][rank / 32][column + d] = sums[h][d];
    }
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  for (uint at = rank; at < SHARE * HEAD; at += THREADS) {
    const uint h = at / HEAD, feature = at % HEAD;
    float top = -INFINITY, sum = 0, total = 0;
    EACH(part, kGroups) top = max(top, part_weights[h][part].x);
    EACH(part, kGroups) {
      const float fade = attention::weight(part_weights[h][part].x, attention::reference(top));
      sum += fade * part_sums[h][part][feature];
      total += fade * part_weights[h][part].y;
    }
    block.result(block.row(h), top, total, feature == 0).store(feature, sum);
  }
}
