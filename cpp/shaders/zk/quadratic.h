// Fq2 = Fq[u] / (u^2 + 1), and square roots. The modulus is 3 modulo 4.
#pragma once

#include <metalcore/zk/field.h>

#ifndef ZK_QUADRATIC
#define ZK_QUADRATIC ZK_OUTLINE
#endif

namespace metalcore {
namespace zk {

template <class F>
struct Fp2 {
  F c0, c1;

  static ZK_INLINE Fp2 zero() { return {F::zero(), F::zero()}; }
  static ZK_INLINE Fp2 one() { return {F::one(), F::zero()}; }
};

template <class F>
ZK_INLINE bool is_zero(thread const Fp2<F>& a) {
  return is_zero(a.c0) && is_zero(a.c1);
}

template <class F>
ZK_INLINE bool operator==(thread const Fp2<F>& a, thread const Fp2<F>& b) {
  return a.c0 == b.c0 && a.c1 == b.c1;
}

template <class F>
ZK_QUADRATIC Fp2<F> operator+(thread const Fp2<F>& a, thread const Fp2<F>& b) {
  return {a.c0 + b.c0, a.c1 + b.c1};
}

template <class F>
ZK_QUADRATIC Fp2<F> operator-(thread const Fp2<F>& a, thread const Fp2<F>& b) {
  return {a.c0 - b.c0, a.c1 - b.c1};
}

template <class F>
ZK_INLINE Fp2<F> operator-(thread const Fp2<F>& a) {
  return Fp2<F>::zero() - a;
}

template <class F>
ZK_OUTLINE Fp2<F> conjugate(thread const Fp2<F>& a) {
  return {a.c0, -a.c1};
}

// As many limb products as Karatsuba's method, and four fewer additions.
template <class F>
ZK_QUADRATIC Fp2<F> operator*(thread const Fp2<F>& a, thread const Fp2<F>& b) {
  return {sum_of_products(a.c0, b.c0, -a.c1, b.c1), sum_of_products(a.c0, b.c1, a.c1, b.c0)};
}

template <class F>
ZK_OUTLINE Fp2<F> scaled(thread const Fp2<F>& a, thread const F& factor) {
  return {a.c0 * factor, a.c1 * factor};
}

template <class F>
ZK_QUADRATIC Fp2<F> square(thread const Fp2<F>& a) {
  return {(a.c0 + a.c1) * (a.c0 - a.c1), (a.c0 + a.c0) * a.c1};
}

template <class F>
ZK_INLINE Fp2<F> sum_of_products(thread const Fp2<F>& a, thread const Fp2<F>& b,
                                 thread const Fp2<F>& c, thread const Fp2<F>& d) {
  return a * b + c * d;
}

template <class F>
ZK_INLINE F norm(thread const Fp2<F>& a) {
  return sum_of_products(a.c0, a.c0, a.c1, a.c1);
}

template <class F>
ZK_INLINE Fp2<F> inverse(thread const Fp2<F>& a) {
  return scaled(conjugate(a), inverse(norm(a)));
}

/// What square roots need: 1 / 2, and (p - 3) / 4 as a plain integer.
template <class F>
struct RootConstants {
  F one_half, exponent;
};

/// A square root if a has one, and otherwise something else.
template <class F>
ZK_INLINE F square_root(thread const F& a, thread const RootConstants<F>& constants) {
  return a * power(a, constants.exponent.value);
}

template <class F>
ZK_INLINE Fp2<F> square_root(thread const Fp2<F>& a, thread const RootConstants<F>& constants) {
  // One of d and -d is the square of a part of the root, and t is that part's inverse up to sign.
  F d = a.c0;
  if (!is_zero(a.c1)) d = (d + square_root(norm(a), constants)) * constants.one_half;
  const F t = power(d, constants.exponent.value);
  const F part = t * d, other = a.c1 * t * constants.one_half;
  if (square(part) == d) return {part, other};
  return {-other, part};
}

/// Whether a is above -a as an integer; in Fq2, c1 counts first.
template <class P>
ZK_OUTLINE bool is_larger_root(thread const Fp<P>& a) {
  const Fp<P> integer = to_canonical(a), negative = -integer;
  return is_below(negative.value, integer.value);
}

template <class F>
ZK_INLINE bool is_larger_root(thread const Fp2<F>& a) {
  return is_larger_root(is_zero(a.c1) ? a.c0 : a.c1);
}

}  // namespace zk
}  // namespace metalcore
