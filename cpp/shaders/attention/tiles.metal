// Attention on SIMD-group matrices: see attention.h. A block is a threadgroup, each of whose
// SIMDGROUPS has PARTS tiles of TILE_ROWS rows. KEYS keys, then their values, pass through
// threadgroup memory; with two PIECES of it, each is copied while the other is multiplied, and with
// four both are copied a whole turn ahead. With STAGED the queries stay there too, and not in
// registers. HEAD is a multiple of 16.
// clang-format off
// check: ELEMENT=half EXTRAS=1 PAGED=0 QUANTISED=0 HEAD=32 KEYS=16 SIMDGROUPS=4 PARTS=2 TILE_ROWS=16 PIECES=2 STAGED=1
// check: ELEMENT=float EXTRAS=0 PAGED=1 QUANTISED=1 HEAD=96 KEYS=16 SIMDGROUPS=4 PARTS=1 TILE_ROWS=8 PIECES=1 STAGED=0
// clang-format on
#include <metalcore/attention/attention.h>
#include <metalcore/matrix/copies.h>
#include <metalcore/matrix/tile.h>

#if PAGED
using Operand = half;
#else
using Operand = ELEMENT;
#endif

enum : uint {
  kThreads = 32 * SIMDGROUPS,
  kOwn = TILE_ROWS * PARTS,
  kRows = kOwn * SIMDGROUPS,
  kLaneRows = TILE_ROWS / 8,
  kWide = HEAD / 16,
  kLong = KEYS / 16,
  kRun = 16 / sizeof(Operand),
  kQueryPitch = HEAD + kRun,
};

// Tiles have 16 rows only where copies run in the background.
using Staged = StagedRows<Operand, HEAD, TILE_ROWS == 16>;

// A row's reference may lie this far below its largest score, so that it seldom moves.
constant constexpr float kSlack = 4;
// From here, a score and its reference must be rounded alike, or their difference could overflow.
constant constexpr float kHuge = 65536;

#define EACH(name, count) _Pragma("unroll") for (uint name = 0; name < count; ++name)

// Starts copying KEYS entries, with zeros past `end` and past their `depth`. A thread keeps to one
// column where the threads cover whole rows, and else to one row.
METAL_FUNC void stage(attention::Entries entries, uint start, uint end, uint depth, uint rank,
                      threadgroup Operand* piece) {
  constexpr uint runs = HEAD / kRun, fewest = kThreads > KEYS ? kThreads / KEYS : 1;
  constexpr uint across = kThreads % runs == 0 && !PAGED ? runs : fewest;
  constexpr uint down = kThreads / across;
  EACH(i, (KEYS + down - 1) / down) {
    const uint row = rank / across + i * down;
    if (KEYS % down && row >= KEYS) continue;
    const attention::Entry entry = entries[PAGED ? min(start + row, end - 1) : start + row];
    EACH(j, (runs + across - 1) / across) {
      const uint feature = (rank % across + j * across) * kRun;
      if (runs % across && feature >= HEAD) continue;
      const bool inside = start + row < end && feature < depth;
      threadgroup Operand* const to = piece + Staged::offset(row, feature);
#if QUANTISED
      auto run = gemm::Run<half, 8>::zeros();
      if (inside) {
        const attention::Eight eight = attention::Eight::load(entry, feature);
        EACH(d, 8) run.set(d, half(eight.scale * eight[d]));
      }
      run.stage(to);
#else
      copy_begin(reinterpret_cast<threadgroup uint4*>(to),
                 reinterpret_cast<device const uint4*>(entry.data + feature), inside);
#endif
    }
  }
}

// What is known of one tile of rows.
struct Part {
  Tile<float> sums[kWide];
  Tile<float> scores[kLong];
  float largest[kLaneRows];
  float totals[kLaneRows];
  uint first;
  long masks[kLaneRows];

  void start(const thread attention::Block& block, uint first_row, uint lane) thread {
    first = first_row;
    EACH(d, kWide) sums[d] = filled_tile<float>(0);
    EACH(r, kLaneRows) {
      largest[r] = -INFINITY;
      totals[r] = 0;
      masks[r] = row(block, r, lane).mask;
    }
  }

  // Rows are worked out again where they are needed, which is seldom, and so take no registers.
  attention::Row row(const thread attention::Block& block, uint r, uint lane) const thread {
    return block.row(first + tile_row(lane, r));
  }

  void load(const thread attention::Block& block, thread Tile<Operand>* tiles,
            uint lane) const thread {
    using Two = vec<ELEMENT, 2>;
    EACH(d, kWide) tiles[d] = filled_tile<Operand>(0);
    EACH(r, kLaneRows) {
      device const ELEMENT* const query = block.query(row(block, r, lane));
      EACH(i, 2 * kWide) {
        const uint column = i % 2 * 2, feature = i / 2 * 16 + tile_column(lane, column);
        Two two = Two(ELEMENT(0.0f));
        if (feature < block.how.depth) two = *reinterpret_cast<device const Two*>(query + feature);
        tile_set(tiles[i / 2], r, column, float(two.x));
        tile_set(tiles[i / 2], r, column + 1, float(two.y));
      }
    }
  }

