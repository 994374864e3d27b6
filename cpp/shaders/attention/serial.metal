// Attention for one query at a time, on the CPU: see attention.h. A block is SHARE heads, and one
// thread, whose vectors lie along the features. Queries, keys and values are exactly HEAD long.
// check: ELEMENT=float EXTRAS=0 PAGED=1 QUANTISED=1 HEAD=64 SHARE=3
#include <metalcore/attention/attention.h>
#include <metalcore/gemm/microkernel.h>

#ifdef METALCORE_WIDE_VECTORS
enum : uint { kLanes = METALCORE_WIDE_VECTORS >= 64 && HEAD % 16 == 0 ? 16 : 8 };
#else
enum : uint { kLanes = 4 };
#endif
enum : uint {
  kParts = HEAD / kLanes,
  kKeys = 32,
  kScales = QUANTISED ? HEAD / 32 : 1,
  kHeld = SHARE == 1 ? 8
  : SHARE == 2       ? 4
                     : 2,  // Parts of each head's sums that fit in registers.
};
using Lanes = vec<float, kLanes>;

#define EACH(name, count) _Pragma("unroll") for (uint name = 0; name < count; ++name)
#define ACROSS(name, count) _Pragma("unroll 1") for (ulong name = 0; name < count; ++name)

// Where kKeys keys or values lie. Their scales are converted together, since a CPU is slow to
// convert one half at a time.
struct Located {
  device const STORED* data[kKeys];
  alignas(64) float scales[kKeys * kScales];

  void find(attention::Entries entries, uint start, uint end) thread {
    half halves[kKeys * kScales];
    for (uint i = 0; i < kKeys;) {
      // Past the end, any entry will do.
      const uint at = min(start + i, end - 1), run = min(kKeys - i, entries.adjacent(at, end));
      const attention::Entry entry = entries[at];
      for (ulong j = 0; j < run; ++j) data[i + j] = gemm::after(entry.data, j * entries.stride);
      if (QUANTISED) {
        for (ulong j = 0; j < run * kScales; ++j) halves[i * kScales + j] = entry.scales[j];
      }
      for (i += run; start + i >= end && i < kKeys; ++i) {
        data[i] = entry.data;
        if (QUANTISED) EACH(j, kScales) halves[i * kScales + j] = half(0.0f);
      }
    }
    if (QUANTISED) ACROSS(i, kKeys * kScales) scales[i] = float(halves[i]);
  }

  METAL_FUNC void expect(ulong i) const thread {
#ifdef METALCORE_WIDE_VECTORS
#pragma unroll
    for (uint d = 0; d < HEAD; d += 64 / sizeof(STORED)) prefetch(data[i] + d);
#endif
  }

  Lanes part(ulong i, ulong number) const thread {
    using Stored = vec<STORED, kLanes>;
    const Lanes lanes = Lanes(reinterpret_cast<device const Stored*>(data[i])[number]);
    return QUANTISED ? lanes * scales[i * kScales + number * kLanes / 32] : lanes;
  }
};

// Adds Count parts of the weighted values to the sums, from part `first`.
template <uint Count>
METAL_FUNC void add_values(thread Lanes* sums, const thread float* weights,
                           const thread Located& values, uint count, uint first) {
  Lanes held[SHARE][Count];
  EACH(h, SHARE) EACH(p, Count) held[h][p] = sums[h * kParts + first + p];
  for (ulong i = 0; i < count; ++i) {
    Lanes parts[Count];
    EACH(p, Count) parts[p] = values.part(i, first + p);
    EACH(h, SHARE) EACH(p, Count) held[h][p] += weights[h * kKeys + i] * parts[p];
  }
  EACH(h, SHARE) EACH(p, Count) sums[h * kParts + first + p] = held[h][p];
}

