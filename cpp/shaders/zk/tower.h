// Fq6 = Fq2[v] / (v^3 - xi) and Fq12 = Fq6[w] / (w^2 - v), for a curve C of curves.h.
// Fq12 is large, so its functions work in place.
#pragma once

#include <metalcore/zk/quadratic.h>

namespace metalcore {
namespace zk {

template <class C>
using Fq2 = Fp2<typename C::Fq>;

template <class C>
struct Fq6 {
  Fq2<C> c0, c1, c2;
};

template <class C>
struct Fq12 {
  Fq6<C> c0, c1;

  static ZK_INLINE Fq12 one() {
    Fq12 a = {};
    a.c0.c0 = Fq2<C>::one();
    return a;
  }
};

template <class C>
ZK_OUTLINE Fq2<C> times_xi(thread const Fq2<C>& a) {
  static_assert(C::kXi == 1 || C::kXi == 9, "xi is 1 + u or 9 + u");
  if (C::kXi == 1) return {a.c0 - a.c1, a.c1 + a.c0};
  const Fq2<C> three = a + a + a, nine = three + three + three;
  return {nine.c0 - a.c1, nine.c1 + a.c0};
}

template <class C>
ZK_OUTLINE Fq6<C> operator+(thread const Fq6<C>& a, thread const Fq6<C>& b) {
  return {a.c0 + b.c0, a.c1 + b.c1, a.c2 + b.c2};
}

template <class C>
ZK_OUTLINE Fq6<C> operator-(thread const Fq6<C>& a, thread const Fq6<C>& b) {
  return {a.c0 - b.c0, a.c1 - b.c1, a.c2 - b.c2};
}

template <class C>
ZK_OUTLINE Fq6<C> times_v(thread const Fq6<C>& a) {
  return {times_xi<C>(a.c2), a.c0, a.c1};
}

/// a0 b1 + a1 b0, given a0 b0 and a1 b1: Karatsuba's step.
template <class F>
ZK_OUTLINE F cross_terms(thread const F& a0, thread const F& a1, thread const F& b0,
                         thread const F& b1, thread const F& a0_b0, thread const F& a1_b1) {
  return (a0 + a1) * (b0 + b1) - a0_b0 - a1_b1;
}

template <class C>
ZK_OUTLINE Fq6<C> operator*(thread const Fq6<C>& a, thread const Fq6<C>& b) {
  const Fq2<C> t0 = a.c0 * b.c0, t1 = a.c1 * b.c1, t2 = a.c2 * b.c2;
  return {t0 + times_xi<C>(cross_terms(a.c1, a.c2, b.c1, b.c2, t1, t2)),
          cross_terms(a.c0, a.c1, b.c0, b.c1, t0, t1) + times_xi<C>(t2),
          cross_terms(a.c0, a.c2, b.c0, b.c2, t0, t2) + t1};
}

template <class C>
ZK_OUTLINE Fq6<C> times_constant(thread const Fq6<C>& a, thread const Fq2<C>& b) {
  return {a.c0 * b, a.c1 * b, a.c2 * b};
}

/// a (b0 + b1 v).
template <class C>
ZK_OUTLINE Fq6<C> times_linear(thread const Fq6<C>& a, thread const Fq2<C>& b0,
                               thread const Fq2<C>& b1) {
  const Fq2<C> t0 = a.c0 * b0, t1 = a.c1 * b1;
  return {t0 + times_xi<C>(a.c2 * b1), cross_terms(a.c0, a.c1, b0, b1, t0, t1), t1 + a.c2 * b0};
}

template <class C>
ZK_INLINE Fq6<C> inverse(thread const Fq6<C>& a) {
  const Fq6<C> adjugate = {square(a.c0) - times_xi<C>(a.c1 * a.c2),
                           times_xi<C>(square(a.c2)) - a.c0 * a.c1, square(a.c1) - a.c0 * a.c2};
  const Fq6<C> determinant = a * adjugate;
  return times_constant(adjugate, inverse(determinant.c0));
}

template <class C>
ZK_OUTLINE void multiply_by(thread Fq12<C>& a, thread const Fq12<C>& b) {
  const Fq6<C> t0 = a.c0 * b.c0, t1 = a.c1 * b.c1;
  a.c1 = cross_terms(a.c0, a.c1, b.c0, b.c1, t0, t1);
  a.c0 = t0 + times_v(t1);
}

template <class C>
ZK_OUTLINE void square_in_place(thread Fq12<C>& a) {
  const Fq6<C> t = a.c0 * a.c1;
  a.c0 = (a.c0 + a.c1) * (a.c0 + times_v(a.c1)) - t - times_v(t);
  a.c1 = t + t;
}

/// a ^ (p^6), which is 1 / a in the cyclotomic subgroup.
template <class C>
ZK_OUTLINE void conjugate_in_place(thread Fq12<C>& a) {
  const Fq6<C> zero = {};
  a.c1 = zero - a.c1;
}

template <class C>
ZK_OUTLINE void invert_in_place(thread Fq12<C>& a) {
  const Fq6<C> factor = inverse(a.c0 * a.c0 - times_v(a.c1 * a.c1));
  a.c0 = a.c0 * factor;
  a.c1 = a.c1 * factor;
  conjugate_in_place(a);
}

template <class F>
ZK_OUTLINE void conjugate_and_scale(thread F& a, device const F* factor) {
  const F value = *factor;
  a = conjugate(a) * value;
}

/// a ^ p. gamma[k] is xi ^ (k (p - 1) / 6), the factor that the coefficient of w^k gains.
template <class C>
ZK_OUTLINE void frobenius_in_place(thread Fq12<C>& a, device const Fq2<C>* gamma) {
  a.c0.c0 = conjugate(a.c0.c0);
  conjugate_and_scale(a.c1.c0, gamma + 1);
  conjugate_and_scale(a.c0.c1, gamma + 2);
  conjugate_and_scale(a.c1.c1, gamma + 3);
  conjugate_and_scale(a.c0.c2, gamma + 4);
  conjugate_and_scale(a.c1.c2, gamma + 5);
}

/// (a + b s)^2 where s^2 = xi, as its two coefficients.
template <class C>
ZK_OUTLINE Fp2<Fq2<C>> quartic_square(thread const Fq2<C>& a, thread const Fq2<C>& b) {
  const Fq2<C> aa = square(a), bb = square(b);
  return {aa + times_xi<C>(bb), square(a + b) - aa - bb};
}

/// (x, y) = 3 (s, t) - 2 (x, -y).
template <class F>
ZK_OUTLINE void cyclotomic_step(thread Fp2<F>& x, thread Fp2<F>& y, thread const Fp2<F>& s,
                                thread const Fp2<F>& t) {
  const Fp2<F> dx = s - x, dy = t + y;
  x = dx + dx + s;
  y = dy + dy + t;
}

/// Granger and Scott's squaring, for the cyclotomic subgroup only.
template <class C>
ZK_OUTLINE void cyclotomic_square(thread Fq12<C>& a) {
  const Fp2<Fq2<C>> r = quartic_square<C>(a.c0.c0, a.c1.c1);
  const Fp2<Fq2<C>> s = quartic_square<C>(a.c1.c0, a.c0.c2);
  const Fp2<Fq2<C>> t = quartic_square<C>(a.c0.c1, a.c1.c2);
  cyclotomic_step(a.c0.c0, a.c1.c1, r.c0, r.c1);
  cyclotomic_step(a.c0.c1, a.c1.c2, s.c0, s.c1);
  cyclotomic_step(a.c0.c2, a.c1.c0, t.c0, times_xi<C>(t.c1));
}

template <class C>
ZK_INLINE void set_one(thread Fq12<C>& a) {
  a = Fq12<C>::one();
}

/// Raises an element of the cyclotomic subgroup to a plain integer of that many 32-bit words.
template <class T>
ZK_OUTLINE void cyclotomic_power(thread T& a, device const uint* exponent, int words) {
  const T base = a;
  bool begun = false;
#pragma nounroll
  for (int i = 32 * words - 1; i >= 0; --i) {
    const bool set = (exponent[i / 32] >> (i % 32)) & 1;
    if (begun) cyclotomic_square(a);
    if (begun && set) multiply_by(a, base);
    begun = begun || set;
  }
  if (!begun) set_one(a);
}

}  // namespace zk
}  // namespace metalcore
