// metalcore::complex<float> and complex<f64>: the real part, then the imaginary part, aligned to
// their joint size. Arithmetic and the (lexicographic) order are NumPy's.
#pragma once

#include <metalcore/float64.h>

namespace metalcore {

template <typename Real>
struct alignas(2 * sizeof(Real)) complex {
  using value_type = Real;
  Real re, im;

  complex() thread = default;
  complex() threadgroup = default;
  complex(Real real, Real imaginary) thread : re(real), im(imaginary) {}
  template <typename Other>
  explicit complex(Other real) thread : re(Real(real)), im(Real(0)) {}
  template <typename Other>
  explicit complex(complex<Other> other) thread : re(Real(other.re)), im(Real(other.im)) {}
};

template <typename Real>
inline complex<Real> operator+(complex<Real> a) {
  return a;
}
template <typename Real>
inline complex<Real> operator-(complex<Real> a) {
  return complex<Real>(-a.re, -a.im);
}

template <typename Real>
inline complex<Real> operator+(complex<Real> a, complex<Real> b) {
  return complex<Real>(a.re + b.re, a.im + b.im);
}
template <typename Real>
inline complex<Real> operator-(complex<Real> a, complex<Real> b) {
  return complex<Real>(a.re - b.re, a.im - b.im);
}
template <typename Real>
inline complex<Real> operator*(complex<Real> a, complex<Real> b) {
  return complex<Real>(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

/// Smith's method, which does not overflow by squaring the divisor.
template <typename Real>
inline complex<Real> operator/(complex<Real> a, complex<Real> b) {
  const Real zero = Real(0);
  if (b.re == zero && b.im == zero) return complex<Real>(a.re / zero, a.im / zero);
  if ((b.re < zero ? -b.re : +b.re) >= (b.im < zero ? -b.im : +b.im)) {
    const Real ratio = b.im / b.re, scale = Real(1) / (b.re + b.im * ratio);
    return complex<Real>((a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale);
  }
  const Real ratio = b.re / b.im, scale = Real(1) / (b.im + b.re * ratio);
  return complex<Real>((a.re * ratio + a.im) * scale, (a.im * ratio - a.re) * scale);
}

#define METALCORE_REAL typename complex<Real>::value_type
template <typename Real>
inline complex<Real> operator+(complex<Real> a, METALCORE_REAL b) {
  return complex<Real>(a.re + b, a.im);
}
template <typename Real>
inline complex<Real> operator+(METALCORE_REAL a, complex<Real> b) {
  return b + a;
}
template <typename Real>
inline complex<Real> operator-(complex<Real> a, METALCORE_REAL b) {
  return complex<Real>(a.re - b, a.im);
}
template <typename Real>
inline complex<Real> operator-(METALCORE_REAL a, complex<Real> b) {
  return complex<Real>(a - b.re, -b.im);
}
template <typename Real>
inline complex<Real> operator*(complex<Real> a, METALCORE_REAL b) {
  return complex<Real>(a.re * b, a.im * b);
}
template <typename Real>
inline complex<Real> operator*(METALCORE_REAL a, complex<Real> b) {
  return b * a;
}
template <typename Real>
inline complex<Real> operator/(complex<Real> a, METALCORE_REAL b) {
  return complex<Real>(a.re / b, a.im / b);
}
template <typename Real>
inline complex<Real> operator/(METALCORE_REAL a, complex<Real> b) {
  return complex<Real>(a) / b;
}
#undef METALCORE_REAL

template <typename Real>
inline bool operator==(complex<Real> a, complex<Real> b) {
  return a.re == b.re && a.im == b.im;
}
template <typename Real>
inline bool operator!=(complex<Real> a, complex<Real> b) {
  return !(a == b);
}
template <typename Real>
inline bool operator<(complex<Real> a, complex<Real> b) {
  return (a.re < b.re && a.im == a.im && b.im == b.im) || (a.re == b.re && a.im < b.im);
}
template <typename Real>
inline bool operator<=(complex<Real> a, complex<Real> b) {
  return a < b || a == b;
}
template <typename Real>
inline bool operator>(complex<Real> a, complex<Real> b) {
  return b < a;
}
template <typename Real>
inline bool operator>=(complex<Real> a, complex<Real> b) {
  return b <= a;
}

#define METALCORE_ASSIGNMENT(space, assign, op)                                  \
  template <typename Real, typename Other>                                       \
  inline space complex<Real>& operator assign(space complex<Real>& a, Other b) { \
    const complex<Real> before = a;                                              \
    return a = before op b;                                                      \
  }
#define METALCORE_ASSIGN_IN(space)   \
  METALCORE_ASSIGNMENT(space, +=, +) \
  METALCORE_ASSIGNMENT(space, -=, -) \
  METALCORE_ASSIGNMENT(space, *=, *) \
  METALCORE_ASSIGNMENT(space, /=, /)
METALCORE_ASSIGN_IN(thread)
METALCORE_ASSIGN_IN(threadgroup)
METALCORE_ASSIGN_IN(device)
#undef METALCORE_ASSIGN_IN
#undef METALCORE_ASSIGNMENT

}  // namespace metalcore
