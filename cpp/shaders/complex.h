// metalcore::complex<float> and complex<f64>: the real part, then the imaginary part, aligned to
// their joint size. Arithmetic and the (lexicographic) order are NumPy's.
#pragma once

#include <metalcore/float64.h>

namespace metalcore {

template <typename T>
struct alignas(2 * sizeof(T)) complex {
  using value_type = T;
  T re, im;

  complex() thread = default;
  complex() threadgroup = default;
  complex(T real, T imaginary) thread : re(real), im(imaginary) {}
  template <typename U>
  explicit complex(U real) thread : re(T(real)), im(T(0)) {}
  template <typename U>
  explicit complex(complex<U> other) thread : re(T(other.re)), im(T(other.im)) {}
};

template <typename T>
inline complex<T> operator+(complex<T> a) {
  return a;
}
template <typename T>
inline complex<T> operator-(complex<T> a) {
  return complex<T>(-a.re, -a.im);
}

template <typename T>
inline complex<T> operator+(complex<T> a, complex<T> b) {
  return complex<T>(a.re + b.re, a.im + b.im);
}
template <typename T>
inline complex<T> operator-(complex<T> a, complex<T> b) {
  return complex<T>(a.re - b.re, a.im - b.im);
}
template <typename T>
inline complex<T> operator*(complex<T> a, complex<T> b) {
  return complex<T>(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

/// Smith's method, which does not overflow by squaring the divisor.
template <typename T>
inline complex<T> operator/(complex<T> a, complex<T> b) {
  const T zero = T(0);
  if (b.re == zero && b.im == zero) return complex<T>(a.re / zero, a.im / zero);
  if ((b.re < zero ? -b.re : b.re) >= (b.im < zero ? -b.im : b.im)) {
    const T ratio = b.im / b.re, scale = T(1) / (b.re + b.im * ratio);
    return complex<T>((a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale);
  }
  const T ratio = b.re / b.im, scale = T(1) / (b.im + b.re * ratio);
  return complex<T>((a.re * ratio + a.im) * scale, (a.im * ratio - a.re) * scale);
}

#define METALCORE_REAL typename complex<T>::value_type
template <typename T>
inline complex<T> operator+(complex<T> a, METALCORE_REAL b) {
  return complex<T>(a.re + b, a.im);
}
template <typename T>
inline complex<T> operator+(METALCORE_REAL a, complex<T> b) {
  return b + a;
}
template <typename T>
inline complex<T> operator-(complex<T> a, METALCORE_REAL b) {
  return complex<T>(a.re - b, a.im);
}
template <typename T>
inline complex<T> operator-(METALCORE_REAL a, complex<T> b) {
  return complex<T>(a - b.re, -b.im);
}
template <typename T>
inline complex<T> operator*(complex<T> a, METALCORE_REAL b) {
  return complex<T>(a.re * b, a.im * b);
}
template <typename T>
inline complex<T> operator*(METALCORE_REAL a, complex<T> b) {
  return b * a;
}
template <typename T>
inline complex<T> operator/(complex<T> a, METALCORE_REAL b) {
  return complex<T>(a.re / b, a.im / b);
}
template <typename T>
inline complex<T> operator/(METALCORE_REAL a, complex<T> b) {
  return complex<T>(a) / b;
}
#undef METALCORE_REAL

template <typename T>
inline bool operator==(complex<T> a, complex<T> b) {
  return a.re == b.re && a.im == b.im;
}
template <typename T>
inline bool operator!=(complex<T> a, complex<T> b) {
  return !(a == b);
}
template <typename T>
inline bool operator<(complex<T> a, complex<T> b) {
  return (a.re < b.re && a.im == a.im && b.im == b.im) || (a.re == b.re && a.im < b.im);
}
template <typename T>
inline bool operator<=(complex<T> a, complex<T> b) {
  return a < b || a == b;
}
template <typename T>
inline bool operator>(complex<T> a, complex<T> b) {
  return b < a;
}
template <typename T>
inline bool operator>=(complex<T> a, complex<T> b) {
  return b <= a;
}

#define METALCORE_ASSIGNMENT(space, assign, op)                        \
  template <typename T, typename U>                                    \
  inline space complex<T>& operator assign(space complex<T>& a, U b) { \
    const complex<T> before = a;                                       \
    return a = before op b;                                            \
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
