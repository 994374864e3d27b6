// The derivative of attention, in two passes that make the scores again and store none.
//
// Each SIMD group owns PARTS tiles of 16 queries, with their result's cotangent, while STEP keys
// and values at a time pass through threadgroup memory. That gives the cotangent of the queries,
// and a `Softmax` for each. With BY_KEYS the roles are exchanged, and it reads those to give the
// cotangents of keys and values, for each head of the queries. So no two threads add to one sum.
//
// Rows are contiguous, aligned runs of 16 bytes, of at most HEAD elements. EXTRAS adds masks and
// dropout. Grid: (threadgroups of 32 * SIMDGROUPS threads, heads, batches).
// check: ELEMENT=half HEAD=32 STEP=32 SIMDGROUPS=4 PARTS=2 EXTRAS=1 BY_KEYS=0
// check: ELEMENT=float HEAD=32 STEP=16 SIMDGROUPS=4 PARTS=1 EXTRAS=1 BY_KEYS=1
#pragma METAL fp contract(fast)

#include <metalcore/attention/dropout.h>
#include <metalcore/gemm/stager.h>
#include <metalcore/matrix/tile.h>

// In elements.
struct Rows {
  long offset;
  long outer;
  long inner;
  long head;
  long row;
};

enum : uint { kNoMask, kBooleanMask, kElementMask, kFloatMask };

struct Backward {
  Rows q;
  Rows k;
  Rows v;
  Rows out;
  Rows g;
  Rows of_q;
  Rows of_k;
  Rows of_v;
  Rows mask;
  long mask_column;
  uint heads;
  uint queries;
  uint padded_queries;
  uint keys;
  uint depth;
  uint value_depth;
  uint inner_batches;
  uint key_group;
  uint value_group;
  uint causal;
  uint mask_kind;
  uint dropped_below;
  float scale;
  float kept_scale;
};

// A query's weights are exp2(exponent(score, reference) - log_total).
struct alignas(16) Softmax {
  float reference;
  float log_total;
  float mean;  // Of the weights' cotangents, under the weights.
  float unused;
};

// An operand whose depth is the sequence, with zeros past both ends.
struct Sequence {
  using Element = ELEMENT;
  enum : uint { along_depth = false, width = 16 / sizeof(ELEMENT), overlaps = false };

  struct Line {
    device const ELEMENT* start;
    uint length;
  };

  device const ELEMENT* data;
  int stride;   // In bytes.
  uint outers;  // Its features.
  uint length;

  Line line(uint feature) const thread { return {data + feature, feature < outers ? length : 0}; }
  uint step(uint row) const thread { return row; }
  bool holds(Line line, uint row) const thread { return row < line.length; }
  device const ELEMENT* address(Line line, uint row) const thread {
    return gemm::after(line.start, long(int(row)) * stride);
  }
};

enum : uint { kThreads = 32 * SIMDGROUPS, kOwned = 16 * PARTS * SIMDGROUPS, kWide = HEAD / 16 };
using Stage = gemm::Stager<Sequence, HEAD, STEP, kThreads, true>;
using Two = vec<ELEMENT, 2>;

#define EACH(index, count) _Pragma("unroll") for (uint index = 0; index < (count); ++index)

METAL_FUNC Tile<ELEMENT> tile_at(Sequence from, uint first, uint d, uint lane) {
  Tile<ELEMENT> tile = filled_tile<ELEMENT>(0);
  EACH(i, 4) {
    const uint row = first + tile_row(lane, i / 2);
    const Sequence::Line line = from.line(16 * d + tile_column(lane, i % 2 * 2));
    Two two = Two(ELEMENT(0.0f));
    if (from.holds(line, row)) two = *reinterpret_cast<device const Two*>(from.address(line, row));
    tile_set(tile, i / 2, i % 2 * 2, two.x);
    tile_set(tile, i / 2, i % 2 * 2 + 1, two.y);
  }
  return tile;
}

// Stores one of a lane's two rows.
METAL_FUNC void store_row(const thread Tile<float>* sums, uint row, float factor,
                          device ELEMENT* to, uint features, uint lane) {
  EACH(i, 2 * kWide) {
    const uint column = i % 2 * 2, feature = i / 2 * 16 + tile_column(lane, column);
    const Two two = Two(ELEMENT(factor * tile_get(sums[i / 2], row, column)),
                        ELEMENT(factor * tile_get(sums[i / 2], row, column + 1)));
    if (feature < features) *reinterpret_cast<device Two*>(to + feature) = two;
  }
}

