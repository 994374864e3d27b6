// What the attention kernels share. Each walks the keys once for a block of rows, and keeps for
// each row the largest score so far, the sum of the weights and the weighted sum of the values. A
// row is one query of one head; the heads that share keys and values lie side by side, so that one
// reading serves them all. The host's side is nn/attention/launch.py.
//
// Grid: (the kernel's blocks times the splits of the keys, groups of heads, batches).
//
// Queries and results are ELEMENT. A query, key or value is contiguous, starts on 16 bytes and is a
// multiple of them long, and at most HEAD. EXTRAS adds masks and dropout. With PAGED there is one
// batch, whose queries are the tokens of several sequences, and scores may have a soft cap.
#pragma once

#include <metalcore/attention/entries.h>
#if EXTRAS
#include <metalcore/attention/dropout.h>
#endif

namespace attention {

struct Row {
  uint query;
  uint head;
  uint begin;  // The keys that it sees.
  uint end;
  bool exists;  // Past the end of a block it repeats the last row.
  long mask;
  uint2 seed;

  bool sees(uint key) const thread { return key - begin < end - begin; }
};

METAL_FUNC float with_mask(float score, uchar allowed) { return allowed ? score : -INFINITY; }

template <typename T>
METAL_FUNC float with_mask(float score, T added) {
  return score + float(added);
}

// Some rows of one sequence and one group of heads, and one split of their keys.
struct Block {
  constant Problem& how;
  Results results;
  device const ELEMENT* q;
  Entries keys;
  Entries values;
  uint batch;
  uint first_head;
  uint split;
#if PAGED
  device const uint* starts;
  device const int* positions;
  bool is_padding;
#elif EXTRAS
  device const uchar* mask;
  device const Draw* draw;
#endif
  uint first_query;  // Of the sequence.
  uint first;        // Rows count from that query.
  uint rows;
  uint begin;  // The keys to walk.
  uint end;

  Row row(uint index) const thread {
    const uint number = first + min(index, rows - 1), query = gemm::divide(number, how.group);
    Row row = {first_query + query,
               first_head + number - query * how.group.value,
               0,
               how.keys,
               index < rows,
               0,
               uint2(0)};
#if PAGED
    row.end = is_padding ? 0 : uint(clamp(positions[row.query], -1, int(how.keys) - 1) + 1);
    row.begin = row.end - min(row.end, how.window);
#else
    if (how.causal) row.end = min(row.query + 1, how.keys);
#endif
#if EXTRAS
    row.mask = head_start(how.mask.heads, row.head, batch_axes(how, batch)) +
               row.query * how.mask.heads.row;
    if (drops()) row.seed = dropout_seed(*draw, uint3(0, row.head, batch));
#endif
    return row;
  }

  // Takes block `index` of those of `size` rows that each sequence is cut into. A ragged batch is
  // given a spare block for each sequence, and those take nothing.
  bool take(uint index, uint size) thread {
    uint queries = how.queries;
#if PAGED
    uint low = 0;
    for (uint high = how.paging.sequences; low < high;) {
      const uint middle = (low + high + 1) / 2;
      if (start(middle) * how.group.value / size + middle <= index)
        low = middle;
      else
        high = middle - 1;
    }
    queries = enter(low);
    index -= first_query * how.group.value / size + low;
#endif
    if (index >= gemm::divide_up(queries * how.group.value, size)) return false;
    cover(index * size, min(size, queries * how.group.value - index * size));
    return true;
  }

  // The same where `size` divides the group, so that a block has one query and none is spare.
  void take_heads(uint index, uint size) thread {
#if PAGED
    const uint query = gemm::divide(index * size, how.group);
    uint low = 0;
    for (uint high = how.paging.sequences; low < high;) {
      const uint middle = (low + high + 1) / 2;
      if (start(middle) <= query)
        low = middle;
      else
        high = middle - 1;
    }
    enter(low);
#endif
    cover(index * size - first_query * how.group.value, size);
  }

#if PAGED
  uint start(uint sequence) const thread {
    return sequence ? min(starts[sequence], how.queries) : 0;
  }

  // Gives its number of queries. The padding is a last sequence, with no keys.
  uint enter(uint sequence) thread {
    is_padding = sequence == how.paging.sequences;
    first_query = start(sequence);
    values.table = keys.table += sequence * how.paging.table_row;
    return (is_padding ? how.queries : max(start(sequence + 1), first_query)) - first_query;
  }
#endif

  void cover(uint from, uint count) thread {
    first = from;
    rows = count;
    end = row(count - 1).end;
    begin = min(row(0).begin, end);
    const uint each = (gemm::divide(max(end - begin, 1u) - 1, how.splits) + 64) & ~63u;
    begin += min(split * each, end - begin);
    end = begin + min(each, end - begin);
  }

  device const ELEMENT* query(Row row) const thread {
    return q + row.head * how.q.head + row.query * how.q.row;
  }

  bool is_capped() const thread { return PAGED && how.cap != 0; }
  float capped(float score) const thread {
    return how.cap - 2 * how.cap / (fast::exp2(2 * M_LOG2E_F * score) + 1);
  }

