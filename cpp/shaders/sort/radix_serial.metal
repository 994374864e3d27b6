// One stable pass of a radix sort of x: [rows, length] into y, with a thread for each chunk of a
// row. `count_digits` writes counts: [rows, 256, chunks]; `scatter` takes each row's running sum of
// them, ends: [rows, 256 * chunks]. If `indexed`, positions go with the elements:
// the first pass makes them, and the last writes them to `order`.
//
// check: BITS=uchar
// check: BITS=ulong
#include <metalcore/sort/order.h>
using namespace metal;

kernel void count_digits(device const BITS* x, device uint* counts, constant Pass& pass,
                         uint team [[thread_position_in_grid]]) {
  const ulong row = team / pass.chunks, chunk = team % pass.chunks, begin = chunk * pass.chunk;
  const ulong size = min(ulong(pass.chunk), pass.length - begin);
  x += row * pass.length + begin;
  // Four tallies, so that a run of one digit does not wait on one counter.
  uint tallies[4][kDigits] = {};
  for (ulong base = 0; base < size; base += kDigits) {
    const uint count = uint(min(ulong(kDigits), size - base));
    uint digits[kDigits];
    for (uint i = 0; i < count; ++i) digits[i] = digit_of(x[base + i], pass.order, pass.shift);
    for (uint i = 0; i < count; ++i) ++tallies[i % 4][digits[i]];
  }
  for (uint d = 0; d < kDigits; ++d) {
    counts[(row * kDigits + d) * pass.chunks + chunk] =
        tallies[0][d] + tallies[1][d] + tallies[2][d] + tallies[3][d];
  }
}

kernel void scatter(device const BITS* x, device const uint* x_index, device const uint* ends,
                    device BITS* y, device uint* y_index, device long* order, constant Pass& pass,
                    uint team [[thread_position_in_grid]]) {
  const ulong row = team / pass.chunks, chunk = team % pass.chunks, begin = chunk * pass.chunk;
  const ulong end = min(begin + pass.chunk, ulong(pass.length)), first = row * pass.length;
  uint next[kDigits];
  for (uint d = 0; d < kDigits; ++d)
    next[d] = d + chunk ? ends[(row * kDigits + d) * pass.chunks + chunk - 1] : 0;
  for (ulong base = begin; base < end; base += kDigits) {
    const uint count = uint(min(ulong(kDigits), end - base));
    device const BITS* const from = x + first + base;
    uint digits[kDigits];
    for (uint i = 0; i < count; ++i) digits[i] = digit_of(from[i], pass.order, pass.shift);
    if (!pass.indexed) {
      for (uint i = 0; i < count; ++i) y[first + next[digits[i]]++] = from[i];
      continue;
    }
    for (uint i = 0; i < count; ++i) {
      const ulong to = first + next[digits[i]]++;
      const uint index = pass.shift ? x_index[first + base + i] : uint(base + i);
      y[to] = from[i];
      if (is_last(pass.shift)) {
        order[to] = index;
      } else {
        y_index[to] = index;
      }
    }
  }
}
