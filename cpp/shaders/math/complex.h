// Functions of complex<float> and complex<f64>. Branch cuts and special cases are those of the
// Array API, which follows C99: the sign of a zero chooses the side of a cut.
#pragma once

#include <metalcore/complex.h>
#include <metalcore/math/real.h>

namespace metalcore {
namespace math {

template <typename Real>
inline Real real(complex<Real> z) {
  return z.re;
}
template <typename Real>
inline Real imag(complex<Real> z) {
  return z.im;
}
template <typename Real>
inline complex<Real> conj(complex<Real> z) {
  return complex<Real>(z.re, -z.im);
}
template <typename Real>
inline Real abs(complex<Real> z) {
  return hypot(z.re, z.im);
}
template <typename Real>
inline Real angle(complex<Real> z) {
  return atan2(z.im, z.re);
}
template <typename Real>
inline bool isnan(complex<Real> z) {
  return isnan(z.re) || isnan(z.im);
}
template <typename Real>
inline bool isinf(complex<Real> z) {
  return isinf(z.re) || isinf(z.im);
}
template <typename Real>
inline bool isfinite(complex<Real> z) {
  return isfinite(z.re) && isfinite(z.im);
}
template <typename Real>
inline complex<Real> round(complex<Real> z) {
  return complex<Real>(round(z.re), round(z.im));
}

template <typename Real>
inline complex<Real> sign(complex<Real> z) {
  if (isnan(z)) return complex<Real>(not_a_number<Real>(), not_a_number<Real>());
  if (isinf(z.re) != isinf(z.im))
    return isinf(z.re) ? complex<Real>(sign(z.re)) : complex<Real>(Real(0), sign(z.im));
  const Real size = abs(z);
  if (isinf(size)) return z * Real(0.5f) / abs(z * Real(0.5f));
  return size == Real(0) ? complex<Real>(0) : z / size;
}

/// Exchanging the parts turns each hyperbolic function that is odd into the circular one.
template <typename Real>
inline complex<Real> exchanged(complex<Real> z) {
  return complex<Real>(z.im, z.re);
}

/// Whether z is so large that 1 is nothing beside its square.
template <typename Real>
inline bool dwarfs_one(complex<Real> z) {
  const Real limit = power_of_two<Real>(Traits<Real>::digits());
  return abs(z.re) > limit || abs(z.im) > limit;
}

/// Whether e^x is near overflow or past it.
template <typename Real>
inline bool exp_is_huge(Real x) {
  return x > Real(Traits<Real>::max_exponent() * 2 / 3);
}

/// e^x · z, finite whenever the result is.
template <typename Real>
inline complex<Real> times_huge_exp(complex<Real> z, Real x) {
  const Real root = exp(x * Real(0.25f));
  return z * root * root * root * root;
}

template <typename Real>
inline complex<Real> sqrt(complex<Real> z) {
  if (isinf(z.im)) return complex<Real>(infinity<Real>(), z.im);
  if (isinf(z.re)) {
    const Real rest = isnan(z.im) ? z.im : Real(0);
    return z.re > Real(0) ? complex<Real>(z.re, copysign(rest, z.im))
                          : complex<Real>(rest, copysign(z.re, z.im));
  }
  if (z.re == Real(0) && z.im == Real(0)) return complex<Real>(Real(0), z.im);
  const int shift = dwarfs_one(z) ? -1 : Traits<Real>::digits() / 2 + 1;
  const complex<Real> scaled = z * power_of_two<Real>(2 * shift);
  const Real large = sqrt((abs(scaled.re) + abs(scaled)) * Real(0.5f)) * power_of_two<Real>(-shift);
  const Real small = abs(z.im) / (large + large);
  return z.re < Real(0) ? complex<Real>(small, copysign(large, z.im))
                        : complex<Real>(large, copysign(small, z.im));
}

template <typename Real>
inline complex<Real> exp(complex<Real> z) {
  // With no branch, a CPU takes it in vectors. Four factors of a huge result keep its parts finite.
  const bool huge = exp_is_huge(z.re) & (z.im != Real(0));
  const Real size = exp(huge ? z.re * Real(0.25f) : z.re);
  Real re = cos(z.im) * size, im = sin(z.im) * size;
  if (huge) re = re * size * size * size, im = im * size * size * size;
  const bool lost = isinf(z.re) & !isfinite(z.im),
             flat = (z.im == Real(0)) | (lost & (z.re < Real(0)));
  return complex<Real>(lost ? size : re, flat ? copysign(Real(0), z.im) : im);
}

template <typename Real>
inline complex<Real> expm1(complex<Real> z) {
  if (z.im == Real(0)) return complex<Real>(expm1(z.re) + Real(0), z.im);
  if (!(abs(z.re) < Real(1))) return exp(z) - Real(1);
  return complex<Real>(expm1(z.re) * cos(z.im) - Real(2) * square(sin(z.im * Real(0.5f))),
                       exp(z.re) * sin(z.im));
}

template <typename Real>
inline Real log_of_abs(complex<Real> z) {
  const Real a = maximum(abs(z.re), abs(z.im)), b = minimum(abs(z.re), abs(z.im));
  if (a > Real(0.5f) && a < Real(2))
    return log1p(fma(b, b, (a - Real(1)) * (a + Real(1)))) * Real(0.5f);
  const int digits = Traits<Real>::digits();
  const int shift = dwarfs_one(z) ? -1 : a < power_of_two<Real>(-2 * digits) ? digits : 0;
  return log(abs(z * power_of_two<Real>(shift))) - Real(shift) * Constants<Real>::ln2();
}

template <typename Real>
inline complex<Real> log(complex<Real> z) {
  return complex<Real>(log_of_abs(z), angle(z));
}
template <typename Real>
inline complex<Real> log2(complex<Real> z) {
  return log(z) * Constants<Real>::log2e();
}
template <typename Real>
inline complex<Real> log10(complex<Real> z) {
  return log(z) * Constants<Real>::log10e();
}

template <typename Real>
inline complex<Real> log1p(complex<Real> z) {
  if (!(abs(z.re) < Real(0.5f) && abs(z.im) < Real(0.5f))) return log(z + Real(1));
  return complex<Real>(log1p(fma(z.im, z.im, z.re * (Real(2) + z.re))) * Real(0.5f),
                       angle(z + Real(1)));
}

template <typename Real>
inline complex<Real> pow(complex<Real> z, complex<Real> w) {
  const complex<Real> zero(0), one(1);
  if (w == zero) return one;
  if (z == zero)
    return w.re > Real(0) ? zero : complex<Real>(not_a_number<Real>(), not_a_number<Real>());
  if (w.im != Real(0) || !(abs(w.re) < Real(100)) || trunc(w.re) != w.re) return exp(w * log(z));
  // Small whole powers are products, and so exact where they can be.
  int count = int(abs(w.re));
  for (; (count & 1) == 0; count >>= 1) z = z * z;
  complex<Real> product = z;
  while ((count >>= 1) != 0) {
    z = z * z;
    if ((count & 1) != 0) product = product * z;
  }
  return w.re < Real(0) ? one / product : product;
}

template <typename Real>
inline complex<Real> sinh(complex<Real> z) {
  if (z.im == Real(0)) return complex<Real>(sinh(z.re), z.im);
  if (!isfinite(z.im) && (z.re == Real(0) || isinf(z.re)))
    return complex<Real>(z.re, not_a_number<Real>());
  const Real c = cos(z.im), s = sin(z.im);
  if (!exp_is_huge(abs(z.re))) return complex<Real>(sinh(z.re) * c, cosh(z.re) * s);
  return times_huge_exp(complex<Real>(copysign(Real(0.5f), z.re) * c, Real(0.5f) * s), abs(z.re));
}

template <typename Real>
inline complex<Real> cosh(complex<Real> z) {
  if (z.im == Real(0)) return complex<Real>(cosh(z.re), copysign(Real(1), z.re) * z.im);
  if (!isfinite(z.im) && z.re == Real(0)) return complex<Real>(not_a_number<Real>(), Real(0));
  if (!isfinite(z.im) && isinf(z.re)) return complex<Real>(infinity<Real>(), not_a_number<Real>());
  const Real c = cos(z.im), s = sin(z.im);
  if (!exp_is_huge(abs(z.re))) return complex<Real>(cosh(z.re) * c, sinh(z.re) * s);
  return times_huge_exp(complex<Real>(Real(0.5f) * c, copysign(Real(0.5f), z.re) * s), abs(z.re));
}

template <typename Real>
inline complex<Real> tanh(complex<Real> z) {
  if (z.im == Real(0)) return complex<Real>(tanh(z.re), z.im);
  if (!isfinite(z.im)) {
    if (isinf(z.re)) return complex<Real>(sign(z.re), copysign(Real(0), z.im));
    return complex<Real>(z.re == Real(0) ? z.re : not_a_number<Real>(), not_a_number<Real>());
  }
  const Real t = tan(z.im), secant_squared = Real(1) + t * t;
  if (abs(z.re) > Real(Traits<Real>::digits() / 2))
    return complex<Real>(sign(z.re), Real(4) * t / secant_squared * exp(Real(-2) * abs(z.re)));
  const Real s = sinh(z.re);
  return complex<Real>(secant_squared * sqrt(Real(1) + s * s) * s, t) /
         (Real(1) + secant_squared * s * s);
}

template <typename Real>
inline complex<Real> sin(complex<Real> z) {
  return exchanged(sinh(exchanged(z)));
}
template <typename Real>
inline complex<Real> cos(complex<Real> z) {
  return cosh(complex<Real>(-z.im, z.re));
}
template <typename Real>
inline complex<Real> tan(complex<Real> z) {
  return exchanged(tanh(exchanged(z)));
}

// The inverse sine and cosine come from the roots of 1 - z and 1 + z, whose products do not cancel.

template <typename Real>
inline complex<Real> asin(complex<Real> z) {
  if (dwarfs_one(z))
    return complex<Real>(atan2(z.re, abs(z.im)),
                         copysign(log_of_abs(z) + Constants<Real>::ln2(), z.im));
  if (z.re == Real(0)) return complex<Real>(z.re, asinh(z.im));
  const complex<Real> a = sqrt(Real(1) - z), b = sqrt(Real(1) + z);
  return complex<Real>(atan2(z.re, a.re * b.re - a.im * b.im), asinh(a.re * b.im - a.im * b.re));
}

template <typename Real>
inline complex<Real> acos(complex<Real> z) {
  if (dwarfs_one(z))
    return complex<Real>(atan2(abs(z.im), z.re),
                         -copysign(log_of_abs(z) + Constants<Real>::ln2(), z.im));
  if (z.re == Real(0)) return complex<Real>(Constants<Real>::half_pi(), -asinh(z.im));
  const complex<Real> a = sqrt(Real(1) - z), b = sqrt(Real(1) + z);
  return complex<Real>(Real(2) * atan2(a.re, b.re), asinh(b.re * a.im - b.im * a.re));
}

template <typename Real>
inline complex<Real> asinh(complex<Real> z) {
  return exchanged(asin(exchanged(z)));
}

template <typename Real>
inline complex<Real> acosh(complex<Real> z) {
  const complex<Real> w = acos(z);
  return complex<Real>(abs(w.im), copysign(w.re, z.im));
}

template <typename Real>
inline complex<Real> atanh(complex<Real> z) {
  const Real x = abs(z.re), y = abs(z.im);
  Real re, im;
  if (dwarfs_one(z)) {
    const Real size = hypot(x * Real(0.5f), y * Real(0.5f));
    re = isinf(z) ? Real(0) : x / size * Real(0.25f) / size;
    im = isnan(y) || (isnan(x) && !isinf(y)) ? not_a_number<Real>() : Constants<Real>::half_pi();
  } else if (x == Real(1) && y < Real(1)) {
    re = (log(hypot(y, Real(2))) - log(y)) * Real(0.5f);
    im = y == Real(0) ? y : atan2(Real(2), -y) * Real(0.5f);
  } else {
    re = x == Real(0) ? x : log1p(Real(4) * x / (square(Real(1) - x) + y * y)) * Real(0.25f);
    im = atan2(y + y, (Real(1) - x) * (Real(1) + x) - y * y) * Real(0.5f);
  }
  return complex<Real>(copysign(re, z.re), copysign(im, z.im));
}

template <typename Real>
inline complex<Real> atan(complex<Real> z) {
  return exchanged(atanh(exchanged(z)));
}

}  // namespace math
}  // namespace metalcore
