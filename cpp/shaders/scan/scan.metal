// Running sums, or products if PRODUCT, along the middle axis of x: [outer, length, inner].
// y: [outer, initial + length, inner]. IN is read, ACC accumulates and OUT is stored.
//
// The axis is cut into chunks. A first launch writes the total of each but the last, to totals:
// [outer, chunks - 1, inner]; the host scans those; a second launch starts each chunk from them. So
// no threadgroup waits for another, which Metal does not allow. Nothing is combined with an
// identity, since that would change -0 and complex infinities.
//
// check: IN=bfloat ACC=float OUT=bfloat PRODUCT=1 WIDTH=1
// check: IN=metalcore::f64 ACC=metalcore::f64 OUT=metalcore::f64 PRODUCT=0 WIDTH=1
// check: IN=char ACC=ulong OUT=ulong PRODUCT=0 WIDTH=1024
#include <metalcore/complex.h>

#include <metal_stdlib>
using namespace metal;

struct Scan {
  ulong length, inner;
  ulong chunk;  // A multiple of 32 * kBatch.
  uint chunks;  // Of this launch.
  uint teams;
  uint only_totals;
  uint initial;
};

constant constexpr uint kBatch = 4;  // Independent loads, or sums, in flight.

inline ACC combine(ACC a, ACC b) { return PRODUCT ? a * b : a + b; }

inline ACC load(device const IN* x, ulong at) {
  const IN value = x[at];
  return ACC(value);
}

/// Of `count` values, a multiple of kBatch.
inline ACC total_of(device const IN* x, ulong count, ulong stride) {
  ACC part[kBatch];
  for (uint j = 0; j < kBatch; ++j) part[j] = load(x, j * stride);
  for (ulong k = kBatch; k < count; k += kBatch) {
    for (uint j = 0; j < kBatch; ++j) part[j] = combine(part[j], load(x, (k + j) * stride));
  }
  return combine(combine(part[0], part[1]), combine(part[2], part[3]));
}

/// Where one chunk of one row lies, in elements.
struct Chunk {
  ulong x, y, total, count;
  bool first;
};

inline Chunk locate(constant Scan& scan, uint index) {
  const ulong row = index / scan.chunks, chunk = index % scan.chunks, begin = chunk * scan.chunk;
  return Chunk{(row * scan.length + begin) * scan.inner,
               (row * (scan.initial + scan.length) + scan.initial + begin) * scan.inner,
               (scan.only_totals ? index : index - row - 1) * scan.inner,
               min(scan.chunk, scan.length - begin), chunk == 0};
}

template <uint Width>
inline void scan_block(device const IN* x, device ACC* totals, device OUT* y, constant Scan& scan,
                       Chunk at, ulong column, uint width) {
  const ulong inner = scan.inner;
  const bool stores = !scan.only_totals;
  x += at.x + column;
  if (Width == 1 && !stores) {
    totals[at.total + column] = total_of(x, at.count, inner);
    return;
  }
  ACC running[Width];
  for (uint j = 0; j < width; ++j) {
    running[j] = load(x, j);
    if (!stores) continue;
    if (!at.first) running[j] = combine(totals[at.total + column + j], running[j]);
    if (at.first && scan.initial) y[at.y - inner + column + j] = OUT(PRODUCT);
    y[at.y + column + j] = OUT(running[j]);
  }
  if (!stores) {
    for (ulong k = 1; k < at.count; ++k) {
      for (uint j = 0; j < width; ++j) running[j] = combine(running[j], load(x, k * inner + j));
    }
    for (uint j = 0; j < width; ++j) totals[at.total + column + j] = running[j];
    return;
  }
  y += at.y + column;
  for (ulong k = 1; k < at.count; ++k) {
    for (uint j = 0; j < width; ++j) {
      running[j] = combine(running[j], load(x, k * inner + j));
      y[k * inner + j] = OUT(running[j]);
    }
  }
}

// A thread for each chunk of WIDTH neighbouring columns.
kernel void scan_columns(device const IN* x, device ACC* totals, device OUT* y, constant Scan& scan,
                         uint team [[thread_position_in_grid]]) {
  const uint blocks = uint((scan.inner + WIDTH - 1) / WIDTH);
  const Chunk at = locate(scan, team / blocks);
  const ulong column = ulong(team % blocks) * WIDTH;
  if (WIDTH == 1 || scan.inner == 1) {
    scan_block<1>(x, totals, y, scan, at, column, 1);
  } else {
    const uint width = uint(min(ulong(WIDTH), scan.inner - column));
    scan_block<WIDTH>(x, totals, y, scan, at, column, width);
  }
}

inline uint from_lane(uint value, uint lane) { return simd_shuffle(value, ushort(lane)); }
inline float from_lane(float value, uint lane) { return simd_shuffle(value, ushort(lane)); }
inline ulong from_lane(ulong value, uint lane) {
  return as_type<ulong>(simd_shuffle(as_type<uint2>(value), ushort(lane)));
}
inline metalcore::f64 from_lane(metalcore::f64 value, uint lane) {
  return metalcore::f64_from_bits(from_lane(metalcore::bits_of(value), lane));
}
template <typename T>
inline metalcore::complex<T> from_lane(metalcore::complex<T> value, uint lane) {
  const T re = from_lane(value.re, lane), im = from_lane(value.im, lane);
  return metalcore::complex<T>(re, im);
}

inline ACC scan_lanes(ACC value, uint lane) {
#pragma unroll
  for (uint step = 1; step < 32; step *= 2) {
    const ACC earlier = from_lane(value, (lane - step) % 32);
    if (lane >= step) value = combine(earlier, value);
  }
  return value;
}

// A SIMD group for each chunk; inner is 1.
kernel void scan_rows(device const IN* x, device ACC* totals, device OUT* y, constant Scan& scan,
                      uint position [[thread_position_in_grid]],
                      uint lane [[thread_index_in_simdgroup]]) {
  if (position / 32 >= scan.teams) return;
  const Chunk at = locate(scan, position / 32);
  x += at.x;
  if (scan.only_totals) {
    const ACC total = scan_lanes(total_of(x + lane, at.count / 32, 32), lane);
    if (lane == 31) totals[at.total] = total;
    return;
  }
  if (at.first && scan.initial && lane == 0) y[at.y - 1] = OUT(PRODUCT);
  y += at.y;
  bool carries = !at.first;
  ACC carry = ACC(0);
  if (carries) carry = totals[at.total];
  for (ulong base = 0; base < at.count; base += 32 * kBatch) {
    const uint last = uint(min(at.count - base, ulong(32 * kBatch))) - 1;
    ACC values[kBatch];
#pragma unroll
    for (uint j = 0; j < kBatch; ++j) values[j] = load(x + base, min(32 * j + lane, last));
#pragma unroll
    for (uint j = 0; j < kBatch; ++j) {
      ACC value = scan_lanes(values[j], lane);
      if (carries) value = combine(carry, value);
      if (32 * j + lane <= last) y[base + 32 * j + lane] = OUT(value);
      carry = from_lane(value, 31);
      carries = true;
    }
  }
}
