// One pass of a Fourier transform over memory, and how it addresses its data. REAL is float or f64.
//
// The data is [outer, n, inner], transformed along n, and n is the product of the passes' lengths.
// A pass does n / length short transforms, its lines, for each outer and inner position. In
// Stockham's order, which needs no reversal of digits, line j takes the points j + r · n / length,
// turns point r by exp(-2πi r k / (done · length)) with k = j % done, and writes to (j - k) ·
// length + k + r · done.
#pragma once

#include <metalcore/complex.h>

#ifndef REAL
#define REAL float
#endif

using metalcore::f64;
using Real = REAL;
using Complex = metalcore::complex<Real>;

/// What a pass does besides transforming complex points. `Feature` in array/fft/passes.py matches.
enum Feature : uint {
  kTurned = 1,        ///< It follows another pass.
  kPaddedSource = 2,  ///< Points from `source_length` on are zero.
  kRealSource = 4,
  kHermitianSource = 8,  ///< The source holds the first half of a spectrum of `period` points.
  kWeightedSource = 16,
  kCutTarget = 32,  ///< Points from `target_length` on are dropped.
  kRealTarget = 64,
  kWeightedTarget = 128,
  // A real transform of `period` points is a complex one of half as many, whose point j holds the
  // real ones 2 j and 2 j + 1. The weights are i exp(-2πi k / period).
  kPairedSource = 256,
  kFoldedSource = 512,     ///< A Hermitian source, of which each point joins its opposite.
  kUnfoldedTarget = 1024,  ///< The reverse, in a transform of one pass.
  kAnySource = kPaddedSource | kRealSource | kHermitianSource | kWeightedSource | kFoldedSource,
  kAnyTarget = kCutTarget | kRealTarget | kWeightedTarget,
};

struct Pass {
  Real scale;
  long outer_stride, stride, inner_stride;  ///< Of the source. The target is contiguous.
  uint lines, inner, lines_per_transform, done, length;
  uint source_length, target_length, period;
  uint features;
  uint conjugate_source, conjugate_target;
  /// The turn of point r is row r % split of the table times row split + r / split. Rows have an
  /// entry for each k.
  uint split;
  uint radices[12];
};

struct Line {
  long source, target;  ///< Where point 0 of the whole transform is.
  uint j, k, first_target;
};

inline Line locate(constant Pass& pass, long offset, uint line) {
  const uint rest = line / pass.inner, inner = line - rest * pass.inner;
  const uint outer = rest / pass.lines_per_transform, j = rest - outer * pass.lines_per_transform;
  const uint k = j % pass.done;
  return Line{offset + long(outer) * pass.outer_stride + long(inner) * pass.inner_stride,
              long(outer) * pass.target_length * pass.inner + inner, j, k,
              (j - k) * pass.length + k};
}

inline Complex conjugated_if(bool wanted, Complex z) {
  if (wanted) z.im = -z.im;
  return z;
}

/// Of a point and the one opposite to it.
template <typename L>
METAL_FUNC metalcore::complex<L> folded(metalcore::complex<L> a, metalcore::complex<L> b,
                                        Complex w) {
  const L re = a.re - b.re, im = a.im + b.im;
  return metalcore::complex<L>(a.re + b.re + (re * w.re - im * w.im),
                               a.im - b.im + (re * w.im + im * w.re));
}

template <typename T>
METAL_FUNC T source_at(constant Pass& pass, uint features, device const T* source, Line line,
                       uint index) {
  if ((features & kPaddedSource) != 0 && index >= pass.source_length) return T(0);
  return source[line.source + long(index) * pass.stride];
}

METAL_FUNC Complex load_point(constant Pass& pass, uint features, device const Real* source,
                              device const Complex* weights, Line line, uint r) {
  const uint index = line.j + r * pass.lines_per_transform;
  if ((features & kPairedSource) != 0) {
    return Complex(source_at(pass, features, source, line, 2 * index),
                   source_at(pass, features, source, line, 2 * index + 1));
  }
  if ((features & kFoldedSource) != 0) {
    device const Complex* const points = (device const Complex*)source;
    Complex a = source_at(pass, features, points, line, index);
    Complex b = source_at(pass, features, points, line, pass.period / 2 - index);
    if (index == 0) a.im = b.im = Real(0);
    const bool conjugate = pass.conjugate_source != 0;
    return folded(conjugated_if(conjugate, a), conjugated_if(conjugate, b), weights[index]);
  }
  const bool hermitian = (features & kHermitianSource) != 0,
             mirrored = hermitian && index > pass.period / 2;
  const uint stored = mirrored ? pass.period - index : index;
  if ((features & kPaddedSource) != 0 && (stored >= pass.source_length || index >= pass.period))
    return Complex(0);
  const long at = line.source + long(stored) * pass.stride;
  Complex z;
  if ((features & kRealSource) != 0) {
    z = Complex(source[at], Real(0));
  } else {
    z = ((device const Complex*)source)[at];
  }
  if (hermitian && (index == 0 || 2 * index == pass.period)) z.im = Real(0);
  z = conjugated_if(mirrored != (pass.conjugate_source != 0), z);
  if ((features & kWeightedSource) != 0) z = z * weights[index];
  return z;
}

METAL_FUNC void store_point(constant Pass& pass, uint features, device Real* target,
                            device const Complex* weights, Line line, uint r, Complex z) {
  const uint index = line.first_target + r * pass.done;
  if ((features & kCutTarget) != 0 && index >= pass.target_length) return;
  if ((features & kWeightedTarget) != 0) z = z * weights[index];
  const long at = line.target + long(ulong(index) * pass.inner);
  if (!METALCORE_SOFTWARE_FLOAT64 || sizeof(Real) == 4 || pass.scale != Real(1)) z = z * pass.scale;
  if ((features & kRealTarget) != 0) {
    target[at] = z.re;
  } else {
    ((device Complex*)target)[at] = conjugated_if(pass.conjugate_target != 0, z);
  }
}

/// Stores point r of a real source's spectrum, and those that follow from it. `scale` has a half.
METAL_FUNC void store_unfolded(constant Pass& pass, uint features, device Real* target,
                               device const Complex* weights, Line line, uint r, Complex z,
                               Complex opposite) {
  const Complex point = folded(z, opposite, -weights[r]);
  store_point(pass, 0, target, weights, line, r, point);
  if (r == 0) {
    store_point(pass, 0, target, weights, line, pass.length, folded(z, z, weights[0]));
  } else if ((features & kCutTarget) == 0) {
    store_point(pass, 0, target, weights, line, pass.period - r, conjugated_if(true, point));
  }
}