  enum Change { kScale, kCap, kLimit, kMask, kDrop };

  // kMask is for a contiguous mask of type T, where no other limit applies; kLimit is for any.
  template <Change How, typename T = float>
  void change(const thread attention::Block& block, uint first_key, uint lane) thread {
    EACH(r, kLaneRows) {
      attention::Row own = How == kLimit || How == kDrop ? row(block, r, lane) : attention::Row();
      own.mask = masks[r];
      device const T* const mask = block.mask_of<T>(own) + first_key + tile_column(lane, 0);
      EACH(i, 4 * kLong) {
        const uint key = first_key + i / 4 * 16 + tile_column(lane, i % 4);
        const float score = tile_get(scores[i / 4], r, i % 4);
        tile_set(scores[i / 4], r, i % 4,
                 How == kScale   ? score * block.how.factor
                 : How == kCap   ? block.capped(score)
                 : How == kLimit ? block.masked(score, own, key)
                 : How == kMask
                     ? attention::with_mask(score, mask[i / 4 * 16 + tile_column(0, i % 4)])
                     : block.kept(score, own, key));
      }
    }
  }

  float lane_top(uint r) const thread {
    float top = tile_get(scores[0], r, 0);
    EACH(i, 4 * kLong) top = max(top, tile_get(scores[i / 4], r, i % 4));
    return top;
  }

  // Brings what was summed before to a new reference, if the row needs one. Gives what its scores
  // are still to be multiplied by.
  float settle(uint r, float top, float factor) thread {
    top = tile_row_max(top);
    if (top <= largest[r] + kSlack) top = largest[r];
    const float fade = attention::weight(largest[r], attention::reference(top));
    largest[r] = top;
    totals[r] *= fade;
    EACH(i, 4 * kWide) tile_set(sums[i / 4], r, i % 4, fade * tile_get(sums[i / 4], r, i % 4));
    if (abs(top) < kHuge) return factor;
    EACH(i, 4 * kLong)
    tile_set(scores[i / 4], r, i % 4, factor * tile_get(scores[i / 4], r, i % 4));
    return 1;
  }

  void weigh(uint r, float factor) thread {
    const float reference = attention::reference(largest[r]);
    EACH(i, 4 * kLong) {
      const float score = tile_get(scores[i / 4], r, i % 4);
      const float weight =
          EXTRAS ? attention::weight(score, reference) : fast::exp2(fma(score, factor, -reference));
      tile_set(scores[i / 4], r, i % 4, weight);
      totals[r] += weight;
    }
  }

  void store(const thread attention::Block& block, uint r, uint lane) const thread {
    const float total = tile_row_sum(totals[r]);
    const attention::Row own = row(block, r, lane);
    if (!own.exists) return;
    const auto result = block.result(own, largest[r], total, tile_column(lane, 0) == 0);
    EACH(i, 2 * kWide) {
      const uint column = i % 2 * 2, feature = i / 2 * 16 + tile_column(lane, column);
      const float2 two(tile_get(sums[i / 2], r, column), tile_get(sums[i / 2], r, column + 1));
      if (feature < block.how.value_depth) result.store(feature, two);
    }
  }
};

// Turns scores, once they are multiplied by a positive `factor`, into weights.
METAL_FUNC void soften(thread Part* parts, float factor) {
  float tops[PARTS][kLaneRows], factors[PARTS][kLaneRows];
  bool unsettled = false;
  EACH(p, PARTS) EACH(r, kLaneRows) {
    tops[p][r] = factor * parts[p].lane_top(r);
    factors[p][r] = factor;
    unsettled |= tops[p][r] > parts[p].largest[r] + kSlack || abs(parts[p].largest[r]) >= kHuge;
  }
  if (simd_any(unsettled)) {
    EACH(p, PARTS) EACH(r, kLaneRows) factors[p][r] = parts[p].settle(r, tops[p][r], factor);
  }
  EACH(p, PARTS) EACH(r, kLaneRows) parts[p].weigh(r, factors[p][r]);
}

METAL_FUNC void await_copies() {
  copies_commit();
  copies_wait<0>();
  threadgroup_barrier(mem_flags::mem_threadgroup);
}

