// The real functions that MSL lacks or defines otherwise than the Array API, for float and f64.
#pragma once

#include <metalcore/math/constants.h>
#include <metalcore/math/polynomials.h>
#include <metalcore/math/primitives.h>

namespace metalcore {
namespace math {

template <typename T>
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
template <typename T>
inline T power_of_two(int exponent) {
  using Bits = typename Traits<T>::Bits;
  return Traits<T>::from(Bits(exponent + Traits<T>::max_exponent() - 1)
                         << (Traits<T>::digits() - 1));
}

template <typename T>
inline T infinity() {
  return power_of_two<T>(Traits<T>::max_exponent());
}
template <typename T>
inline T not_a_number() {
  return T(NAN);
}

template <typename T>
inline bool signbit(T x) {
  return (Traits<T>::bits(x) >> (8 * sizeof(T) - 1)) != 0;
}
template <typename T>
inline T abs(T x) {
  return Traits<T>::from(Traits<T>::bits(x) << 1 >> 1);
}
template <typename T>
inline T copysign(T x, T y) {
  return Traits<T>::from(Traits<T>::bits(abs(x)) | (Traits<T>::bits(y) ^ Traits<T>::bits(abs(y))));
}

template <typename T>
inline bool isnan(T x) {
  return x != x;
}
template <typename T>
inline bool isinf(T x) {
  return abs(x) == infinity<T>();
}
template <typename T>
inline bool isfinite(T x) {
  return abs(x) < infinity<T>();
}

template <typename T>
inline T sign(T x) {
  return x > T(0) ? T(1) : x < T(0) ? T(-1) : isnan(x) ? x : T(0);
}
template <typename T>
inline T maximum(T x, T y) {
  return x > y || x != x ? x : y;
}
template <typename T>
inline T minimum(T x, T y) {
  return x < y || x != x ? x : y;
}
template <typename T>
inline T square(T x) {
  return x * x;
}
template <typename T>
inline T reciprocal(T x) {
  return T(1) / x;
}

template <typename T>
inline T nextafter(T x, T y) {
  if (isnan(x) || isnan(y)) return x + y;
  // On bits alone, since a device may compare denormals as zero.
  const auto from = Traits<T>::bits(abs(x)), to = Traits<T>::bits(abs(y));
  if (from == 0) return to == 0 ? y : copysign(Traits<T>::from(1), y);
  const bool same_side = signbit(x) == signbit(y);
  if (same_side && from == to) return y;
  return copysign(Traits<T>::from(same_side && to > from ? from + 1 : from - 1), x);
}

template <typename T>
inline T remainder(T x, T y) {
  const T rest = fmod(x, y);
  if (rest == T(0)) return copysign(T(0), y);
  return signbit(rest) != signbit(y) ? rest + y : rest;
}

template <typename T>
inline T floor_divide(T x, T y) {
  if (y == T(0) || !isfinite(x) || !isfinite(y)) return x / y;
  const T rest = fmod(x, y);
  T quotient = (x - rest) / y;
  if (rest != T(0) && signbit(rest) != signbit(y)) quotient = quotient - T(1);
  if (quotient == T(0)) return copysign(T(0), x / y);
  const T whole = floor(quotient);
  return quotient - whole > T(0.5f) ? whole + T(1) : whole;
}

template <typename T>
inline T hypot(T x, T y) {
  if (isinf(x) || isinf(y)) return infinity<T>();
  const int range = Traits<T>::max_exponent();
  const T larger = maximum(abs(x), abs(y));
  const int shift = larger > power_of_two<T>(range / 3)    ? -range * 2 / 3
                    : larger < power_of_two<T>(-range / 3) ? range * 3 / 4
                                                           : 0;
  const T scale = power_of_two<T>(shift);
  return sqrt(square(x * scale) + square(y * scale)) * power_of_two<T>(-shift);
}

#if METALCORE_SOFTWARE_FLOAT64
inline f64 expm1(f64 x) { return f64_from_bits(ieee::expm1(bits_of(x))); }
inline f64 log1p(f64 x) { return f64_from_bits(ieee::log1p(bits_of(x))); }
#endif

template <typename T>
inline T expm1(T x) {
  if (x == T(0)) return x;
  return abs(x) < T(1) ? x + x * x * fitted::expm1_tail(x) : exp(x) - T(1);
}

template <typename T>
inline T log1p(T x) {
  const T sum = T(1) + x;
  if (sum == T(1)) return x;
  return sum > T(0) && isfinite(sum) ? log(sum) + (x - (sum - T(1))) / sum : log(sum);
}

template <typename T>
inline T logaddexp(T x, T y) {
  return x == y ? x + Constants<T>::ln2() : maximum(x, y) + log1p(exp(-abs(x - y)));
}

template <typename T>
inline T erf(T x) {
  const T size = abs(x);
  if (size >= T(6)) return copysign(T(1), x);
  if (size < T(1)) return x + x * fitted::erf_tail(x * x);
  return copysign(T(1) - exp(-size * size) * fitted::scaled_erfc((size - T(2)) / (size + T(2))), x);
}

}  // namespace math
}  // namespace metalcore
