// Attention on SIMD-group matrices: see attention.h. Each of a threadgroup's SIMDGROUPS has PARTS
// tiles of 16 queries. KEYS keys, then their values, pass through threadgroup memory, and each is
// copied while the other is multiplied. With several parts the queries stay there too, since
// registers run short. Grid along x: threadgroups of 32 * SIMDGROUPS threads.
// check: ELEMENT=half HEAD=32 KEYS=16 SIMDGROUPS=4 PARTS=2 EXTRAS=1
#include <metalcore/gemm/stager.h>
#include <metalcore/matrix/tile.h>
#include <metalcore/nn/attention.h>

// Queries, keys or values as an operand whose depth is the sequence, with zeros past both ends.
struct Sequence {
  using Element = ELEMENT;
  enum : uint { along_depth = false, width = 16 / sizeof(ELEMENT), overlaps = false };

  struct Line {
    device const ELEMENT* start;
    uint length;
  };

  device const ELEMENT* data;
  int stride;  // In bytes.
  uint features;
  uint length;

  Line line(uint feature) const thread { return {data + feature, feature < features ? length : 0}; }
  uint step(uint row) const thread { return row; }
  bool holds(Line line, uint row) const thread { return row < line.length; }
  device const ELEMENT* address(Line line, uint row) const thread {
    return gemm::after(line.start, long(int(row)) * stride);
  }
};

enum : uint {
  kThreads = 32 * SIMDGROUPS,
  kQueries = 16 * PARTS * SIMDGROUPS,
  kWide = HEAD / 16,
  kLong = KEYS / 16
};
using Stage = gemm::Stager<Sequence, HEAD, KEYS, kThreads>;
using QueryStage = gemm::Stager<Sequence, HEAD, kQueries, kThreads>;
using Two = vec<ELEMENT, 2>;

// What is known of 16 queries. A lane has two of them.
struct Part {
  Tile<float> sums[kWide];
  Tile<float> scores[kLong];
  float largest[2];
  float totals[2];
  uint queries[2];

  void start(uint first, uint lane) thread {
#pragma unroll
    for (uint d = 0; d < kWide; ++d) sums[d] = filled_tile<float>(0);
#pragma unroll
    for (uint row = 0; row < 2; ++row) {
      largest[row] = -INFINITY;
      totals[row] = 0;
      queries[row] = first + tile_row(lane, row);
    }
  }

  Tile<ELEMENT> features(const thread nn::Head& head, uint d, uint lane) const thread {
    Tile<ELEMENT> tile = filled_tile<ELEMENT>(0);
#pragma unroll
    for (uint i = 0; i < 8; i += 2) {
      const uint query = queries[i / 4], feature = 16 * d + tile_column(lane, i % 4);
      Two two = Two(ELEMENT(0.0f));
      if (query < head.how.queries && feature < head.how.depth) {
        two = *reinterpret_cast<device const Two*>(head.q + query * head.how.q.row + feature);
      }
      tile_set(tile, i / 4, i % 4, two.x);
      tile_set(tile, i / 4, i % 4 + 1, two.y);
    }
    return tile;
  }

  enum Change { kScale, kMask, kDrop };

  template <Change How>
  void change(const thread nn::Head& head, uint first_key, uint lane) thread {
#pragma unroll
    for (uint i = 0; i < 8 * kLong; ++i) {
      const uint row = i / 4 % 2, key = first_key + i / 8 * 16 + tile_column(lane, i % 4);
      const float score = tile_get(scores[i / 8], row, i % 4);
      tile_set(scores[i / 8], row, i % 4,
               How == kScale  ? score * head.factor()
               : How == kMask ? head.masked(score, queries[row], key)
                              : head.kept(score, queries[row], key));
    }
  }

  // Turns scores into weights, and brings what was summed before to the new reference.
  void soften(uint row) thread {
    float top = largest[row];
#pragma unroll
    for (uint i = 0; i < 4 * kLong; ++i) top = max(top, tile_get(scores[i / 4], row, i % 4));
    top = tile_row_max(top);
    const float reference = nn::Head::reference(top),
                fade = nn::Head::weight(largest[row], reference);
    largest[row] = top;
    totals[row] *= fade;
#pragma unroll
    for (uint i = 0; i < 4 * kLong; ++i) {
      const float weight = nn::Head::weight(tile_get(scores[i / 4], row, i % 4), reference);
      tile_set(scores[i / 4], row, i % 4, weight);
      totals[row] += weight;
    }
#pragma unroll
    for (uint i = 0; i < 4 * kWide; ++i) {
      tile_set(sums[i / 4], row, i % 4, fade * tile_get(sums[i / 4], row, i % 4));
    }
  }

