// Attention on SIMD-group matrices: see attention.h. Each of a threadgroup's SIMDGROUPS has 16
// queries. KEYS keys, then their values, pass through threadgroup memory, and each is fetched while
// the other is multiplied. Grid along x: threadgroups of 32 * SIMDGROUPS threads.
// check: ELEMENT=half HEAD=32 KEYS=16 SIMDGROUPS=4 EXTRAS=1
#include <metalcore/gemm/stager.h>
#include <metalcore/matrix/tile.h>
#include <metalcore/nn/attention.h>

// Keys or values as an operand whose depth is the sequence, with zeros past both ends.
struct Sequence {
  using Element = ELEMENT;
  enum : uint { along_depth = false, width = 16 / sizeof(ELEMENT) };

  struct Line {
    device const ELEMENT* start;
    uint length;
  };

  device const ELEMENT* data;
  int stride;  // In bytes.
  uint features;
  uint length;

  Line line(uint feature) const thread { return {data + feature, feature < features ? length : 0}; }
  uint step(uint key) const thread { return key; }
  gemm::Run<ELEMENT, width> load(Line line, uint key) const thread {
    auto run = gemm::Run<ELEMENT, width>::zeros();
    if (key < line.length)
      run = gemm::Run<ELEMENT, width>::load(gemm::after(line.start, long(int(key)) * stride));
    return run;
  }
};

enum : uint {
  kThreads = 32 * SIMDGROUPS,
  kQueries = 16 * SIMDGROUPS,
  kWide = HEAD / 16,
  kLong = KEYS / 16
};
using Stage = gemm::Stager<Sequence, HEAD, KEYS, kThreads>;
using Two = vec<ELEMENT, 2>;

// Turns scores into weights, and brings what was summed before to the new reference.
METAL_FUNC void soften(thread Tile<float>* scores, thread Tile<float>* sums, uint row,
                       thread float& largest, thread float& total) {
  float top = largest;
#pragma unroll
  for (uint i = 0; i < 4 * kLong; ++i) top = max(top, tile_get(scores[i / 4], row, i % 4));
  top = tile_row_max(top);
  const float reference = nn::Head::reference(top), fade = nn::Head::weight(largest, reference);
  largest = top;
  total *= fade;
#pragma unroll
  for (uint i = 0; i < 4 * kLong; ++i) {
    const float weight = nn::Head::weight(tile_get(scores[i / 4], row, i % 4), reference);
    tile_set(scores[i / 4], row, i % 4, weight);
    total += weight;
  }
#pragma unroll
  for (uint i = 0; i < 4 * kWide; ++i)
    tile_set(sums[i / 4], row, i % 4, fade * tile_get(sums[i / 4], row, i % 4));
}