[[max_total_threads_per_threadgroup(32 * SIMDGROUPS)]] kernel void attention_tiles(
    ATTENTION_PARAMETERS, ATTENTION_BY_GROUP) {
  const uint3 position = ATTENTION_GROUP;
  constexpr uint piece = KEYS * Staged::pitch, to_values = PIECES > 1 ? piece : 0;
  threadgroup uint4 memory[(PIECES * piece + STAGED * kRows * kQueryPitch) / kRun];
  threadgroup Operand* const pieces = reinterpret_cast<threadgroup Operand*>(memory);

  // Under a causal mask the last rows take longest, so they start first.
  const uint index = how.blocks - 1 - position.x, lane = rank % 32;
  attention::Block block = ATTENTION_BLOCK(uint3(index, position.y, position.z));
  if (!block.take(gemm::divide(index, how.splits), kRows)) return;
  if (block.begin < block.end) {
    stage(block.keys, block.begin, block.end, how.depth, rank, pieces);
    if (PIECES == 4)
      stage(block.values, block.begin, block.end, how.value_depth, rank, pieces + piece);
  }

  const uint own = simd_broadcast(rank / 32, 0) * kOwn;
  threadgroup Operand* const queries = pieces + PIECES * piece + STAGED * own * kQueryPitch;
  Part parts[PARTS];
  Tile<Operand> held[PARTS][kWide];
  EACH(p, PARTS) {
    parts[p].start(block, own + TILE_ROWS * p, lane);
    parts[p].load(block, held[p], lane);
    if (STAGED) {
      EACH(d, kWide)
      tile_store_aligned(held[p][d], queries + TILE_ROWS * p * kQueryPitch + 16 * d, kQueryPitch);
    }
  }
  // All of this SIMD group's rows see the keys from the first of these to the second, and none sees
  // those from the third.
  const attention::Row last = block.row(own + kOwn - 1);
  const uint clear_begin = last.begin, clear_end = min(block.row(own).end, block.end);
  const uint seen_end = own < block.rows ? last.end : 0;

  for (uint start = block.begin, now = 0; start < block.end; start += KEYS) {
    threadgroup Operand* const keys = pieces + now;
    threadgroup Operand* const values = keys + to_values;
    const bool works = start < seen_end, more = start + KEYS < block.end;
    await_copies();
    if (PIECES == 2) stage(block.values, start, block.end, how.value_depth, rank, values);
    if (PIECES == 4 && more) {
      now = 2 * piece - now;
      stage(block.keys, start + KEYS, block.end, how.depth, rank, pieces + now);
      stage(block.values, start + KEYS, block.end, how.value_depth, rank, pieces + now + piece);
    }
    EACH(p, PARTS) EACH(j, kLong) parts[p].scores[j] = filled_tile<float>(0);
    if (works) {
#if STAGED && HEAD > 128
#pragma unroll 2  // Or loads are moved so far ahead that they take more registers than the sums.
#else
#pragma unroll
#endif
      for (uint d = 0; d < kWide; ++d) {
        Tile<Operand> left[PARTS];
        EACH(p, PARTS) {
          if (STAGED)
            tile_load_aligned(left[p], queries + TILE_ROWS * p * kQueryPitch + 16 * d, kQueryPitch);
          else
            left[p] = held[p][d];
        }
        EACH(j, kLong) {
          RightTile<Operand> right;
          tile_load_staged<Staged>(right, keys, 16 * j, 16 * d, true);
          EACH(p, PARTS) tile_multiply_accumulate(parts[p].scores[j], left[p], right);
        }
      }
    }

    if (PIECES < 4) await_copies();
    if (PIECES == 1) {
      stage(block.values, start, block.end, how.value_depth, rank, values);
      await_copies();
    } else if (PIECES == 2 && more) {
      stage(block.keys, start + KEYS, block.end, how.depth, rank, keys);
    }
    if (works) {
      const bool scales_first = EXTRAS || block.is_capped() || !(how.factor > 0);
      if (scales_first) EACH(p, PARTS) parts[p].change<Part::kScale>(block, start, lane);
      if (block.is_capped()) EACH(p, PARTS) parts[p].change<Part::kCap>(block, start, lane);
      const bool is_clear = start >= clear_begin && start + KEYS <= clear_end;
      if (!is_clear || (block.has_mask() && how.mask.column != 1)) {
        EACH(p, PARTS) parts[p].change<Part::kLimit>(block, start, lane);
      } else if (block.has_mask()) {
        if (how.mask.kind == attention::kBooleanMask)
          EACH(p, PARTS) parts[p].change<Part::kMask, uchar>(block, start, lane);
        else if (sizeof(ELEMENT) == 4 || how.mask.kind == attention::kFloatMask)
          EACH(p, PARTS) parts[p].change<Part::kMask, float>(block, start, lane);
        else
          EACH(p, PARTS) parts[p].change<Part::kMask, ELEMENT>(block, start, lane);
      }
      soften(parts, scales_first ? 1.0f : how.factor);
      if (block.drops()) EACH(p, PARTS) parts[p].change<Part::kDrop>(block, start, lane);

      EACH(j, kLong) {
        Tile<Operand> weights[PARTS];
        EACH(p, PARTS) weights[p] = tile_cast<Operand>(parts[p].scores[j]);
        EACH(d, kWide) {
          RightTile<Operand> right;
          tile_load_staged<Staged>(right, values, 16 * j, 16 * d);
          EACH(p, PARTS) tile_multiply_accumulate(parts[p].sums[d], weights[p], right);
        }
      }
    }
    if (PIECES == 1 && more) {
      threadgroup_barrier(mem_flags::mem_threadgroup);
      stage(block.keys, start + KEYS, block.end, how.depth, rank, keys);
    }
  }

  EACH(p, PARTS) EACH(r, kLaneRows) parts[p].store(block, r, lane);
}
