// Exponentials, logarithms, powers and hyperbolic functions of binary64 bit patterns, from Taylor
// series in fixed point. Special cases are those of C99.
#pragma once

#include <metalcore/float64/constants.h>
#include <metalcore/float64/wide.h>

namespace metalcore {
namespace ieee {

inline Wide ln2() { return Wide{kLn2[0], -64, false}; }
inline Wide ln2_tail() { return normalised(kLn2[1], -128, false); }
inline Wide log2e() { return Wide{kLog2E, -63, false}; }

/// 2^63 times the sum of r^i / (i + First)!, where r is ±`size` / 2^64 and at most ln(2) / 2.
template <int First>
inline ulong exponential_series(ulong size, bool negative) {
  const ulong square = near_mulhi(size, size);
  const ulong even = series<2, 8, 4, 16, false>(kInverseFactorials + First, square);
  const ulong odd = series<2, 7, 4, 13, false>(kInverseFactorials + First + 1, square);
  return negative ? even - near_mulhi(odd, size) : even + near_mulhi(odd, size);
}

/// e^r - 1, for |r| up to ln(2) / 2.
inline Wide small_expm1(Wide r) {
  return r * from_sum(exponential_series<1>(fixed(r), r.negative));
}

/// 2^63 · e^x / 2^n, given x · 2^64 modulo 2^64 and the n below 2^12 that is nearest to x / ln(2).
inline ulong reduced_exponential(ulong fraction, int n) {
  const ulong r = fraction - ulong(long(n)) * kLn2[0] - (long(n) * int(kLn2[1] >> 33) >> 31);
  return exponential_series<0>(long(r) < 0 ? 0 - r : r, long(r) < 0);
}

/// e^x, given x roughly and its fraction (x · 2^64 modulo 2^64) precisely.
METALCORE_OUTLINED Wide exponential(Wide rough, ulong fraction) {
  if (!below(rough, 11)) return scaled(wide(1), rough.negative ? -4096 : 4096);
  const int n = nearest_integer(rough * log2e());
  return scaled(from_sum(reduced_exponential(fraction, n)), n);
}

inline Wide exponential(Wide x) {
  return exponential(x, below(x, 11) ? fraction_of_product(x, wide(1)) : 0);
}

METALCORE_OUTLINED Wide exponential_less_one(Wide x) {
  return below(x, -2) ? small_expm1(x) : exponential(x) - wide(1);
}

/// atanh(s) - s, for |s| up to 0.172.
inline Wide atanh_tail(Wide s) {
  const Wide square = s * s;
  return s * square * from_sum(series<1, 13, 6, 28, false>(kInverseOdds + 1, fixed(square)));
}

/// The power of two nearest to x, by ratio.
inline int nearest_power(Wide x) { return x.exponent + (x.digits > kSqrt2 ? 64 : 63); }

METALCORE_OUTLINED Wide log_of_one_plus(Wide x) {
  int power = 0;
  if (!below(x, -2)) {
    const Wide sum = x + wide(1);
    power = nearest_power(sum);
    x = scaled(sum, -power) - wide(1);
  }
  const Wide s = x / (x + wide(2));
  return wide(power) * ln2() + scaled(s + atanh_tail(s), 1);
}

/// The natural logarithm of a, times `factor`.
METALCORE_OUTLINED ulong logarithm(ulong a, Wide factor) {
  if (magnitude(a) == 0) return kSign | kInfinity;
  if (a >= kInfinity) return a == kInfinity ? a : kNan;
  if (a == kOne) return 0;
  const Wide x = unpack(a);
  const int power = nearest_power(x);
  return pack((wide(power) * ln2() + log_of_one_plus(scaled(x, -power) - wide(1))) * factor);
}

inline ulong log(ulong a) { return logarithm(a, wide(1)); }
inline ulong log2(ulong a) { return logarithm(a, log2e()); }
inline ulong log10(ulong a) { return logarithm(a, Wide{kLog10E, -65, false}); }

METALCORE_OUTLINED ulong log1p(ulong a) {
  if (magnitude(a) == 0 || a == kInfinity) return a;
  if (is_nan(a) || a >= (kSign | kOne)) return a == (kSign | kOne) ? kSign | kInfinity : kNan;
  return pack(log_of_one_plus(unpack(a)));
}

METALCORE_OUTLINED ulong exp(ulong a) {
  const int power = field_of(a) - Binary64::bias();
  if (power >= 9) return is_nan(a) ? kNan : pack(exponential(unpack(a)));
  if (power < -60) return kOne;
  const ulong digits = normal_digits(a);
  const ulong size = power >= -12 ? digits << (power + 12) : digits >> (-12 - power);
  const bool negative = (a & kSign) != 0;
  const float rough = as_type<float>((uint(a >> 29) - (896u << 23)) & 0x7fffffff);
  const int n = int(rough * 0x1.715476p0f + 0.5f) * (negative ? -1 : 1);
  const ulong sum = reduced_exponential(negative ? 0 - size : size, n);
  const int below_one = int(high_word(sum) >> 31) ^ 1;
  const ulong kept = ((sum << below_one >> 10) + 1) >> 1;
  return kept + from_words(uint(n + Binary64::bias() - 1 - below_one) << 20, 0);
}

METALCORE_OUTLINED ulong exp2(ulong a) {
  if (is_nan(a)) return kNan;
  const Wide x = unpack(a);
  if (!below(x, 11)) return x.negative ? 0 : kInfinity;
  const int n = nearest_integer(x);
  const Wide r = (x - wide(n)) * ln2();
  return pack(scaled(from_sum(exponential_series<0>(fixed(r), r.negative)), n));
}

METALCORE_OUTLINED ulong expm1(ulong a) {
  return is_nan(a) ? kNan : pack(exponential_less_one(unpack(a)));
}

/// x^y for positive x. An error in y · log(x) counts 2^10 times over, so its terms stay apart.
inline Wide positive_power(Wide x, Wide y) {
  const int power = nearest_power(x);
  const Wide near_one = scaled(x, -power), sum = near_one + wide(1);
  const Wide s = (near_one - wide(1)) / sum;
  // near_one - 1 - s · sum is so small that the low word of the product holds all of it.
  const ulong excess = s.digits * (sum.digits >> 9);
  const bool short_of = (excess & kSign) != 0;
  const Wide residue = normalised(short_of ? 0 - excess : excess, s.exponent + sum.exponent + 9,
                                  s.negative == short_of);
  const Wide tail = residue / (sum * (wide(1) - s * s)) + atanh_tail(s);
  const Wide twice = scaled(y, 1);
  const Wide twos = normalised((y.digits >> 11) * ulong(metal::abs(power)), y.exponent + 11,
                               y.negative != (power < 0));
  const Wide rough = twos * ln2() + twice * (s + tail);
  if (!below(rough, 11)) return exponential(rough, 0);
  return exponential(rough, fraction_of_product(twos, ln2()) +
                                fraction_of_product(twos, ln2_tail()) +
                                fraction_of_product(twice, s) + fraction_of_product(twice, tail));
}

METALCORE_OUTLINED ulong pow(ulong a, ulong b) {
  if (a == kOne || magnitude(b) == 0) return kOne;
  if (is_nan(a) || is_nan(b)) return kNan;
  const Wide x = unpack(a), y = unpack(b);
  const bool whole = trunc(b) == b;
  const bool odd = whole && y.exponent < 0 && (shifted_right(y.digits, -y.exponent) & 1) != 0;
  const ulong sign = odd ? a & kSign : 0;
  if (magnitude(a) == 0 || !is_finite(a))
    return is_finite(a) == y.negative ? sign | kInfinity : sign;
  if (x.negative && !whole) return kNan;
  return sign | (magnitude(a) == kOne ? kOne : pack(positive_power(absolute(x), y)));
}

METALCORE_OUTLINED ulong sinh(ulong a) {
  if (is_nan(a)) return kNan;
  const Wide t = exponential_less_one(unpack(magnitude(a)));
  return (a & kSign) | pack(scaled(t + t / (t + wide(1)), -1));
}

METALCORE_OUTLINED ulong cosh(ulong a) {
  if (is_nan(a)) return kNan;
  const Wide e = exponential(unpack(magnitude(a)));
  return pack(scaled(e + wide(1) / e, -1));
}

METALCORE_OUTLINED ulong tanh(ulong a) {
  if (is_nan(a)) return kNan;
  const Wide t = exponential_less_one(scaled(unpack(magnitude(a)), 1));
  return (a & kSign) | pack(t / (t + wide(2)));
}

METALCORE_OUTLINED ulong asinh(ulong a) {
  if (!is_finite(a)) return a;
  const Wide x = unpack(magnitude(a)), square = x * x;
  return (a & kSign) |
         pack(absolute(log_of_one_plus(x + square / (wide(1) + root(wide(1) + square)))));
}

METALCORE_OUTLINED ulong acosh(ulong a) {
  if (a < kOne || a >= kInfinity) return a == kInfinity ? a : kNan;
  const Wide t = unpack(a) - wide(1);
  return pack(absolute(log_of_one_plus(t + root(t * (t + wide(2))))));
}

METALCORE_OUTLINED ulong atanh(ulong a) {
  if (magnitude(a) >= kOne) return magnitude(a) == kOne ? a | kInfinity : kNan;
  const Wide x = unpack(magnitude(a));
  return (a & kSign) | pack(absolute(scaled(log_of_one_plus(scaled(x, 1) / (wide(1) - x)), -1)));
}

}  // namespace ieee
}  // namespace metalcore
