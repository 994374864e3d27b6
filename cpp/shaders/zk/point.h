// Points of y^2 = x^3 + b over Fq or Fq2. Every function takes any points: equal, opposite or at
// infinity.
#pragma once

#include <metalcore/zk/digits.h>
#include <metalcore/zk/quadratic.h>

namespace metalcore {
namespace zk {

/// Infinity is (0, 0), which is on no such curve.
template <class F>
struct Affine {
  F x, y;
};

/// The point (x / zz, y / zzz), where zz^3 = zzz^2. Infinity has zz = zzz = 0.
template <class F>
struct Point {
  F x, y, zz, zzz;
};

template <class F>
ZK_INLINE bool is_infinity(thread const Affine<F>& p) {
  return is_zero(p.y) && is_zero(p.x);
}

template <class F>
ZK_INLINE Point<F> lifted(thread const Affine<F>& p) {
  const F z = is_infinity(p) ? F::zero() : F::one();
  return {p.x, p.y, z, z};
}

/// Doubles p that many times.
template <class F>
ZK_OUTLINE void double_point(thread Point<F>& p, uint times) {
  if (is_zero(p.zz)) return;
#pragma nounroll
  for (uint i = 0; i < times; ++i) {
    const F u = p.y + p.y, uu = square(u), uuu = u * uu, s = p.x * uu;
    const F xx = square(p.x), slope = xx + xx + xx;
    p.x = square(slope) - s - s;
    p.y = sum_of_products(slope, s - p.x, -p.y, uuu);
    p.zz = p.zz * uu;
    p.zzz = p.zzz * uuu;
  }
}

/// p += (x, y) / (p.zz, p.zzz), where neither is infinity.
template <class F>
ZK_INLINE void add_aligned(thread Point<F>& p, thread const F& x, thread const F& y) {
  const F dx = x - p.x, dy = y - p.y;
  if (is_zero(dx) && is_zero(dy)) {
    Point<F> copy = p;  // Passing p itself would keep it out of registers.
    double_point(copy, 1);
    p = copy;
    return;
  }
  // Opposite points have dx = 0, and so give infinity.
  const F dx2 = square(dx), dx3 = dx * dx2, q = p.x * dx2;
  p.zz = p.zz * dx2;
  p.zzz = p.zzz * dx3;
  p.x = square(dy) - dx3 - q - q;
  p.y = sum_of_products(dy, q - p.x, -p.y, dx3);
}

template <class F>
ZK_INLINE void add_affine(thread Point<F>& p, thread const Affine<F>& q) {
  if (is_infinity(q)) return;
  if (is_zero(p.zz)) {
    p = {q.x, q.y, F::one(), F::one()};
  } else {
    add_aligned(p, q.x * p.zz, q.y * p.zzz);
  }
}

template <class F>
ZK_OUTLINE void add_point(thread Point<F>& p, thread const Point<F>& q) {
  if (is_zero(q.zz)) return;
  if (is_zero(p.zz)) {
    p = q;
    return;
  }
  Point<F> sum = {p.x * q.zz, p.y * q.zzz, p.zz * q.zz, p.zzz * q.zzz};
  add_aligned(sum, q.x * p.zz, q.y * p.zzz);
  p = sum;
}

/// scalar times p. Fixed windows keep the threads of a SIMD group on one path.
template <class F>
ZK_OUTLINE Point<F> multiple(thread const Affine<F>& p, device const uint* scalar) {
  Point<F> table[4];
  table[0] = lifted(p);
#pragma nounroll
  for (int i = 1; i < 4; ++i) {
    table[i] = table[i - 1];
    add_point(table[i], table[0]);
  }
  Point<F> sum = {};
#pragma nounroll
  for (int window = 85; window >= 0; --window) {
    double_point(sum, 3);
    const int digit = signed_digit(scalar, window, 3);
    if (digit == 0) continue;
    Point<F> term = table[metal::abs(digit) - 1];
    if (digit < 0) term.y = -term.y;
    add_point(sum, term);
  }
  return sum;
}

}  // namespace zk
}  // namespace metalcore
