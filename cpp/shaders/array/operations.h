// The elementwise operations that <metalcore/math.h> does not have, with NumPy's results.
// float16 and bfloat16 values are held in floats, and rounded after each operation.
#pragma once
#include <metal_stdlib>

namespace metalcore {
namespace array {
namespace ops {

#define METALCORE_UNARY(Result, name, value) \
  template <typename T>                      \
  inline Result name(T a) {                  \
    return Result(value);                    \
  }
#define METALCORE_BINARY(Result, name, value) \
  template <typename T>                       \
  inline Result name(T a, T b) {              \
    return Result(value);                     \
  }

template <typename T>
inline T where(bool condition, T a, T b) {
  return condition ? a : b;
}

#ifdef METALCORE_BLEND
// A host's compiler turns `?:` into branches, which it often cannot turn into vector code again.
#define METALCORE_WHERE(T, Bits, to_bits, from_bits)                    \
  inline T where(bool condition, T a, T b) {                            \
    const Bits mask = Bits(0) - Bits(condition);                        \
    return from_bits(Bits((to_bits(a) & mask) | (to_bits(b) & ~mask))); \
  }
METALCORE_WHERE(float, uint, as_type<uint>, as_type<float>)
METALCORE_WHERE(int, uint, uint, int)
METALCORE_WHERE(long, ulong, ulong, long)
METALCORE_WHERE(uchar, uchar, uchar, uchar)
#if defined(METALCORE_NATIVE_DOUBLE) && !defined(METALCORE_EMULATE_FLOAT64)
METALCORE_WHERE(double, ulong, as_type<ulong>, as_type<double>)
#endif
inline bool where(bool condition, bool a, bool b) { return (condition & a) | (!condition & b); }
#undef METALCORE_WHERE
#endif

METALCORE_UNARY(T, positive, a)
METALCORE_UNARY(bool, never, false)
METALCORE_UNARY(bool, always, true)
METALCORE_UNARY(bool, logical_not, !a)
METALCORE_UNARY(T, invert, ~a)
METALCORE_BINARY(T, divide, a / b)
METALCORE_BINARY(T, bitwise_and, (a & b))
METALCORE_BINARY(T, bitwise_or, a | b)
METALCORE_BINARY(T, bitwise_xor, a ^ b)
METALCORE_BINARY(T, maximum, where(bool((a > b) | (a != a)), a, b))
METALCORE_BINARY(T, minimum, where(bool((a < b) | (a != a)), a, b))
METALCORE_BINARY(T, fmax, where(bool((a > b) | (b != b)), a, b))
METALCORE_BINARY(T, fmin, where(bool((a < b) | (b != b)), a, b))

// Signed integers wrap, which the language promises only of unsigned ones.
#define METALCORE_ARITHMETIC(name, op)                                          \
  METALCORE_BINARY(T, name, a op b)                                             \
  inline ushort name(ushort a, ushort b) { return ushort(uint(a) op uint(b)); } \
  inline int name(int a, int b) { return int(uint(a) op uint(b)); }             \
  inline long name(long a, long b) { return long(ulong(a) op ulong(b)); }
METALCORE_ARITHMETIC(add, +)
METALCORE_ARITHMETIC(subtract, -)
METALCORE_ARITHMETIC(multiply, *)

METALCORE_UNARY(T, negative, -a)
inline int negative(int a) { return int(0u - uint(a)); }
inline long negative(long a) { return long(0ul - ulong(a)); }
METALCORE_UNARY(T, square, multiply(a, a))
METALCORE_UNARY(T, reciprocal, T(1) / a)

#define METALCORE_COMPARISON(name, op)                                         \
  METALCORE_BINARY(bool, name, a op b)                                         \
  inline bool name(long a, ulong b) { return a < 0 ? 0 op 1 : ulong(a) op b; } \
  inline bool name(ulong a, long b) { return b < 0 ? 1 op 0 : a op ulong(b); }
METALCORE_COMPARISON(equal, ==)
METALCORE_COMPARISON(not_equal, !=)
METALCORE_COMPARISON(less, <)
METALCORE_COMPARISON(less_equal, <=)
METALCORE_COMPARISON(greater, >)
METALCORE_COMPARISON(greater_equal, >=)

template <typename Complex>
inline Complex conjugate(Complex a) {
  return Complex(a.re, -a.im);
}

namespace integer {

template <typename T>
inline bool is_minus_one(T a) {
  return a < T(0) && a == T(-1);
}

METALCORE_UNARY(T, abs, a < T(0) ? negative(a) : a)
METALCORE_UNARY(T, sign, int(a > T(0)) - int(a < T(0)))
METALCORE_UNARY(T, reciprocal, a == T(1) || is_minus_one(a) ? a : T(0))
METALCORE_BINARY(T, fmod, b == T(0) || is_minus_one(b) ? T(0) : T(a % b))
METALCORE_BINARY(T, left_shift, ulong(b) < 8 * sizeof(T) ? ulong(a) << ulong(b) : 0ul)
METALCORE_BINARY(T, right_shift, ulong(b) < 8 * sizeof(T) ? T(a >> b) : T(a < T(0) ? -1 : 0))

#if defined(METALCORE_BLEND) && defined(METALCORE_NATIVE_DOUBLE)
// A host has vectors of double quotients, and none of integer ones. These are exact.
inline int floor_divide(int a, int b) {
  const double whole = metal::floor(double(a) / where(b == 0, 1, b));
  return where(b == 0, 0, int(as_type<long>(whole + double(0x1.8p52f))));
}
inline int remainder(int a, int b) {
  return where(b == 0, 0, subtract(a, multiply(floor_divide(a, b), b)));
}
#endif

template <typename T>
inline T remainder(T a, T b) {
  const T rest = integer::fmod(a, b);
  return rest != T(0) && (rest < T(0)) != (b < T(0)) ? T(rest + b) : rest;
}

template <typename T>
inline T floor_divide(T a, T b) {
  if (b == T(0)) return T(0);
  if (is_minus_one(b)) return negative(a);
  return T(a / b - T(a % b != 0 && (a < T(0)) != (b < T(0))));
}

/// A negative power is rounded toward zero.
template <typename T>
inline T pow(T a, T b) {
  if (b < T(0)) return is_minus_one(a) && (b & 1) == 0 ? T(1) : integer::reciprocal(a);
  T result = 1;
  for (; b != T(0); b = T(b >> 1), a = square(a)) {
    if (b & 1) result = multiply(result, a);
  }
  return result;
}

template <typename T>
inline T gcd(T a, T b) {
  while (b != T(0)) {
    const T rest = integer::fmod(a, b);
    a = b;
    b = rest;
  }
  return integer::abs(a);
}

}  // namespace integer

#undef METALCORE_UNARY
#undef METALCORE_BINARY
#undef METALCORE_ARITHMETIC
#undef METALCORE_COMPARISON

// bfloat16 is kept as its bits, since not every GPU has the type.
inline float from_bfloat16(ushort bits) { return as_type<float>(uint(bits) << 16); }
inline ushort to_bfloat16(float value) {
  const uint bits = as_type<uint>(value);
  const bool nan = (bits & 0x7fffffff) > 0x7f800000;
  return ushort((nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
inline float from_float16(half value) { return float(value); }
inline half to_float16(float value) { return half(value); }

/// The float from which a second rounding, to float16, gives the nearest to `value`.
template <typename Wide>
inline float round_to_odd(Wide value) {
  const float near = float(value);
  const bool below = Wide(near)<value, above = Wide(near)> value;
  if (!below && !above) return near;
  const bool beyond = value < Wide(0) ? below : above;
  return as_type<float>((as_type<uint>(near) - uint(beyond)) | 1u);
}

/// The bits of the 16-bit float that follows `from`, whose bits are `bits`, toward `to`.
inline ushort step_bits(ushort bits, float from, float to) {
  if (from != from || to != to) return 0x7fff;
  if (from == to) return from == 0 ? ushort(as_type<uint>(to) >> 16) : bits;
  if (from == 0) return to < 0 ? 0x8001 : 1;
  return ushort((from < to) == (from > 0) ? bits + 1 : bits - 1);
}
inline float next_float16(float from, float to) {
  return float(as_type<half>(step_bits(as_type<ushort>(half(from)), from, to)));
}
inline float next_bfloat16(float from, float to) {
  return from_bfloat16(step_bits(to_bfloat16(from), from, to));
}

}  // namespace ops
}  // namespace array
}  // namespace metalcore
