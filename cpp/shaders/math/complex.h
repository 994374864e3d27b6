// Functions of complex<float> and complex<f64>. Branch cuts and special cases are those of the
// Array API, which follows C99: the sign of a zero chooses the side of a cut.
#pragma once

#include <metalcore/complex.h>
#include <metalcore/math/real.h>

namespace metalcore {
namespace math {

template <typename T>
inline T real(complex<T> z) {
  return z.re;
}
template <typename T>
inline T imag(complex<T> z) {
  return z.im;
}
template <typename T>
inline complex<T> conj(complex<T> z) {
  return complex<T>(z.re, -z.im);
}
template <typename T>
inline T abs(complex<T> z) {
  return hypot(z.re, z.im);
}
template <typename T>
inline T angle(complex<T> z) {
  return atan2(z.im, z.re);
}
template <typename T>
inline bool isnan(complex<T> z) {
  return isnan(z.re) || isnan(z.im);
}
template <typename T>
inline bool isinf(complex<T> z) {
  return isinf(z.re) || isinf(z.im);
}
template <typename T>
inline bool isfinite(complex<T> z) {
  return isfinite(z.re) && isfinite(z.im);
}
template <typename T>
inline complex<T> round(complex<T> z) {
  return complex<T>(round(z.re), round(z.im));
}

template <typename T>
inline complex<T> sign(complex<T> z) {
  if (isnan(z)) return complex<T>(not_a_number<T>(), not_a_number<T>());
  if (isinf(z.re) != isinf(z.im))
    return isinf(z.re) ? complex<T>(sign(z.re)) : complex<T>(T(0), sign(z.im));
  const T size = abs(z);
  if (isinf(size)) return z * T(0.5f) / abs(z * T(0.5f));
  return size == T(0) ? complex<T>(0) : z / size;
}

/// Exchanging the parts turns each hyperbolic function that is odd into the circular one.
template <typename T>
inline complex<T> exchanged(complex<T> z) {
  return complex<T>(z.im, z.re);
}

/// Whether z is so large that 1 is nothing beside its square.
template <typename T>
inline bool dwarfs_one(complex<T> z) {
  const T limit = power_of_two<T>(Traits<T>::digits());
  return abs(z.re) > limit || abs(z.im) > limit;
}

/// Whether e^x is near overflow or past it.
template <typename T>
inline bool exp_is_huge(T x) {
  return x > T(Traits<T>::max_exponent() * 2 / 3);
}

/// e^x · z, finite whenever the result is.
template <typename T>
inline complex<T> times_huge_exp(complex<T> z, T x) {
  const T root = exp(x * T(0.25f));
  return z * root * root * root * root;
}

template <typename T>
inline complex<T> sqrt(complex<T> z) {
  if (isinf(z.im)) return complex<T>(infinity<T>(), z.im);
  if (isinf(z.re)) {
    const T rest = isnan(z.im) ? z.im : T(0);
    return z.re > T(0) ? complex<T>(z.re, copysign(rest, z.im))
                       : complex<T>(rest, copysign(z.re, z.im));
  }
  if (z.re == T(0) && z.im == T(0)) return complex<T>(T(0), z.im);
  const int shift = dwarfs_one(z) ? -1 : Traits<T>::digits() / 2 + 1;
  const complex<T> scaled = z * power_of_two<T>(2 * shift);
  const T large = sqrt((abs(scaled.re) + abs(scaled)) * T(0.5f)) * power_of_two<T>(-shift);
  const T small = abs(z.im) / (large + large);
  return z.re < T(0) ? complex<T>(small, copysign(large, z.im))
                     : complex<T>(large, copysign(small, z.im));
}

template <typename T>
inline complex<T> exp(complex<T> z) {
  if (z.im == T(0)) return complex<T>(exp(z.re), z.im);
  if (isinf(z.re) && !isfinite(z.im))
    return z.re < T(0) ? complex<T>(T(0), copysign(T(0), z.im))
                       : complex<T>(z.re, not_a_number<T>());
  const complex<T> turn(cos(z.im), sin(z.im));
  return exp_is_huge(z.re) ? times_huge_exp(turn, z.re) : turn * exp(z.re);
}

template <typename T>
inline complex<T> expm1(complex<T> z) {
  if (z.im == T(0)) return complex<T>(expm1(z.re) + T(0), z.im);
  if (!(abs(z.re) < T(1))) return exp(z) - T(1);
  return complex<T>(expm1(z.re) * cos(z.im) - T(2) * square(sin(z.im * T(0.5f))),
                    exp(z.re) * sin(z.im));
}

template <typename T>
inline T log_of_abs(complex<T> z) {
  const T a = maximum(abs(z.re), abs(z.im)), b = minimum(abs(z.re), abs(z.im));
  if (a > T(0.5f) && a < T(2)) return log1p(fma(b, b, (a - T(1)) * (a + T(1)))) * T(0.5f);
  const int digits = Traits<T>::digits();
  const int shift = dwarfs_one(z) ? -1 : a < power_of_two<T>(-2 * digits) ? digits : 0;
  return log(abs(z * power_of_two<T>(shift))) - T(shift) * Constants<T>::ln2();
}

template <typename T>
inline complex<T> log(complex<T> z) {
  return complex<T>(log_of_abs(z), angle(z));
}
template <typename T>
inline complex<T> log2(complex<T> z) {
  return log(z) * Constants<T>::log2e();
}
template <typename T>
inline complex<T> log10(complex<T> z) {
  return log(z) * Constants<T>::log10e();
}

template <typename T>
inline complex<T> log1p(complex<T> z) {
  if (!(abs(z.re) < T(0.5f) && abs(z.im) < T(0.5f))) return log(z + T(1));
  return complex<T>(log1p(fma(z.im, z.im, z.re * (T(2) + z.re))) * T(0.5f), angle(z + T(1)));
}

template <typename T>
inline complex<T> pow(complex<T> z, complex<T> w) {
  const complex<T> zero(0), one(1);
  if (w == zero) return one;
  if (z == zero) return w.re > T(0) ? zero : complex<T>(not_a_number<T>(), not_a_number<T>());
  if (w.im != T(0) || !(abs(w.re) < T(100)) || trunc(w.re) != w.re) return exp(w * log(z));
  // Small whole powers are products, and so exact where they can be.
  int count = int(abs(w.re));
  for (; (count & 1) == 0; count >>= 1) z = z * z;
  complex<T> product = z;
  while ((count >>= 1) != 0) {
    z = z * z;
    if ((count & 1) != 0) product = product * z;
  }
  return w.re < T(0) ? one / product : product;
}

template <typename T>
inline complex<T> sinh(complex<T> z) {
  if (z.im == T(0)) return complex<T>(sinh(z.re), z.im);
  if (!isfinite(z.im) && (z.re == T(0) || isinf(z.re))) return complex<T>(z.re, not_a_number<T>());
  const T c = cos(z.im), s = sin(z.im);
  if (!exp_is_huge(abs(z.re))) return complex<T>(sinh(z.re) * c, cosh(z.re) * s);
  return times_huge_exp(complex<T>(copysign(T(0.5f), z.re) * c, T(0.5f) * s), abs(z.re));
}

template <typename T>
inline complex<T> cosh(complex<T> z) {
  if (z.im == T(0)) return complex<T>(cosh(z.re), copysign(T(1), z.re) * z.im);
  if (!isfinite(z.im) && z.re == T(0)) return complex<T>(not_a_number<T>(), T(0));
  if (!isfinite(z.im) && isinf(z.re)) return complex<T>(infinity<T>(), not_a_number<T>());
  const T c = cos(z.im), s = sin(z.im);
  if (!exp_is_huge(abs(z.re))) return complex<T>(cosh(z.re) * c, sinh(z.re) * s);
  return times_huge_exp(complex<T>(T(0.5f) * c, copysign(T(0.5f), z.re) * s), abs(z.re));
}

template <typename T>
inline complex<T> tanh(complex<T> z) {
  if (z.im == T(0)) return complex<T>(tanh(z.re), z.im);
  if (!isfinite(z.im)) {
    if (isinf(z.re)) return complex<T>(sign(z.re), copysign(T(0), z.im));
    return complex<T>(z.re == T(0) ? z.re : not_a_number<T>(), not_a_number<T>());
  }
  const T t = tan(z.im), secant_squared = T(1) + t * t;
  if (abs(z.re) > T(Traits<T>::digits() / 2))
    return complex<T>(sign(z.re), T(4) * t / secant_squared * exp(T(-2) * abs(z.re)));
  const T s = sinh(z.re);
  return complex<T>(secant_squared * sqrt(T(1) + s * s) * s, t) / (T(1) + secant_squared * s * s);
}

template <typename T>
inline complex<T> sin(complex<T> z) {
  return exchanged(sinh(exchanged(z)));
}
template <typename T>
inline complex<T> cos(complex<T> z) {
  return cosh(complex<T>(-z.im, z.re));
}
template <typename T>
inline complex<T> tan(complex<T> z) {
  return exchanged(tanh(exchanged(z)));
}

// The inverse sine and cosine come from the roots of 1 - z and 1 + z, whose products do not cancel.

template <typename T>
inline complex<T> asin(complex<T> z) {
  if (dwarfs_one(z))
    return complex<T>(atan2(z.re, abs(z.im)), copysign(log_of_abs(z) + Constants<T>::ln2(), z.im));
  if (z.re == T(0)) return complex<T>(z.re, asinh(z.im));
  const complex<T> a = sqrt(T(1) - z), b = sqrt(T(1) + z);
  return complex<T>(atan2(z.re, a.re * b.re - a.im * b.im), asinh(a.re * b.im - a.im * b.re));
}

template <typename T>
inline complex<T> acos(complex<T> z) {
  if (dwarfs_one(z))
    return complex<T>(atan2(abs(z.im), z.re), -copysign(log_of_abs(z) + Constants<T>::ln2(), z.im));
  if (z.re == T(0)) return complex<T>(Constants<T>::half_pi(), -asinh(z.im));
  const complex<T> a = sqrt(T(1) - z), b = sqrt(T(1) + z);
  return complex<T>(T(2) * atan2(a.re, b.re), asinh(b.re * a.im - b.im * a.re));
}

template <typename T>
inline complex<T> asinh(complex<T> z) {
  return exchanged(asin(exchanged(z)));
}

template <typename T>
inline complex<T> acosh(complex<T> z) {
  const complex<T> w = acos(z);
  return complex<T>(abs(w.im), copysign(w.re, z.im));
}

template <typename T>
inline complex<T> atanh(complex<T> z) {
  const T x = abs(z.re), y = abs(z.im);
  T re, im;
  if (dwarfs_one(z)) {
    const T size = hypot(x * T(0.5f), y * T(0.5f));
    re = isinf(z) ? T(0) : x / size * T(0.25f) / size;
    im = isnan(y) || (isnan(x) && !isinf(y)) ? not_a_number<T>() : Constants<T>::half_pi();
  } else if (x == T(1) && y < T(1)) {
    re = (log(hypot(y, T(2))) - log(y)) * T(0.5f);
    im = y == T(0) ? y : atan2(T(2), -y) * T(0.5f);
  } else {
    re = x == T(0) ? x : log1p(T(4) * x / (square(T(1) - x) + y * y)) * T(0.25f);
    im = atan2(y + y, (T(1) - x) * (T(1) + x) - y * y) * T(0.5f);
  }
  return complex<T>(copysign(re, z.re), copysign(im, z.im));
}

template <typename T>
inline complex<T> atan(complex<T> z) {
  return exchanged(atanh(exchanged(z)));
}

}  // namespace math
}  // namespace metalcore
