// The circular functions of binary64 bit patterns and their inverses, from Taylor series in fixed
// point. Arguments of any size are reduced in full. Special cases are those of C99.
#pragma once

#include <metalcore/float64/constants.h>
#include <metalcore/float64/wide.h>

namespace metalcore {
namespace ieee {

inline Wide half_pi() { return Wide{kHalfPi, -63, false}; }

/// The angle quadrant · π / 2 + rest, where |rest| is at most π / 4.
struct Angle {
  Wide rest;
  int quadrant;
};

/// 64 bits of 2 / π, from the one worth 2^-first.
inline ulong two_over_pi_from(int first) {
  const int word = (first + 63) >> 6, shift = (first + 63) & 63;
  return kTwoOverPi[word] << shift | kTwoOverPi[word + 1] >> (63 - shift) >> 1;
}

/// For positive x. Earlier bits of 2 / π than the 192 taken here would only add whole turns.
METALCORE_OUTLINED Angle reduced(Wide x) {
  if (below(x, -1)) return Angle{x, 0};
  const ulong digits = x.digits >> 11;
  const int first = x.exponent + 10;
  const Uint128 turns = Uint128{digits * two_over_pi_from(first),
                                metal::mulhi(digits, two_over_pi_from(first + 128))} +
                        full_product(digits, two_over_pi_from(first + 64));
  const Uint128 fraction = Uint128{turns.high << 2 | turns.low >> 62, turns.low << 2};
  const bool negative = (fraction.high & kSign) != 0;
  return Angle{normalised(negative ? -fraction : fraction, -128, negative) * half_pi(),
               int(turns.high >> 62) + int(negative)};
}

/// The sine of the angle, that many quadrants further on.
inline Wide sine_inline(Angle angle, int further) {
  const int quadrant = angle.quadrant + further;
  const bool cosine = (quadrant & 1) != 0;
  const ulong size = fixed(angle.rest);
  const ulong sum = series<2, 10, 6, 3, true>(kInverseFactorials + !cosine, near_mulhi(size, size));
  // The sum is at least 0.7 · 2^63, so the product has at most two leading zeros.
  const Wide factor = cosine ? Wide{kSign, -63, false} : angle.rest;
  const ulong product = near_mulhi(factor.digits, sum);
  const int shift = int(metal::clz(high_word(product) | 1));
  const Wide value{product << shift, factor.exponent + 1 - shift, factor.negative};
  return (quadrant & 2) != 0 ? -value : value;
}

METALCORE_OUTLINED Wide sine(Angle angle, int further) { return sine_inline(angle, further); }

METALCORE_OUTLINED ulong sine_any(ulong size, int further) {
  return is_finite(size) ? pack(sine(reduced(unpack(size)), further)) : kNan;
}

/// The quick path takes 96 bits of a multiple of π / 2 from a number below 2^12. That is enough if
/// 2^-24 is left.
METALCORE_OUTLINED ulong sine_of_size(ulong size, int further) {
  const uint shift = uint(field_of(size) - Binary64::bias() + 43);
  if (shift - 19 >= 36) return sine_any(size, further);
  const float rough = as_type<float>(uint(size >> 29) - (896u << 23));
  const uint n = uint(rough * 0x1.45f306p-1f + 0.5f);
  const ulong tail = ulong(n) * high_word(kHalfPiTail);
  const ulong digits = normal_digits(size), low = digits << shift;
  const ulong high = from_words(uint(digits >> (64 - shift)), high_word(low)) -
                     (n * kHalfPi + high_word(tail)) - ulong(uint(low) < uint(tail));
  const ulong flip = ulong(long(high) >> 63), rest = high ^ flip;
  const uint zeros = metal::clz(high_word(rest)), last = (uint(low) - uint(tail)) ^ uint(flip);
  if (zeros > 24) return sine_any(size, further);
  const Wide angle{rest << zeros | last >> (32 - zeros), -63 - int(zeros), flip != 0};
  const Wide value = sine_inline(Angle{angle, int(n)}, further);
  const uint field = uint(value.exponent + 62 + Binary64::bias());
  return (((value.digits >> 10) + 1) >> 1) +
         from_words(uint(value.negative) << 31 | field << 20, 0);
}

inline ulong sin(ulong a) { return (a & kSign) ^ sine_of_size(magnitude(a), 0); }
inline ulong cos(ulong a) { return sine_of_size(magnitude(a), 1); }

METALCORE_OUTLINED ulong tan(ulong a) {
  if (!is_finite(a)) return kNan;
  const Angle angle = reduced(unpack(magnitude(a)));
  return (a & kSign) ^ pack(sine(angle, 0) / sine(angle, 1));
}

/// The angle of the point (x, y).
METALCORE_OUTLINED ulong angle_of(Wide y, Wide x) {
  const bool steep = smaller(x, y);
  const Wide rise = absolute(steep ? x : y), run = absolute(steep ? y : x);
  Wide angle = rise;
  if (rise.digits != 0) {
    // Turning back by atan(quarters / 4) leaves a slope of at most 1 / 8.
    const Wide slope = rise / run;
    const int quarters = nearest_integer(scaled(slope, 2));
    const Wide nearby = scaled(wide(quarters), -2);
    const Wide t = quarters == 0 ? slope : (slope - nearby) / (wide(1) + slope * nearby);
    angle = normalised(kAtanOfQuarters[quarters], -64, false) +
            t * from_sum(series<1, 11, 6, 28, true>(kInverseOdds, fixed(t * t)));
  }
  if (steep) angle = half_pi() - angle;
  if (x.negative) angle = scaled(half_pi(), 1) - angle;
  return pack(with_sign(angle, y.negative));
}

METALCORE_OUTLINED ulong atan2(ulong y, ulong x) {
  if (is_nan(y) || is_nan(x)) return kNan;
  if (is_finite(y) != is_finite(x)) {
    if (is_finite(y)) y &= kSign;
    if (is_finite(x)) x &= kSign;
  }
  return angle_of(unpack(y), unpack(x));
}

inline ulong atan(ulong a) { return atan2(a, kOne); }

/// sqrt(1 - x^2).
inline Wide other_leg(Wide x) { return root(absolute((wide(1) - x) * (wide(1) + x))); }

METALCORE_OUTLINED ulong asin(ulong a) {
  return magnitude(a) > kOne ? kNan : angle_of(unpack(a), other_leg(unpack(a)));
}

METALCORE_OUTLINED ulong acos(ulong a) {
  return magnitude(a) > kOne ? kNan : angle_of(other_leg(unpack(a)), unpack(a));
}

}  // namespace ieee
}  // namespace metalcore