// One head of one batch. Scores count powers of two, except with EXTRAS, where a mask may hold the
// lowest float.
struct Head {
  constant Backward& how;
  device const uchar* mask;
  uint3 position;
  uint2 seed;

  long start(Rows rows, uint group = 1) const thread {
    return rows.offset + position.z / how.inner_batches * rows.outer +
           position.z % how.inner_batches * rows.inner + position.y / group * rows.head;
  }
  Sequence sequence(device const ELEMENT* data, Rows rows, uint features, uint length,
                    uint group = 1) const thread {
    return {data + start(rows, group), int(rows.row * sizeof(ELEMENT)), features, length};
  }

  float factor() const thread { return EXTRAS ? how.scale : how.scale * M_LOG2E_F; }
  static float exponent(float score, float reference) {
    return EXTRAS ? (score - reference) * M_LOG2E_F : score - reference;
  }

  bool sees(uint query, uint key) const thread {
    return key < how.keys && (!how.causal || key <= query);
  }
  float masked(float score, uint query, uint key) const thread {
    if (!sees(query, key)) return -INFINITY;
    if (!EXTRAS || how.mask_kind == kNoMask) return score;
    if (query >= how.queries) return -INFINITY;
    const long at = start(how.mask) + query * how.mask.row + key * how.mask_column;
    if (how.mask_kind == kBooleanMask) return mask[at] ? score : -INFINITY;
    return score + (how.mask_kind == kFloatMask
                        ? reinterpret_cast<device const float*>(mask)[at]
                        : float(reinterpret_cast<device const ELEMENT*>(mask)[at]));
  }
  // What dropout multiplies a weight by.
  float share(uint query, uint key) const thread {
    if (!EXTRAS || !how.dropped_below) return 1.0f;
    return attention::dropout_bits(seed, query, key) < how.dropped_below ? 0.0f : how.kept_scale;
  }
};

// 16 queries and the cotangent of their result, or 16 keys and their values.
struct Part {
  Tile<ELEMENT> left[kWide];
  Tile<ELEMENT> right[kWide];
  Tile<float> of_left[kWide];
  Tile<float> of_right[BY_KEYS ? uint(kWide) : 1u];
  Tile<float> scores;
  Tile<float> of_weights;
  float largest[2];
  float totals[2];
  float means[2];
  uint first;

  uint query(uint i, uint passing, uint lane) const thread {
    return BY_KEYS ? passing + tile_column(lane, i % 4) : first + tile_row(lane, i / 4);
  }
  uint key(uint i, uint passing, uint lane) const thread {
    return BY_KEYS ? first + tile_row(lane, i / 4) : passing + tile_column(lane, i % 4);
  }

  void scale_and_mask(const thread Head& head, uint passing, uint lane) thread {
    EACH(i, 8) tile_set(scores, i / 4, i % 4, head.factor() * tile_get(scores, i / 4, i % 4));
    const bool whole = BY_KEYS ? head.sees(passing, first + 15) : head.sees(first, passing + 15);
    if (whole && !(EXTRAS && head.how.mask_kind)) return;
    EACH(i, 8) {
      const float score = tile_get(scores, i / 4, i % 4);
      tile_set(scores, i / 4, i % 4,
               head.masked(score, query(i, passing, lane), key(i, passing, lane)));
    }
  }

  // Weights may grow to 4 before the sums are brought to a new reference, so that is seldom done.
  void follow_largest() thread {
    float top[2] = {largest[0], largest[1]};
    EACH(i, 8) top[i / 4] = max(top[i / 4], tile_get(scores, i / 4, i % 4));
    const float slack = EXTRAS ? 2 * M_LN2_F : 2.0f;
    if (!simd_any(top[0] > largest[0] + slack || top[1] > largest[1] + slack)) return;
    EACH(row, 2) {
      const float before = largest[row];
      largest[row] = tile_row_max(top[row]);
      const float fade = fast::exp2(Head::exponent(before, reference(row)));
      totals[row] *= fade;
      EACH(i, 4 * kWide) {
        tile_set(of_left[i / 4], row, i % 4, fade * tile_get(of_left[i / 4], row, i % 4));
      }
    }
  }
  float reference(uint row) const thread { return largest[row] == -INFINITY ? 0.0f : largest[row]; }

