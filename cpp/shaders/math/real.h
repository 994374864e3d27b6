// The real functions that MSL lacks or defines otherwise than the Array API, for float and f64.
#pragma once

#include <metalcore/math/constants.h>
#include <metalcore/math/polynomials.h>
#include <metalcore/math/primitives.h>

namespace metalcore {
namespace math {

template <typename Real>
struct Traits {};

template <>
struct Traits<float> {
  using Bits = uint;
  static constexpr int digits() { return 24; }
  static constexpr int max_exponent() { return 128; }
  static Bits bits(float x) { return as_type<uint>(x); }
  static float from(Bits pattern) { return as_type<float>(pattern); }
};

template <>
struct Traits<f64> {
  using Bits = ulong;
  static constexpr int digits() { return 53; }
  static constexpr int max_exponent() { return 1024; }
  static Bits bits(f64 x) { return bits_of(x); }
  static f64 from(Bits pattern) { return f64_from_bits(pattern); }
};

/// For the exponents of normal numbers; the next one gives infinity.
template <typename Real>
inline Real power_of_two(int exponent) {
  using Bits = typename Traits<Real>::Bits;
  return Traits<Real>::from(Bits(exponent + Traits<Real>::max_exponent() - 1)
                            << (Traits<Real>::digits() - 1));
}

template <typename Real>
inline Real infinity() {
  return power_of_two<Real>(Traits<Real>::max_exponent());
}
template <typename Real>
inline Real not_a_number() {
  return Real(NAN);
}

template <typename Real>
inline bool signbit(Real x) {
  return (Traits<Real>::bits(x) >> (8 * sizeof(Real) - 1)) != 0;
}
template <typename Real>
inline Real abs(Real x) {
  return Traits<Real>::from(Traits<Real>::bits(x) << 1 >> 1);
}
template <typename Real>
inline Real copysign(Real x, Real y) {
  return Traits<Real>::from(Traits<Real>::bits(abs(x)) |
                            (Traits<Real>::bits(y) ^ Traits<Real>::bits(abs(y))));
}

template <typename Real>
inline bool isnan(Real x) {
  return x != x;
}
template <typename Real>
inline bool isinf(Real x) {
  return abs(x) == infinity<Real>();
}
template <typename Real>
inline bool isfinite(Real x) {
  return abs(x) < infinity<Real>();
}

template <typename Real>
inline Real sign(Real x) {
  return x > Real(0) ? Real(1) : x < Real(0) ? Real(-1) : isnan(x) ? x : Real(0);
}
template <typename Real>
inline Real maximum(Real x, Real y) {
  return x > y || x != x ? x : y;
}
template <typename Real>
inline Real minimum(Real x, Real y) {
  return x < y || x != x ? x : y;
}
template <typename Real>
inline Real square(Real x) {
  return x * x;
}
template <typename Real>
inline Real reciprocal(Real x) {
  return Real(1) / x;
}

template <typename Real>
inline Real nextafter(Real x, Real y) {
  if (isnan(x) || isnan(y)) return x + y;
  // On bits alone, since a device may compare denormals as zero.
  const auto from = Traits<Real>::bits(abs(x)), to = Traits<Real>::bits(abs(y));
  if (from == 0) return to == 0 ? y : copysign(Traits<Real>::from(1), y);
  const bool same_side = signbit(x) == signbit(y);
  if (same_side && from == to) return y;
  return copysign(Traits<Real>::from(same_side && to > from ? from + 1 : from - 1), x);
}

template <typename Real>
inline Real remainder(Real x, Real y) {
  const Real rest = fmod(x, y);
  if (rest == Real(0)) return copysign(Real(0), y);
  return signbit(rest) != signbit(y) ? rest + y : rest;
}

template <typename Real>
inline Real floor_divide(Real x, Real y) {
  if (y == Real(0)) return x / y;
  const Real rest = fmod(x, y);
  Real quotient = (x - rest) / y;
  if (rest != Real(0) && signbit(rest) != signbit(y)) quotient = quotient - Real(1);
  if (quotient == Real(0)) return copysign(Real(0), x / y);
  const Real whole = floor(quotient);
  return quotient - whole > Real(0.5f) ? whole + Real(1) : whole;
}

template <typename Real>
inline Real hypot(Real x, Real y) {
  if (isinf(x) || isinf(y)) return infinity<Real>();
  const int range = Traits<Real>::max_exponent();
  const Real larger = maximum(abs(x), abs(y));
  const int shift = larger > power_of_two<Real>(range / 3)    ? -range * 2 / 3
                    : larger < power_of_two<Real>(-range / 3) ? range * 3 / 4
                                                              : 0;
  const Real scale = power_of_two<Real>(shift);
  return sqrt(square(x * scale) + square(y * scale)) * power_of_two<Real>(-shift);
}

#if METALCORE_SOFTWARE_FLOAT64
inline f64 expm1(f64 x) { return f64_from_bits(ieee::expm1(bits_of(x))); }
inline f64 log1p(f64 x) { return f64_from_bits(ieee::log1p(bits_of(x))); }
#endif

template <typename Real>
inline Real expm1(Real x) {
  if (x == Real(0)) return x;
  return abs(x) < Real(1) ? x + x * x * fitted::expm1_tail(x) : exp(x) - Real(1);
}

template <typename Real>
inline Real log1p(Real x) {
  const Real sum = Real(1) + x;
  if (sum == Real(1)) return x;
  return sum > Real(0) && isfinite(sum) ? log(sum) + (x - (sum - Real(1))) / sum : log(sum);
}

template <typename Real>
inline Real logaddexp(Real x, Real y) {
  return x == y ? x + Constants<Real>::ln2() : maximum(x, y) + log1p(exp(-abs(x - y)));
}

template <typename Real>
inline Real erf(Real x) {
  const Real size = abs(x);
  if (size >= Real(6)) return copysign(Real(1), x);
  if (size < Real(1)) return x + x * fitted::erf_tail(x * x);
  return copysign(
      Real(1) - exp(-size * size) * fitted::scaled_erfc((size - Real(2)) / (size + Real(2))), x);
}

}  // namespace math
}  // namespace metalcore
