// The correctly rounded operations of IEEE 754 binary64, on bit patterns. Rounding is to nearest
// even, subnormals are kept, no flags are raised, and a NaN result has no particular payload.
#pragma once

#include <metalcore/float64/format.h>

namespace metalcore {
namespace ieee {

inline bool equal(ulong a, ulong b) { return (a == b && !is_nan(a)) || magnitude(a | b) == 0; }

/// Increases with the number, and is the same for both zeros.
inline long rank(ulong bits) { return (bits & kSign) != 0 ? -long(magnitude(bits)) : long(bits); }

inline bool less(ulong a, ulong b) { return rank(a) < rank(b) && !is_nan(a) && !is_nan(b); }
inline bool less_equal(ulong a, ulong b) { return rank(a) <= rank(b) && !is_nan(a) && !is_nan(b); }

METALCORE_OUTLINED ulong add_any(ulong a, ulong b) {
  if (magnitude(a | b) == 0) return a & b;
  const bool swap = magnitude(a) < magnitude(b), opposed = ((a ^ b) & kSign) != 0;
  const ulong large = swap ? b : a, small = swap ? a : b;
  if (!is_finite(large)) return is_nan(large) || (a ^ b) == kSign ? kNan : large;
  const Wide x = unpack(large), y = unpack(small);
  const ulong aligned = shifted_right_sticky(y.digits >> 1, x.exponent - y.exponent);
  const ulong sum = (x.digits >> 1) + (opposed ? 0 - aligned : aligned);
  return sum == 0 ? a & b & kSign : pack(normalised(sum, x.exponent + 1, x.negative));
}

/// The quick path is for a sum that is far from both ends of the range, and keeps some of its first
/// 30 digits. Beside so large a number, a zero may pass for the least normal one.
METALCORE_FREQUENT ulong add(ulong a, ulong b) {
  const bool swap = magnitude(a) < magnitude(b);
  const ulong large = swap ? b : a, small = swap ? a : b;
  const uint power = high_word(large) & 0x7ff00000, lesser = high_word(small) & 0x7ff00000;
  const uint distance = metal::min((power - lesser + (2 << 20)) >> 20, 63u);
  const ulong whole = small << 11 | kSign, kept = whole >> distance;
  const ulong aligned = kept | ulong(kept << distance != whole);
  const ulong digits = normal_digits(large) << 9;
  const ulong sum = long(a ^ b) < 0 ? digits - aligned : digits + aligned;
  const uint shift = metal::clz(high_word(sum)) - 1;
  if (metal::max(power - (64 << 20), shift << 26) >= (0x7fe - 64) << 20) return add_any(a, b);
  return nearest(sum << shift, (high_word(large) & 0xfff00000) - (shift << 20));
}

METALCORE_OUTLINED ulong multiply_any(ulong a, ulong b) {
  if (!is_finite(a) || !is_finite(b)) {
    const bool invalid = is_nan(a) || is_nan(b) || magnitude(a) == 0 || magnitude(b) == 0;
    return invalid ? kNan : ((a ^ b) & kSign) | kInfinity;
  }
  if (magnitude(a) == 0 || magnitude(b) == 0) return (a ^ b) & kSign;
  const Wide x = unpack(a), y = unpack(b);
  const ulong product = metal::mulhi(x.digits, y.digits) | ulong(x.digits * y.digits != 0);
  return pack(normalised(product, x.exponent + y.exponent + 64, x.negative != y.negative));
}

METALCORE_FREQUENT ulong multiply(ulong a, ulong b) {
  const uint first = field_of(a) - 1, second = field_of(b) - 1, field = first + second - 1022;
  if (metal::max3(first, second, field) >= 0x7fc) return multiply_any(a, b);
  const uint x = (high_word(a) & 0xfffff) | 0x100000, y = (high_word(b) & 0xfffff) | 0x100000;
  const ulong low = ulong(uint(a)) * uint(b);
  const ulong middle = ulong(x) * uint(b) + (ulong(uint(a)) * y + high_word(low));
  const ulong high = ulong(x) * y + high_word(middle);
  // The product has 105 or 106 bits. Its first 63 are kept, the last of them sticky.
  const uint carry = high_word(high) >> 9 & 1, up = 22 - carry, down = 10 + carry;
  const uint sticky = metal::min(uint(middle) << up | uint(low), 1u);
  const ulong digits = high << up | (uint(middle) >> down | sticky);
  const uint sign = (high_word(a) ^ high_word(b)) & 0x80000000u;
  return nearest(digits, sign + ((field + carry) << 20));
}

/// The high half of a · b, or up to 2 less.
inline ulong near_mulhi(ulong a, ulong b) {
  return ulong(high_word(a)) * high_word(b) + metal::mulhi(high_word(a), uint(b)) +
         metal::mulhi(uint(a), high_word(b));
}

// The next two refine a float estimate by two steps of Newton's method. The estimate is lowered by
// more than any device's error in it, so that both corrections are positive.

/// 2^126 / digits, to within 4, for digits of at least 2^63.
inline ulong reciprocal_digits(ulong digits) {
  ulong r = ulong(uint(0x1.ffffep53f / float(uint(digits >> 40)))) << 32;
  // The first step has only 48 bits to get right, and stays a little low.
  r += ulong(high_word(r)) * uint(((1ul << 62) - near_mulhi(digits, r) - 4) >> 14) >> 16;
  return r + metal::mulhi(r, ((1ul << 62) - metal::mulhi(digits, r)) << 2);
}

/// 2^30 · sqrt(digits), to within 8, for digits of at least 2^62.
inline ulong root_digits(ulong digits) {
  ulong r = ulong(uint(0x1.ffffep41f * metal::rsqrt(float(uint(digits >> 40))))) << 32;
  for (int step = 0; step < 2; ++step) {
    const ulong near_one = metal::mulhi(metal::mulhi(digits, r) << 2, r);
    r += metal::mulhi(r, ((1ul << 62) - near_one) << 1);
  }
  return metal::mulhi(digits, r);
}

METALCORE_OUTLINED ulong divide(ulong a, ulong b) {
  const ulong sign = (a ^ b) & kSign;
  if (!is_finite(a) || !is_finite(b) || magnitude(a) == 0 || magnitude(b) == 0) {
    if (is_nan(a) || is_nan(b) || magnitude(a) == magnitude(b)) return kNan;
    return magnitude(a) > magnitude(b) ? sign | kInfinity : sign;
  }
  const Wide x = unpack(a), y = unpack(b);
  // 2^56 x / y or one less. The remainder is small, so its low 64 bits are all of it.
  ulong quotient = (metal::mulhi(x.digits, reciprocal_digits(y.digits)) - 16) >> 6;
  const ulong divisor = y.digits >> 11;
  ulong rest = (x.digits << 45) - quotient * divisor;
  if (rest >= divisor) {
    rest -= divisor;
    ++quotient;
  }
  return pack(
      normalised(quotient << 1 | ulong(rest != 0), x.exponent - y.exponent - 57, sign != 0));
}

METALCORE_OUTLINED ulong sqrt(ulong a) {
  if (magnitude(a) == 0 || a == kInfinity) return a;
  if (a > kInfinity) return kNan;
  const Wide x = unpack(a);
  const int odd = x.exponent & 1;
  const ulong digits = x.digits >> odd;
  ulong root = (root_digits(digits) - 32) >> 7;
  ulong rest = (digits << 46) - root * root;
  if (rest > 2 * root) {
    rest -= 2 * root + 1;
    ++root;
  }
  return pack(normalised(root << 1 | ulong(rest != 0), (x.exponent + odd) / 2 - 24, false));
}

struct Uint128 {
  ulong high, low;
};

inline Uint128 operator+(Uint128 a, Uint128 b) {
  return Uint128{a.high + b.high + ulong(a.low + b.low < a.low), a.low + b.low};
}
inline Uint128 operator-(Uint128 a) { return Uint128{~a.high + ulong(a.low == 0), 0 - a.low}; }
inline Uint128 full_product(ulong a, ulong b) { return Uint128{metal::mulhi(a, b), a * b}; }

inline Uint128 shifted_right_sticky(Uint128 a, int count) {
  if (count == 0) return a;
  if (count >= 64) return Uint128{0, shifted_right_sticky(a.high, count - 64) | ulong(a.low != 0)};
  return Uint128{a.high >> count, a.high << (64 - count) | shifted_right_sticky(a.low, count)};
}

/// Keeps the leading 64 bits, the last of them sticky.
inline Wide normalised(Uint128 a, int exponent, bool negative) {
  if (a.high == 0) return normalised(a.low, exponent, negative);
  const int excess = 64 - int(metal::clz(a.high));
  return Wide{shifted_right_sticky(a, excess).low, exponent + excess, negative};
}

METALCORE_OUTLINED ulong fma(ulong a, ulong b, ulong c) {
  if (!is_finite(a) || !is_finite(b) || magnitude(a) == 0 || magnitude(b) == 0)
    return add(multiply(a, b), c);
  if (!is_finite(c)) return c;
  const Wide x = unpack(a), y = unpack(b), z = unpack(c);
  const int product_exponent = x.exponent + y.exponent + 2, addend_exponent = z.exponent - 62;
  const int exponent = metal::max(product_exponent, addend_exponent);
  const Uint128 product =
      shifted_right_sticky(full_product(x.digits >> 1, y.digits >> 1), exponent - product_exponent);
  const Uint128 addend =
      shifted_right_sticky(Uint128{z.digits >> 2, 0}, exponent - addend_exponent);
  const bool negative = x.negative != y.negative;
  const Uint128 sum = product + (negative == z.negative ? addend : -addend);
  if ((sum.high | sum.low) == 0) return 0;
  const bool crossed = (sum.high & kSign) != 0;
  return pack(normalised(crossed ? -sum : sum, exponent, negative != crossed));
}

METALCORE_OUTLINED ulong fmod(ulong a, ulong b) {
  if (!is_finite(a) || is_nan(b) || magnitude(b) == 0) return kNan;
  if (magnitude(a) < magnitude(b)) return a;
  const Wide x = unpack(a), y = unpack(b);
  const ulong divisor = y.digits >> 11;
  ulong rest = x.digits >> 11;
  for (int left = x.exponent - y.exponent; left >= 0; left -= 11)
    rest = (rest << metal::min(left, 11)) % divisor;
  return pack(normalised(rest, y.exponent + 11, x.negative));
}

enum class Rounding { toward_zero, down, up, nearest_even };

inline ulong to_integral(ulong a, Rounding rounding) {
  const ulong sign = a & kSign, size = magnitude(a);
  const bool outward = rounding == (sign != 0 ? Rounding::down : Rounding::up);
  const bool even = rounding == Rounding::nearest_even;
  const int power = int(size >> 52) - Binary64::bias();
  if (power >= 52 || size == 0) return a;
  if (power < 0) return outward || (even && size > kOne - Binary64::unit()) ? sign | kOne : sign;
  const ulong fraction = (Binary64::unit() - 1) >> power;
  const ulong odd = (a >> (52 - power)) & 1;
  return (a + (outward ? fraction : even ? (fraction >> 1) + odd : 0)) & ~fraction;
}

inline ulong trunc(ulong a) { return to_integral(a, Rounding::toward_zero); }
inline ulong floor(ulong a) { return to_integral(a, Rounding::down); }
inline ulong ceil(ulong a) { return to_integral(a, Rounding::up); }
inline ulong rint(ulong a) { return to_integral(a, Rounding::nearest_even); }

}  // namespace ieee
}  // namespace metalcore