  void store(const thread nn::Head& head, uint row, uint lane) const thread {
    const float normaliser = head.normaliser(tile_row_sum(totals[row]));
    const uint features = queries[row] < head.how.queries ? head.how.value_depth : 0;
    device ELEMENT* const out = head.out + queries[row] * head.how.out.row;
#pragma unroll
    for (uint i = 0; i < 4 * kWide; i += 2) {
      const uint feature = i / 4 * 16 + tile_column(lane, i % 4);
      const Two two = Two(ELEMENT(normaliser * tile_get(sums[i / 4], row, i % 4)),
                          ELEMENT(normaliser * tile_get(sums[i / 4], row, i % 4 + 1)));
      if (feature < features) *reinterpret_cast<device Two*>(out + feature) = two;
    }
  }
};

#define EACH_PART _Pragma("unroll") for (uint p = 0; p < PARTS; ++p)

METAL_FUNC void await_copies() {
  copies_commit();
  copies_wait<0>();
  threadgroup_barrier(mem_flags::mem_threadgroup);
}

[[max_total_threads_per_threadgroup(32 * SIMDGROUPS)]] kernel void attention(
    NN_ATTENTION_PARAMETERS) {
  threadgroup uint4
      memory[(2 * Stage::size + (PARTS > 1 ? uint(QueryStage::size) : 0u)) * sizeof(ELEMENT) / 16];
  threadgroup ELEMENT* const staged_keys = reinterpret_cast<threadgroup ELEMENT*>(memory);
  threadgroup ELEMENT* const staged_values = staged_keys + Stage::size;
  threadgroup ELEMENT* const staged_queries = staged_values + Stage::size;

  const nn::Head head = NN_HEAD;
  const uint index = position.x % kThreads, lane = index % 32;
  // Under a causal mask the last queries take longest, so they start first.
  const uint block =
      (gemm::divide_up(how.queries, kQueries) - 1 - position.x / kThreads) * kQueries;
  const uint own = index / 32 * 16 * PARTS;
  const uint end = head.keys_for(min(block + kQueries, how.queries));

  const Sequence queries = {head.q, int(how.q.row * sizeof(ELEMENT)), how.depth, how.queries};
  const Sequence keys = {head.k, int(how.k.row * sizeof(ELEMENT)), how.depth, end};
  const Sequence values = {head.v, int(how.v.row * sizeof(ELEMENT)), how.value_depth, end};
  const Stage key_stage(keys, 0, index), value_stage(values, 0, index);
  key_stage.copy(keys, 0, staged_keys);

  Part parts[PARTS];
  EACH_PART parts[p].start(block + own + 16 * p, lane);
  Tile<ELEMENT> held[kWide];
  if (PARTS > 1) {
    QueryStage(queries, 0, index).copy(queries, block, staged_queries);
  } else {
#pragma unroll
    for (uint d = 0; d < kWide; ++d) held[d] = parts[0].features(head, d, lane);
  }

  for (uint start = 0; start < end; start += KEYS) {
    await_copies();
    value_stage.copy(values, start, staged_values);
#pragma unroll
    for (uint j = 0; j < kLong; ++j) {
      EACH_PART parts[p].scores[j] = filled_tile<float>(0);
    }
#pragma unroll
    for (uint d = 0; d < kWide; ++d) {
      Tile<ELEMENT> left[PARTS];
      EACH_PART {
        if (PARTS == 1)
          left[p] = held[d];
        else
          tile_load_aligned(left[p], staged_queries + Stage::offset(16 * d, own + 16 * p),
                            Stage::pitch);
      }
#pragma unroll
      for (uint j = 0; j < kLong; ++j) {
        RightTile<ELEMENT> right;
        tile_load_aligned(right, staged_keys + Stage::offset(16 * d, 16 * j), Stage::pitch, true);
        EACH_PART tile_multiply_accumulate(parts[p].scores[j], left[p], right);
      }
    }

    await_copies();
    key_stage.copy(keys, start + KEYS, staged_keys);
    EACH_PART parts[p].change<Part::kScale>(head, start, lane);
    if ((EXTRAS && how.mask_kind) || !head.sees(block + own, start + KEYS - 1)) {
      EACH_PART parts[p].change<Part::kMask>(head, start, lane);
    }
    EACH_PART {
      parts[p].soften(0);
      parts[p].soften(1);
    }
    if (head.drops()) {
      EACH_PART parts[p].change<Part::kDrop>(head, start, lane);
    }

#pragma unroll
    for (uint j = 0; j < kLong; ++j) {
      Tile<ELEMENT> weights[PARTS];
      EACH_PART weights[p] = tile_cast<ELEMENT>(parts[p].scores[j]);
#pragma unroll
      for (uint d = 0; d < kWide; ++d) {
        RightTile<ELEMENT> right;
        tile_load_aligned(right, staged_values + Stage::offset(16 * d, 16 * j), Stage::pitch);
        EACH_PART tile_multiply_accumulate(parts[p].sums[d], weights[p], right);
      }
    }
  }

  copies_commit();
  copies_wait<0>();
  EACH_PART {
    parts[p].store(head, 0, lane);
    parts[p].store(head, 1, lane);
  }
}