  // Leaves the weights as dropout does in `scores`, and the scores' cotangents in `of_weights`.
  void weigh(const thread Head& head, const thread Softmax* columns, uint passing,
             uint lane) thread {
    EACH(i, 8) {
      const uint row = i / 4, column = i % 4;
      const Softmax softmax = BY_KEYS ? columns[column] : Softmax{reference(row), 0, means[row], 0};
      const float exponent = Head::exponent(tile_get(scores, row, column), softmax.reference);
      const float weight = fast::exp2(BY_KEYS && EXTRAS ? exponent - softmax.log_total : exponent);
      const float share = head.share(query(i, passing, lane), key(i, passing, lane));
      totals[row] += weight;
      tile_set(scores, row, column, weight * share);
      tile_set(of_weights, row, column,
               weight * (tile_get(of_weights, row, column) * share - softmax.mean));
    }
  }

  Softmax softmax(uint row) const thread {
    const float total = tile_row_sum(totals[row]), log_total = total == 0 ? INFINITY : log2(total);
    return {EXTRAS ? reference(row) : reference(row) + log_total, log_total, means[row], 0};
  }
};

// Adds what the 16 staged rows from `passing` on give.
METAL_FUNC void take(thread Part* parts, const thread Head& head, device const Softmax* softmaxes,
                     threadgroup const ELEMENT* left, threadgroup const ELEMENT* right,
                     uint passing, uint lane) {
  Softmax columns[4] = {};
  if (BY_KEYS) {
    EACH(i, 4) columns[i] = softmaxes[passing + tile_column(lane, i)];
  }
  EACH(p, PARTS) parts[p].scores = parts[p].of_weights = filled_tile<float>(0);
  RightTile<ELEMENT> tile;
  EACH(d, kWide) {
    tile_load_staged<Stage::Rows>(tile, left, 0, 16 * d, true);
    EACH(p, PARTS) tile_multiply_accumulate(parts[p].scores, parts[p].left[d], tile);
    tile_load_staged<Stage::Rows>(tile, right, 0, 16 * d, true);
    EACH(p, PARTS) tile_multiply_accumulate(parts[p].of_weights, parts[p].right[d], tile);
  }
  Tile<ELEMENT> weights[PARTS], of_scores[PARTS];
  EACH(p, PARTS) {
    parts[p].scale_and_mask(head, passing, lane);
    if (!BY_KEYS) parts[p].follow_largest();
    parts[p].weigh(head, columns, passing, lane);
    weights[p] = tile_cast<ELEMENT>(parts[p].scores);
    of_scores[p] = tile_cast<ELEMENT>(parts[p].of_weights);
  }
  EACH(d, kWide) {
    tile_load_staged<Stage::Rows>(tile, left, 0, 16 * d);
    EACH(p, PARTS) tile_multiply_accumulate(parts[p].of_left[d], of_scores[p], tile);
#if BY_KEYS
    tile_load_staged<Stage::Rows>(tile, right, 0, 16 * d);
    EACH(p, PARTS) tile_multiply_accumulate(parts[p].of_right[d], weights[p], tile);
#endif
  }
}

