// A pass of a Fourier transform (see pass.h) of any length up to CAPACITY, with no barriers. Each
// thread transforms LANES neighbouring lines in its own memory, one in each lane of a vector, so
// the grid is the number of lines over LANES. The source and the target may be one buffer in a last
// pass.
//
// check: REAL=float
// check: REAL=f64
#include <metalcore/fft/butterflies.h>

#pragma METAL fp contract(fast)

#ifndef LANES
#define LANES 1
#define CAPACITY 64
#endif

#if LANES == 1
using Lanes = Real;
#else
using Lanes = metal::vec<Real, LANES>;
#endif
using Points = metalcore::complex<Lanes>;

constant constexpr uint kRun = 16;
constant constexpr int kLargestRadix = 61;
constant constexpr int kLargestSplit = CAPACITY > 64 ? 64 : 8;

inline void set_lane(thread Points& points, int lane, Complex z) {
  ((thread Real*)&points)[lane] = z.re;
  ((thread Real*)&points)[LANES + lane] = z.im;
}

inline Complex get_lane(thread const Points& points, int lane) {
  return Complex(((thread const Real*)&points)[lane], ((thread const Real*)&points)[LANES + lane]);
}

template <int Radix>
inline void stage(thread Points* points, uint length, uint span, device const Complex* table) {
  for (uint block = 0; block < length; block += span * Radix) {
    for (uint k = 0; k < span; ++k) {
      thread Points* at = points + block + k;
      Points in[Radix], out[Radix];
      in[0] = at[0];
#pragma unroll
      for (int q = 1; q < Radix; ++q) {
        in[q] = at[q * span];
        if (k != 0) in[q] = turned(in[q], stage_turns(table, length, span, q)[k]);
      }
      Butterfly<Radix>::apply(in, out, table, length / Radix);
#pragma unroll
      for (int q = 0; q < Radix; ++q) at[q * span] = out[q];
    }
  }
}

inline void odd_stage(int radix, thread Points* points, uint length, uint span,
                      device const Complex* table) {
  for (uint i = 0; i < length / radix; ++i) {
    const uint k = i % span;
    thread Points* at = points + (i - k) * radix + k;
    Points in[kLargestRadix], out[kLargestRadix];
    for (int q = 0; q < radix; ++q) {
      in[q] = at[q * span];
      if (q != 0) in[q] = turned(in[q], stage_turns(table, length, span, q)[k]);
    }
    odd_butterfly(radix, in, out, table, length / radix);
    for (int q = 0; q < radix; ++q) at[q * span] = out[q];
  }
}

inline Points turns_in_row(device const Complex* row, thread const Line* lines) {
  Points turns;
  for (int lane = 0; lane < LANES; ++lane) set_lane(turns, lane, row[lines[lane].k]);
  return turns;
}

/// Whether the lanes' first points, at these places, are neighbours in memory.
inline bool are_adjacent(thread const long* places) {
  bool adjacent = true;
  for (int lane = 1; lane < LANES; ++lane) adjacent &= places[lane] == places[0] + lane;
  return adjacent;
}

/// Takes plain complex points. Where lines lie apart it goes a cache line of each at a time, since
/// their strides are mostly powers of two, and so compete for one set of the cache.
inline void gather(constant Pass& pass, device const Complex* source, thread const Line* lines,
                   device const uint* slots, thread Points* points) {
  long places[LANES];
  for (int lane = 0; lane < LANES; ++lane)
    places[lane] = lines[lane].source + long(lines[lane].j) * pass.stride;
  const long step = long(pass.lines_per_transform) * pass.stride;
  if (are_adjacent(places)) {
    for (uint r = 0; r < pass.length; ++r) {
      device const Complex* from = source + (places[0] + r * step);
      Points point;
      for (int lane = 0; lane < LANES; ++lane) set_lane(point, lane, from[lane]);
      points[slots[r]] = point;
    }
  } else {
    for (uint first = 0; first < pass.length; first += kRun) {
      const uint end = metal::min(pass.length, first + kRun);
      for (int lane = 0; lane < LANES; ++lane) {
        for (uint r = first; r < end; ++r)
          set_lane(points[slots[r]], lane, source[places[lane] + r * step]);
      }
    }
  }
  if (pass.conjugate_source == 0) return;
  for (uint r = 0; r < pass.length; ++r) points[r].im = -points[r].im;
}

/// Takes real points in pairs.
inline void gather_pairs(constant Pass& pass, device const Real* source, thread const Line* lines,
                         device const uint* slots, thread Points* points) {
  for (uint first = 0; first < pass.length; first += kRun) {
    const uint end = metal::min(pass.length, first + kRun);
    for (int lane = 0; lane < LANES; ++lane) {
      for (uint r = first; r < end; ++r) {
        device const Real* pair = source + (lines[lane].source + 2 * long(r) * pass.stride);
        set_lane(points[slots[r]], lane, Complex(pair[0], pair[pass.stride]));
      }
    }
  }
}

/// Joins each point that `gather` took with its opposite.
inline void fold(constant Pass& pass, device const Complex* source, thread const Line* lines,
                 device const uint* slots, device const Complex* weights, thread Points* points) {
  Points last;
  for (int lane = 0; lane < LANES; ++lane)
    set_lane(last, lane, source[lines[lane].source + long(pass.length) * pass.stride]);
  points[0] = Points(points[0].re + last.re, points[0].re - last.re);
  for (uint r = 1; 2 * r <= pass.length; ++r) {
    const Points a = points[slots[r]], b = points[slots[pass.length - r]];
    points[slots[r]] = folded(a, b, weights[r]);
    points[slots[pass.length - r]] = folded(b, a, weights[pass.length - r]);
  }
}