kernel void attention_serial(ATTENTION_PARAMETERS, ATTENTION_BY_THREAD) {
  const uint3 position = ATTENTION_THREAD;
  attention::Block block = ATTENTION_BLOCK(position);
  block.take_heads(gemm::divide(position.x, how.splits), SHARE);

  attention::Row rows[SHARE];
  alignas(64) Lanes queries[SHARE * kParts];
  alignas(64) Lanes sums[SHARE * kParts];
  float largest[SHARE], totals[SHARE][kKeys];
  for (uint h = 0; h < SHARE; ++h) {
    rows[h] = block.row(h);
    using Stored = vec<ELEMENT, kLanes>;
    device const Stored* const query = reinterpret_cast<device const Stored*>(block.query(rows[h]));
    for (uint p = 0; p < kParts; ++p) {
      queries[h * kParts + p] = Lanes(query[p]);
      sums[h * kParts + p] = Lanes(0.0f);
    }
    largest[h] = -INFINITY;
    ACROSS(i, kKeys) totals[h][i] = 0;
  }

  // Each turn asks the cache for its values, and for the next turn's keys.
  Located keys[2], values;
  if (block.begin < block.end) keys[0].find(block.keys, block.begin, block.end);
  for (uint start = block.begin, now = 0; start < block.end; start += kKeys, now ^= 1) {
    const uint count = min(uint(kKeys), block.end - start);
    values.find(block.values, start, block.end);
    keys[now ^ 1].find(block.keys, start + count, block.end);
    alignas(64) float4 fours[SHARE][kKeys];
    for (ulong i = 0; i < count; ++i) {
      values.expect(i);
      keys[now ^ 1].expect(i);
      Lanes products[SHARE];
      EACH(p, kParts) {
        const Lanes part = keys[now].part(i, p);
        EACH(h, SHARE) {
          const Lanes term = queries[h * kParts + p] * part;
          products[h] = p ? products[h] + term : term;
        }
      }
      EACH(h, SHARE) fours[h][i] = gemm::Fold<kLanes>::to_four(products[h]);
    }

    alignas(64) float weights[SHARE * kKeys];
#pragma unroll 1
    for (uint h = 0; h < SHARE; ++h) {
      thread float* const scores = weights + h * kKeys;
      for (uint i = count; i < kKeys; ++i) fours[h][i] = float4(0);
      const thread float* const four = reinterpret_cast<const thread float*>(fours[h]);
      const float factor = how.factor;
      ACROSS(i, kKeys) {
        scores[i] =
            factor * ((four[4 * i] + four[4 * i + 1]) + (four[4 * i + 2] + four[4 * i + 3]));
      }
      if (block.is_capped()) ACROSS(i, kKeys) scores[i] = block.capped(scores[i]);
      for (uint i = block.has_mask() ? 0 : count; i < kKeys; ++i)
        scores[i] = block.masked(scores[i], rows[h], start + i);

      uint above = 0;
      ACROSS(i, kKeys) above += scores[i] > largest[h];
      if (above) {
        float top = largest[h];
        for (uint i = 0; i < count; ++i) top = attention::larger(top, scores[i]);
        const float fade = attention::weight(largest[h], top);
        largest[h] = top;
        ACROSS(i, kKeys) totals[h][i] *= fade;
        for (uint p = 0; p < kParts; ++p) sums[h * kParts + p] *= fade;
      }
      const float reference = attention::reference(largest[h]);
      ACROSS(i, kKeys) {
        scores[i] = attention::weight(scores[i], reference);
        totals[h][i] += scores[i];
      }
      if (block.drops()) {
        for (uint i = 0; i < count; ++i) scores[i] = block.kept(scores[i], rows[h], start + i);
      }
    }

#pragma unroll 2
    for (uint p = 0; p + kHeld <= kParts; p += kHeld)
      add_values<kHeld>(sums, weights, values, count, p);
    constexpr uint rest = kParts % kHeld;
    if (rest) add_values<rest ? rest : 1>(sums, weights, values, count, kParts - rest);
  }

  for (uint h = 0; h < SHARE; ++h) {
    float total = 0;
    for (uint i = 0; i < kKeys; ++i) total += totals[h][i];
    const attention::Result result = block.result(rows[h], largest[h], total);
    const thread float* const summed = reinterpret_cast<const thread float*>(sums + h * kParts);
    for (uint d = 0; d < HEAD; ++d) result.store(d, summed[d]);
  }
}