[[max_total_threads_per_threadgroup(32 * SIMDGROUPS)]] kernel void attention(
    NN_ATTENTION_PARAMETERS) {
  threadgroup uint4 memory[2 * Stage::size * sizeof(ELEMENT) / 16];
  threadgroup ELEMENT* const staged_keys = reinterpret_cast<threadgroup ELEMENT*>(memory);
  threadgroup ELEMENT* const staged_values = staged_keys + Stage::size;

  const nn::Head head = NN_HEAD;
  const uint index = position.x % kThreads, lane = index % 32;
  // Under a causal mask the last queries take longest, so they start first.
  const uint block =
      (gemm::divide_up(how.queries, kQueries) - 1 - position.x / kThreads) * kQueries;
  const uint first = block + index / 32 * 16;
  const uint end = head.keys_for(min(block + kQueries, how.queries));
  const uint rows[2] = {first + tile_row(lane, 0), first + tile_row(lane, 1)};

  const Sequence keys = {head.k, int(how.k.row * sizeof(ELEMENT)), how.depth, end};
  const Sequence values = {head.v, int(how.v.row * sizeof(ELEMENT)), how.value_depth, end};
  Stage key_stage(keys, 0, index), value_stage(values, 0, index);
  key_stage.fetch(keys, 0);

  Tile<ELEMENT> queries[kWide];
  Tile<float> sums[kWide];
#pragma unroll
  for (uint d = 0; d < kWide; ++d) {
    queries[d] = filled_tile<ELEMENT>(0);
    sums[d] = filled_tile<float>(0);
#pragma unroll
    for (uint i = 0; i < 8; i += 2) {
      const uint feature = 16 * d + tile_column(lane, i % 4);
      Two two = Two(ELEMENT(0.0f));
      if (rows[i / 4] < how.queries && feature < how.depth) {
        two = *reinterpret_cast<device const Two*>(head.q + rows[i / 4] * how.q.row + feature);
      }
      tile_set(queries[d], i / 4, i % 4, two.x);
      tile_set(queries[d], i / 4, i % 4 + 1, two.y);
    }
  }

  float largest[2] = {-INFINITY, -INFINITY}, totals[2] = {0, 0};
  const float factor = head.factor();
  for (uint start = 0; start < end; start += KEYS) {
    key_stage.put(staged_keys);
    value_stage.fetch(values, start);
    threadgroup_barrier(mem_flags::mem_threadgroup);

    Tile<float> scores[kLong];
#pragma unroll
    for (uint j = 0; j < kLong; ++j) scores[j] = filled_tile<float>(0);
#pragma unroll
    for (uint d = 0; d < kWide; ++d) {
#pragma unroll
      for (uint j = 0; j < kLong; ++j) {
        RightTile<ELEMENT> right;
        tile_load_aligned(right, staged_keys + Stage::offset(16 * d, 16 * j), Stage::pitch, true);
        tile_multiply_accumulate(scores[j], queries[d], right);
      }
    }
    value_stage.put(staged_values);
    key_stage.fetch(keys, start + KEYS);

#define EACH_SCORE(expression)                                                               \
  _Pragma("unroll") for (uint i = 0; i < 8 * kLong; ++i) {                                   \
    const float score = tile_get(scores[i / 8], i / 4 % 2, i % 4);                           \
    const uint query = rows[i / 4 % 2], key = start + i / 8 * 16 + tile_column(lane, i % 4); \
    tile_set(scores[i / 8], i / 4 % 2, i % 4, expression);                                   \
  }
#pragma unroll
    for (uint i = 0; i < 8 * kLong; ++i) {
      tile_set(scores[i / 8], i / 4 % 2, i % 4, factor * tile_get(scores[i / 8], i / 4 % 2, i % 4));
    }
    if ((EXTRAS && how.mask_kind) || !head.sees(first, start + KEYS - 1)) {
      EACH_SCORE(head.masked(score, query, key))
    }
    soften(scores, sums, 0, largest[0], totals[0]);
    soften(scores, sums, 1, largest[1], totals[1]);
    if (head.drops()) {
      EACH_SCORE(head.kept(score, query, key))
    }

    threadgroup_barrier(mem_flags::mem_threadgroup);
#pragma unroll
    for (uint j = 0; j < kLong; ++j) {
      const Tile<ELEMENT> weights = tile_cast<ELEMENT>(scores[j]);
#pragma unroll
      for (uint d = 0; d < kWide; ++d) {
        RightTile<ELEMENT> right;
        tile_load_aligned(right, staged_values + Stage::offset(16 * d, 16 * j), Stage::pitch);
        tile_multiply_accumulate(sums[d], weights, right);
      }
    }
  }

#pragma unroll
  for (uint row = 0; row < 2; ++row) {
    const float normaliser = head.normaliser(tile_row_sum(totals[row]));
#pragma unroll
    for (uint i = 0; i < 4 * kWide; i += 2) {
      const uint feature = i / 4 * 16 + tile_column(lane, i % 4);
      const Two two = Two(ELEMENT(normaliser * tile_get(sums[i / 4], row, i % 4)),
                          ELEMENT(normaliser * tile_get(sums[i / 4], row, i % 4 + 1)));
      if (rows[row] < how.queries && feature < how.value_depth) {
        *reinterpret_cast<device Two*>(head.out + rows[row] * how.out.row + feature) = two;
      }
    }
  }
}