/// Makes a real source's spectrum, and stores the one point of it that `scatter` does not.
inline void unfold(constant Pass& pass, device Real* target, thread const Line* lines,
                   device const Complex* weights, thread Points* points) {
  const Points last = folded(points[0], points[0], weights[0]);
  for (int lane = 0; lane < LANES; ++lane)
    store_point(pass, 0, target, weights, lines[lane], pass.length, get_lane(last, lane));
  points[0] = folded(points[0], points[0], -weights[0]);
  for (uint r = 1; 2 * r <= pass.length; ++r) {
    const Points a = points[r], b = points[pass.length - r];
    points[r] = folded(a, b, -weights[r]);
    points[pass.length - r] = folded(b, a, -weights[pass.length - r]);
  }
}

/// The reverse of `gather`, for a thread that has all its lanes.
inline void scatter(constant Pass& pass, device Complex* target, thread const Line* lines,
                    thread Points* points) {
  long places[LANES];
  for (int lane = 0; lane < LANES; ++lane)
    places[lane] = lines[lane].target + long(lines[lane].first_target) * pass.inner;
  const long step = long(pass.done) * pass.inner;
  const Real scale = pass.scale;
  Real signed_scale = scale;
  if (pass.conjugate_target != 0) signed_scale = -scale;
  if (are_adjacent(places)) {
    for (uint r = 0; r < pass.length; ++r) {
      device Complex* to = target + (places[0] + r * step);
      const Points point(points[r].re * scale, points[r].im * signed_scale);
      for (int lane = 0; lane < LANES; ++lane) to[lane] = get_lane(point, lane);
    }
    return;
  }
  for (uint first = 0; first < pass.length; first += kRun) {
    const uint end = metal::min(pass.length, first + kRun);
    for (uint r = first; r < end; ++r)
      points[r] = Points(points[r].re * scale, points[r].im * signed_scale);
    for (int lane = 0; lane < LANES; ++lane) {
      for (uint r = first; r < end; ++r)
        target[places[lane] + r * step] = get_lane(points[r], lane);
    }
  }
}

/// Point r goes to slots[r], its digits reversed, so that the stages can work in place.
kernel void fft_serial(device const Real* source, device Real* target, constant long& offset,
                       constant Pass& pass, device const Complex* table,
                       device const Complex* turns, device const uint* slots,
                       device const Complex* source_weights, device const Complex* target_weights,
                       uint tile [[thread_position_in_grid]]) {
  const uint length = pass.length;
  const int count = int(metal::min(uint(LANES), pass.lines - tile * LANES));
  Line lines[LANES];
  for (int lane = 0; lane < LANES; ++lane)
    lines[lane] = locate(pass, offset, tile * LANES + metal::min(lane, count - 1));

  Points points[CAPACITY];
  const uint source_features = pass.features & (kAnySource | kPairedSource);
  if (source_features == kPairedSource) {
    gather_pairs(pass, source, lines, slots, points);
  } else if (source_features == 0 ||
             (source_features == kFoldedSource && pass.lines_per_transform == 1)) {
    gather(pass, (device const Complex*)source, lines, slots, points);
    if (source_features != 0)
      fold(pass, (device const Complex*)source, lines, slots, source_weights, points);
  } else {
    for (uint r = 0; r < length; ++r) {
      thread Points& point = points[slots[r]];
      point = Points(0);
      for (int lane = 0; lane < count; ++lane)
        set_lane(point, lane,
                 load_point(pass, pass.features, source, source_weights, lines[lane], r));
    }
  }

  if ((pass.features & kTurned) != 0) {
    Points fine[kLargestSplit];
    for (uint row = 0; row < pass.split; ++row)
      fine[row] = turns_in_row(turns + ulong(row) * pass.done, lines);
    for (uint r = 0, row = pass.split; r < length; ++row) {
      const Points coarse = turns_in_row(turns + ulong(row) * pass.done, lines);
      for (uint i = 0; i < pass.split && r < length; ++i, ++r)
        points[slots[r]] = points[slots[r]] * (fine[i] * coarse);
    }
  }

  for (uint i = 0, span = 1; span < length; span *= pass.radices[i++]) {
    switch (pass.radices[i]) {
      case 2:
        stage<2>(points, length, span, table);
        break;
      case 3:
        stage<3>(points, length, span, table);
        break;
      case 4:
        stage<4>(points, length, span, table);
        break;
      case 5:
        stage<5>(points, length, span, table);
        break;
      default:
        odd_stage(int(pass.radices[i]), points, length, span, table);
    }
  }

  const uint target_features = pass.features & (kAnyTarget | kUnfoldedTarget);
  if ((target_features == 0 || target_features == (kUnfoldedTarget | kCutTarget)) &&
      count == LANES) {
    if (target_features != 0) unfold(pass, target, lines, target_weights, points);
    scatter(pass, (device Complex*)target, lines, points);
  } else if ((pass.features & kUnfoldedTarget) != 0) {
    for (int lane = 0; lane < count; ++lane) {
      for (uint r = 0; r < length; ++r)
        store_unfolded(pass, pass.features, target, target_weights, lines[lane], r,
                       get_lane(points[r], lane), get_lane(points[(length - r) % length], lane));
    }
  } else {
    for (uint r = 0; r < length; ++r) {
      for (int lane = 0; lane < count; ++lane)
        store_point(pass, pass.features, target, target_weights, lines[lane], r,
                    get_lane(points[r], lane));
    }
  }
}