[[max_total_threads_per_threadgroup(32 * SIMDGROUPS)]] kernel void attention_backward(
    device const ELEMENT* q, device const ELEMENT* k, device const ELEMENT* v,
    device const ELEMENT* out, device const ELEMENT* g, device const uchar* mask,
    device const Draw* draw, device Softmax* all_softmaxes, device ELEMENT* cotangents,
    constant Backward& how, uint3 in_piece [[thread_position_in_grid]],
    uint3 origin [[grid_origin]]) {
  const uint3 position = in_piece + origin * uint3(32 * SIMDGROUPS, 1, 1);
  threadgroup uint4 memory[4 * Stage::size * sizeof(ELEMENT) / 16];
  threadgroup ELEMENT* const staged = reinterpret_cast<threadgroup ELEMENT*>(memory);

  uint2 seed(0);
  if (EXTRAS && how.dropped_below) seed = attention::dropout_seed(*draw, position);
  const Head head = {how, mask, position, seed};
  device Softmax* const softmaxes =
      all_softmaxes + (ulong(position.z) * how.heads + position.y) * how.padded_queries;
  const Sequence queries = head.sequence(q, how.q, how.depth, how.queries);
  const Sequence given = head.sequence(g, how.g, how.value_depth, how.queries);
  const Sequence keys = head.sequence(k, how.k, how.depth, how.keys, how.key_group);
  const Sequence values = head.sequence(v, how.v, how.value_depth, how.keys, how.value_group);

  // Under a causal mask the first keys and the last queries take longest, so they start first.
  const uint index = position.x % kThreads, lane = index % 32, number = position.x / kThreads;
  const uint block = BY_KEYS ? number * kOwned : how.padded_queries - (number + 1) * kOwned;
  const uint own = block + index / 32 * 16 * PARTS;
  const uint begin = BY_KEYS && how.causal ? block : 0;
  const uint end = BY_KEYS ? how.queries : how.causal ? min(block + kOwned, how.keys) : how.keys;

  const Sequence left = BY_KEYS ? queries : keys, right = BY_KEYS ? given : values;
  const Stage left_stage(left, 0, index), right_stage(right, 0, index);
  left_stage.copy(left, begin, staged);
  right_stage.copy(right, begin, staged + Stage::size);

  Part parts[PARTS];
  EACH(p, PARTS) {
    thread Part& part = parts[p];
    part.first = own + 16 * p;
    float products[2] = {0, 0};
    EACH(d, kWide) {
      part.left[d] = tile_at(BY_KEYS ? keys : queries, part.first, d, lane);
      part.right[d] = tile_at(BY_KEYS ? values : given, part.first, d, lane);
      part.of_left[d] = part.of_right[BY_KEYS ? d : 0] = filled_tile<float>(0);
      if (BY_KEYS) continue;
      const Sequence results = head.sequence(out, how.out, how.value_depth, how.queries);
      const Tile<ELEMENT> result = tile_at(results, part.first, d, lane);
      EACH(i, 8) {
        products[i / 4] +=
            float(tile_get(result, i / 4, i % 4)) * float(tile_get(part.right[d], i / 4, i % 4));
      }
    }
    EACH(row, 2) {
      part.largest[row] = -INFINITY;
      part.totals[row] = 0;
      part.means[row] = tile_row_sum(products[row]);
    }
  }

  for (uint start = begin, turn = 0; start < end; start += STEP, turn ^= 1) {
    copies_commit();
    copies_wait<0>();
    threadgroup_barrier(mem_flags::mem_threadgroup);
    left_stage.copy(left, start + STEP, staged + 2 * (turn ^ 1) * Stage::size);
    right_stage.copy(right, start + STEP, staged + (2 * (turn ^ 1) + 1) * Stage::size);
    EACH(j, STEP / 16) {
      const uint passing = start + 16 * j;
      const bool hidden = BY_KEYS ? passing + 16 <= own : passing >= own + 16 * PARTS;
      if (how.causal && hidden) continue;
      threadgroup const ELEMENT* const rows =
          staged + 2 * turn * Stage::size + 16 * j * Stage::pitch;
      take(parts, head, softmaxes, rows, rows + Stage::size, passing, lane);
    }
  }
  copies_commit();
  copies_wait<0>();

  EACH(p, PARTS) EACH(row, 2) {
    const uint at = parts[p].first + tile_row(lane, row);
#if BY_KEYS
    if (at >= how.keys) continue;
    store_row(parts[p].of_left, row, how.scale,
              cotangents + head.start(how.of_k) + at * how.of_k.row, how.depth, lane);
    store_row(parts[p].of_right, row, 1.0f, cotangents + head.start(how.of_v) + at * how.of_v.row,
              how.value_depth, lane);
#else
    const Softmax softmax = parts[p].softmax(row);
    if (tile_column(lane, 0) == 0) softmaxes[at] = softmax;
    if (at >= how.queries) continue;
    store_row(parts[p].of_left, row, how.scale * exp2(-softmax.log_total),
              cotangents + head.start(how.of_q) + at * how.of_q.row, how.depth, lane);
#endif
  }
}
