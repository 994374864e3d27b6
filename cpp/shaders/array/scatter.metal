// Folds the rows of `values`: [length, width] into the rows of `old`: [count, width] that `places`
// names, to give `out`. A place outside [0, count) is left out. No atomic touches a value, and the
// order of the terms depends on the sizes and places alone, so every run gives the same bits.
//
// check: VALUE=float PLACE=long FOLD=sum
// check: VALUE=metalcore::complex<metalcore::f64> PLACE=int FOLD=prod
// check: VALUE=uchar PLACE=long FOLD=max
#include <metalcore/array/folds.h>
#include <metalcore/complex.h>

#include <metal_stdlib>
using namespace metal;

using T = VALUE;
using Fold = metalcore::array::fold::FOLD<T>;

struct Plan {
  ulong count, width, length;
  long offset, row_stride, column_stride;  ///< Of `values`.
  ulong parts, chunk;                      ///< The values are cut into parts of `chunk` rows.
  ulong bands, band;                       ///< The result is cut into bands of `band` rows.
};

inline T value_at(device const T* values, constant Plan& plan, ulong row, ulong column) {
  return values[plan.offset + long(row) * plan.row_stride + long(column) * plan.column_stride];
}

/// For few threads: one for each part and band. The first part goes to `out`, and the others to
/// `spare`: [parts - 1, count, width].
kernel void fold_parts(device const T* old, device const PLACE* places, device const T* values,
                       device T* out, device T* spare, constant Plan& plan,
                       uint own [[thread_position_in_grid]]) {
  const ulong part = own / plan.bands, width = plan.width;
  const ulong low = own % plan.bands * plan.band, rows = min(plan.band, plan.count - low);
  device T* table = (part ? spare + (part - 1) * plan.count * width : out) + low * width;
  for (ulong k = 0; k < rows * width; ++k) {
    table[k] = part ? Fold::identity() : old[low * width + k];
  }
  const ulong first = part * plan.chunk, last = min(first + plan.chunk, plan.length);
  if (width == 1) {
    const long stride = plan.row_stride;
    device const T* column = values + plan.offset;
    for (ulong i = first; i < last; ++i) {
      const ulong row = ulong(long(places[i])) - low;
      if (row < rows) table[row] = Fold::join(table[row], column[long(i) * stride]);
    }
    return;
  }
  for (ulong i = first; i < last; ++i) {
    const ulong row = ulong(long(places[i])) - low;
    if (row >= rows) continue;
    device T* line = table + row * width;
    for (ulong c = 0; c < width; ++c) line[c] = Fold::join(line[c], value_at(values, plan, i, c));
  }
}

/// One thread for each element of `out`.
kernel void join_parts(device T* out, device const T* spare, constant Plan& plan,
                       uint own [[thread_position_in_grid]]) {
  T total = out[own];
  for (ulong part = 0; part + 1 < plan.parts; ++part) {
    total = Fold::join(total, spare[part * plan.count * plan.width + own]);
  }
  out[own] = total;
}

// For many threads, the places are sorted, stably, so that each row of the result has a run of
// them. A block of level L is 2^(kBits L) sorted values, aligned. `blocks` holds, level after level
// from 1, the totals of those that lie within one run, so that a long run takes few steps.

constant constexpr uint kBits = 6;

inline ulong block_at(constant Plan& plan, uint level, ulong start) {
  ulong before = 0;
  for (uint below = 1; below < level; ++below) before += plan.length >> (kBits * below);
  return (before + (start >> (kBits * level))) * plan.width;
}

inline T total_at(device const T* values, device const long* order, device const T* blocks,
                  constant Plan& plan, uint level, ulong start, ulong column) {
  if (level == 0) return value_at(values, plan, order[start], column);
  return blocks[block_at(plan, level, start) + column];
}

/// One thread for each place. Those to leave out sort last.
kernel void make_keys(device const PLACE* places, device uint* keys, constant Plan& plan,
                      uint own [[thread_position_in_grid]]) {
  keys[own] = uint(min(ulong(long(places[own])), plan.count));
}

/// One thread for each column of each block of `level`.
kernel void fold_blocks(device const uint* keys, device const long* order, device const T* values,
                        device T* blocks, constant Plan& plan, constant uint& level,
                        uint own [[thread_position_in_grid]]) {
  const ulong step = 1ul << (kBits * (level - 1)), size = step << kBits;
  const ulong start = own / plan.width * size, column = own % plan.width;
  if (keys[start] != keys[start + size - 1]) return;
  T total = total_at(values, order, blocks, plan, level - 1, start, column);
  for (ulong at = start + step; at < start + size; at += step) {
    total = Fold::join(total, total_at(values, order, blocks, plan, level - 1, at, column));
  }
  blocks[block_at(plan, level, start) + column] = total;
}

inline ulong first_from(device const uint* keys, ulong low, ulong high, ulong key) {
  while (low < high) {
    const ulong middle = (low + high) / 2;
    if (keys[middle] < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// One thread for each element of `out`.
kernel void fold_runs(device const T* old, device const uint* keys, device const long* order,
                      device const T* values, device const T* blocks, device T* out,
                      constant Plan& plan, uint own [[thread_position_in_grid]]) {
  const ulong row = own / plan.width, column = own % plan.width;
  ulong at = first_from(keys, 0, plan.length, row);
  const ulong end = first_from(keys, at, plan.length, row + 1);
  T total = old[own];
  while (at < end) {
    uint level = 0;
    for (ulong size = 1ul << kBits; at % size == 0 && at + size <= end; size <<= kBits) ++level;
    total = Fold::join(total, total_at(values, order, blocks, plan, level, at, column));
    at += 1ul << (kBits * level);
  }
  out[own] = total;
}
