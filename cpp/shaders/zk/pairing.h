// The optimal ate pairing of a BN or BLS12 curve: Miller's loop, and the power (p^12 - 1) / r.
#pragma once

#include <metalcore/zk/point.h>
#include <metalcore/zk/tower.h>

namespace metalcore {
namespace zk {

template <class C>
struct PairingConstants {
  Fq2<C> gamma[6];  // For frobenius_in_place.
  Fq2<C> three_b;   // Of the twist.
  uint seed[2];     // Its magnitude.
  uint third[2];    // (|seed| + 1) / 3, for BLS12.
  int steps;
  char digits[76];  // Of the loop's count, each -1, 0 or 1, from the one after the leading 1.
};

/// One pair's part in Miller's loop. (x / z, y / z) is the running multiple of q.
template <class C>
struct MillerPair {
  Affine<typename C::Fq> p;
  Affine<Fq2<C>> q;
  Fq2<C> x, y, z;
};

/// Multiplies f by the line  of_y y + of_x x + rest  on the twist, at the image of p.
template <class C>
ZK_OUTLINE void multiply_by_line(thread Fq12<C>& f, thread const Affine<typename C::Fq>& p,
                                 thread const Fq2<C>& of_y, thread const Fq2<C>& of_x,
                                 thread const Fq2<C>& rest) {
  // The line is y + x w + rest w^3 if the twist divides, and otherwise rest + x w^2 + y w^3.
  const Fq2<C> y = scaled(of_y, p.y), x = scaled(of_x, p.x);
  const Fq6<C> t0 = C::kTwistDivides ? times_constant(f.c0, y) : times_linear(f.c0, rest, x);
  const Fq6<C> t1 =
      C::kTwistDivides ? times_linear(f.c1, x, rest) : times_v(times_constant(f.c1, y));
  f.c1 =
      times_linear(f.c0 + f.c1, C::kTwistDivides ? x + y : rest, C::kTwistDivides ? rest : x + y) -
      t0 - t1;
  f.c0 = t0 + times_v(t1);
}

template <class F>
ZK_OUTLINE F tripled(thread const F& a) {
  return a + a + a;
}

template <class C>
ZK_OUTLINE void doubling_step(thread Fq12<C>& f, thread MillerPair<C>& t,
                              thread const Fq2<C>& three_b) {
  const Fq2<C> yy = square(t.y), zz = square(t.z), two_yz = square(t.y + t.z) - yy - zz;
  const Fq2<C> e = three_b * zz, three_e = tripled(e), two_yy = yy + yy;
  multiply_by_line(f, t.p, -two_yz, tripled(square(t.x)), e - yy);
  t.x = (t.x + t.x) * t.y * (yy - three_e);
  t.y = square(yy + three_e) - tripled(square(e + e));
  t.z = (two_yy + two_yy) * two_yz;
}

template <class C>
ZK_OUTLINE void addition_step(thread Fq12<C>& f, thread MillerPair<C>& t, bool negated) {
  const Fq2<C> qy = negated ? -t.q.y : t.q.y;
  const Fq2<C> dy = t.y - qy * t.z, dx = t.x - t.q.x * t.z;
  multiply_by_line(f, t.p, dx, -dy, dy * t.q.x - dx * qy);
  const Fq2<C> dx2 = square(dx), dx3 = dx * dx2, g = t.x * dx2;
  const Fq2<C> h = dx3 + t.z * square(dy) - g - g;
  t.x = dx * h;
  t.y = dy * (g - h) - dx3 * t.y;
  t.z = t.z * dx3;
}

/// The product of the pairs' Miller functions, which share their squarings. None has infinity.
template <class C>
ZK_INLINE void miller_loop(thread Fq12<C>& f, thread MillerPair<C>* pairs, uint count,
                           device const PairingConstants<C>* constants) {
  const Fq2<C> three_b = constants->three_b;
  f = Fq12<C>::one();
#pragma nounroll
  for (int step = 0; step < constants->steps; ++step) {
    if (step != 0) square_in_place(f);
    const int digit = constants->digits[step];
#pragma nounroll
    for (uint i = 0; i < count; ++i) {
      doubling_step(f, pairs[i], three_b);
      if (digit != 0) addition_step(f, pairs[i], digit < 0);
    }
  }
  if (!C::kBarretoNaehrig) return conjugate_in_place(f);
  // The lines through the Frobenius image of q, and through the negative of that one's image.
#pragma nounroll
  for (uint i = 0; i < 2 * count; ++i) {
    conjugate_and_scale(pairs[i / 2].q.x, constants->gamma + 2);
    conjugate_and_scale(pairs[i / 2].q.y, constants->gamma + 3);
    addition_step(f, pairs[i / 2], i % 2 == 1);
  }
}

// From here on, T is Fq12<C> or any type with its functions.

/// Multiplies a by b ^ (p ^ times).
template <class T, class C>
ZK_OUTLINE void multiply_by_image(thread T& a, thread const T& b, int times,
                                  device const PairingConstants<C>* constants) {
  T image = b;
#pragma nounroll
  for (int i = 0; i < times; ++i) frobenius_in_place(image, constants->gamma);
  multiply_by(a, image);
}

/// The power (p^4 - p^2 + 1) / r on a BN curve, by the addition chain of Scott and others:
/// y0 y1^2 y2^6 y3^12 y4^18 y5^30 y6^36. Most of the y are inverses, so t0 and t1 hold inverses.
template <class T, class C>
ZK_INLINE void bn_hard_part(thread T& f, device const PairingConstants<C>* constants) {
  T fx = f;
  cyclotomic_power(fx, constants->seed, 2);
  T fxx = fx;
  cyclotomic_power(fxx, constants->seed, 2);
  T t0 = fxx;
  cyclotomic_power(t0, constants->seed, 2);
  multiply_by_image(t0, t0, 1, constants);  // y6
  cyclotomic_square(t0);
  multiply_by(t0, fx);  // y4
  multiply_by_image(t0, fxx, 1, constants);
  multiply_by(t0, fxx);  // y5
  T t1 = t0;
  multiply_by(t1, fxx);                     // y5
  multiply_by_image(t1, fx, 1, constants);  // y3
  conjugate_in_place(fxx);
  multiply_by_image(t0, fxx, 2, constants);  // y2
  cyclotomic_square(t1);
  multiply_by(t1, t0);
  cyclotomic_square(t1);
  t0 = t1;
  multiply_by(t0, f);  // y1
  cyclotomic_square(t0);
  multiply_by(t0, t1);
  conjugate_in_place(t0);
#pragma nounroll
  for (int i = 1; i <= 3; ++i) multiply_by_image(t0, f, i, constants);  // y0
  f = t0;
}

/// The same on a BLS12 curve of seed x, where it is (x - 1)^2 / 3 (x + p) (x^2 + p^2 - 1) + 1.
template <class T, class C>
ZK_INLINE void bls_hard_part(thread T& f, device const PairingConstants<C>* constants) {
  T a = f;
  cyclotomic_power(a, constants->third, 2);
  T b = a;
  cyclotomic_power(b, constants->seed, 2);
  multiply_by(a, b);
  b = a;
  cyclotomic_power(b, constants->seed, 2);
  conjugate_in_place(b);
  multiply_by_image(b, a, 1, constants);
  a = b;
  cyclotomic_power(a, constants->seed, 2);
  cyclotomic_power(a, constants->seed, 2);
  multiply_by_image(a, b, 2, constants);
  conjugate_in_place(b);
  multiply_by(a, b);
  multiply_by(f, a);
}

template <class T, class C>
ZK_OUTLINE void final_exponentiation(thread T& f, thread const T& reciprocal,
                                     device const PairingConstants<C>* constants) {
  conjugate_in_place(f);
  multiply_by(f, reciprocal);
  multiply_by_image(f, f, 2, constants);
  if (C::kBarretoNaehrig) {
    bn_hard_part(f, constants);
  } else {
    bls_hard_part(f, constants);
  }
}

}  // namespace zk
}  // namespace metalcore