  bool has_mask() const thread { return EXTRAS && how.mask.kind != kNoMask; }

  // The row's mask, if T is its type, from its first key.
  template <typename T>
  device const T* mask_of(Row row) const thread {
#if EXTRAS
    return reinterpret_cast<device const T*>(mask) + row.mask;
#else
    return nullptr;
#endif
  }

  float masked(float score, Row row, uint key) const thread {
    if (!row.sees(key) || key >= end) return -INFINITY;
    if (!has_mask()) return score;
    const long at = key * how.mask.column;
    return how.mask.kind == kBooleanMask ? with_mask(score, mask_of<uchar>(row)[at])
           : how.mask.kind == kFloatMask ? with_mask(score, mask_of<float>(row)[at])
                                         : with_mask(score, mask_of<ELEMENT>(row)[at]);
  }

  // All that lies between a product and its score.
  float score(float product, Row row, uint key) const thread {
    product *= how.factor;
    return masked(is_capped() ? capped(product) : product, row, key);
  }

  bool drops() const thread { return EXTRAS && how.mask.dropped_below; }
  float kept(float weight, Row row, uint key) const thread {
#if EXTRAS
    if (dropout_bits(row.seed, row.query, key) < how.mask.dropped_below) return 0.0f;
#endif
    return weight;
  }

  Result result(Row row, float largest, float total, bool leads = true) const thread {
    return results.of_split(batch, row.head, row.query, split, largest, total, leads);
  }
};

METAL_FUNC Entries entries_of(constant Problem& how, Heads heads, device const STORED* data,
                              uint head, uint2 batch) {
  Entries entries;
  entries.data = data + head_start(heads, head, batch);
  entries.stride = int(heads.row * sizeof(STORED));
  return entries;
}

METAL_FUNC Block block_at(constant Problem& how, device const ELEMENT* q, device const STORED* k,
                          device const STORED* v, Results results, uint3 place) {
  const uint2 batch = batch_axes(how, place.z);
  const uint head = place.y * how.group.value;
  return {how,
          results,
          q + head_start(how.q, 0, batch),
          entries_of(how, how.k, k, head / how.key_group, batch),
          entries_of(how, how.v, v, head / how.value_group, batch),
          place.z,
          head,
          place.x - gemm::divide(place.x, how.splits) * how.splits.value};
}

#if PAGED
METAL_FUNC Block paged(Block block, device const half* scales, device const uint* table,
                       device const uint* starts, device const int* positions) {
  constant Paging& paging = block.how.paging;
  const ulong head_scales = ulong(block.how.depth / 32) << paging.page_shift;
  block.keys.scales = scales + paging.scales + block.first_head / block.how.key_group * head_scales;
  block.values.scales = block.keys.scales + paging.key_heads * head_scales;
  block.values.table = block.keys.table = table + paging.table;
  block.values.last_page = block.keys.last_page = paging.pages - 1;
  block.values.shift = block.keys.shift = paging.page_shift;
  block.values.page_rows = block.keys.page_rows = 2 * paging.key_heads << paging.page_shift;
  block.starts = starts + paging.starts;
  block.positions = positions + paging.positions;
  return block;
}
#elif EXTRAS
METAL_FUNC Block with_extras(Block block, device const uchar* mask, device const Draw* draw) {
  block.mask = mask;
  block.draw = draw;
  return block;
}
#endif

}  // namespace attention

// ATTENTION_BLOCK takes the place of a block in the grid. It has no rows until it `take`s some.
#if PAGED
#define ATTENTION_INPUTS                                                           \
  device const STORED *pages, device const half *scales, device const uint *table, \
      device const uint *starts, device const int *positions, device const float *sinks
#define ATTENTION_BLOCK(place)                                                                    \
  attention::paged(attention::block_at(how, q, pages, pages, {how, out, partials, sinks}, place), \
                   scales, table, starts, positions)
#elif EXTRAS
#define ATTENTION_INPUTS \
  device const STORED *k, device const STORED *v, device const uchar *mask, device const Draw *draw
#define ATTENTION_BLOCK(place)                                                                    \
  attention::with_extras(attention::block_at(how, q, k, v, {how, out, partials, nullptr}, place), \
                         mask, draw)
#else
#define ATTENTION_INPUTS device const STORED *k, device const STORED *v
#define ATTENTION_BLOCK(place) \
  attention::block_at(how, q, k, v, {how, out, partials, nullptr}, place)
#endif

#define ATTENTION_PARAMETERS                                                              \
  device const ELEMENT *q, ATTENTION_INPUTS, device ELEMENT *out, device float *partials, \
      constant attention::Problem &how, uint3 origin [[grid_origin]]

// For a kernel whose blocks are threads, or threadgroups: its last parameters, and a block's place.
#define ATTENTION_BY_THREAD \
  uint3 in_piece [[thread_position_in_grid]], uint3 group_size [[dispatch_threads_per_threadgroup]]
#define ATTENTION_THREAD (in_piece + origin * group_size)
#define ATTENTION_BY_GROUP \
  uint3 in_piece [[threadgroup_position_in_grid]], uint rank [[thread_index_in_threadgroup]]
#define ATTENTION_GROUP (in_piece + origin)
