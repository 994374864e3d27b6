// The IEEE 754 binary formats as integers: unpacking, rounding to nearest even, and conversions.
// No floating-point instruction is used, so a device's flushing of denormals changes nothing.
#pragma once

#include <metal_stdlib>

/// Keeps one copy of a routine in a kernel, however often it is called: compiling stays quick.
#define METALCORE_OUTLINED static __attribute__((noinline, unused))
/// The same for a sum or a product, unless a kernel says that it has few of them.
#ifdef METALCORE_INLINE_FLOAT64
#define METALCORE_FREQUENT inline __attribute__((always_inline))
#else
#define METALCORE_FREQUENT METALCORE_OUTLINED
#endif

namespace metalcore {
namespace ieee {

/// The number ±digits · 2^exponent. The top bit of `digits` is set, unless the number is zero.
struct Wide {
  ulong digits;
  int exponent;
  bool negative;
};

/// Below the exponent of any other number, so that zero needs no branch in a sum.
constant constexpr int kZeroExponent = -(1 << 20);

inline Wide normalised(ulong digits, int exponent, bool negative) {
  if (digits == 0) return Wide{0, kZeroExponent, negative};
  const int shift = int(metal::clz(digits));
  return Wide{digits << shift, exponent - shift, negative};
}

inline ulong shifted_right(ulong digits, int count) { return count < 64 ? digits >> count : 0; }

/// The lowest bit of the result also says whether any bit was lost, which is all that rounding
/// needs.
inline ulong shifted_right_sticky(ulong digits, int count) {
  const int shift = count < 63 ? count : 63;
  const ulong kept = digits >> shift;
  return kept | ulong((kept << shift) != digits);
}

template <int FractionBits, int ExponentBits>
struct Format {
  static constexpr int fraction_bits() { return FractionBits; }
  static constexpr int bias() { return (1 << (ExponentBits - 1)) - 1; }
  static constexpr ulong unit() { return 1ul << FractionBits; }
  static constexpr ulong sign() { return unit() << ExponentBits; }
  static constexpr ulong infinity() { return sign() - unit(); }
  static constexpr ulong nan() { return infinity() | unit() >> 1; }

  /// An infinity comes out as the first power of two past the finite numbers.
  static Wide unpack(ulong bits) {
    const int field = int((bits & infinity()) >> FractionBits);
    const ulong fraction = bits & (unit() - 1);
    const bool negative = (bits & sign()) != 0;
    if (field == 0) return normalised(fraction, 1 - bias() - FractionBits, negative);
    return Wide{(fraction | unit()) << (63 - FractionBits), field - bias() - 63, negative};
  }

  static ulong pack(Wide x) {
    const ulong sign_bit = x.negative ? sign() : 0;
    int field = x.exponent + 63 + bias();
    if (field > 2 * bias()) return sign_bit | infinity();
    if (field < 1) {
      x.digits = shifted_right_sticky(x.digits, 1 - field);
      field = 1;
    }
    const ulong kept = x.digits >> (63 - FractionBits), rest = x.digits << (FractionBits + 1);
    const bool up = (rest | (kept & 1)) > (1ul << 63);
    // The leading digit, and any carry from rounding, add to the exponent field.
    return sign_bit | ((ulong(field - 1) << FractionBits) + kept + ulong(up));
  }
};

using Binary16 = Format<10, 5>;
using Brain16 = Format<7, 8>;
using Binary32 = Format<23, 8>;
using Binary64 = Format<52, 11>;

template <typename To, typename From>
inline ulong convert(ulong bits) {
  const ulong size = bits & ~From::sign();
  if (size < From::infinity()) return To::pack(From::unpack(bits));
  const ulong payload = size << (63 - From::fraction_bits()) << 1 >> (64 - To::fraction_bits());
  return (size == bits ? 0 : To::sign()) |
         (payload == 0 && size == From::infinity() ? To::infinity() : To::nan() | payload);
}

constant constexpr ulong kSign = Binary64::sign();
constant constexpr ulong kInfinity = Binary64::infinity();
constant constexpr ulong kNan = Binary64::nan();
constant constexpr ulong kOne = ulong(Binary64::bias()) << 52;

inline Wide unpack(ulong bits) { return Binary64::unpack(bits); }
inline ulong pack(Wide x) { return Binary64::pack(x); }
inline ulong magnitude(ulong bits) { return bits & ~kSign; }
inline bool is_nan(ulong bits) { return magnitude(bits) > kInfinity; }
inline bool is_finite(ulong bits) { return magnitude(bits) < kInfinity; }

// A GPU's registers have 32 bits, so the quick paths work on the words that they need.

inline uint high_word(ulong bits) { return uint(bits >> 32); }
inline ulong from_words(uint high, uint low) { return ulong(high) << 32 | low; }
inline int field_of(ulong bits) { return int(high_word(bits) >> 20 & 0x7ff); }

inline ulong normal_digits(ulong bits) {
  return (bits & (Binary64::unit() - 1)) | Binary64::unit();
}

/// Without the last ten bits, rounded to nearest even, and with `top` added to the high word.
inline ulong nearest(ulong digits, uint top) {
  const ulong raised = digits + 0x200;
  uint low = uint(raised >> 10);
  if ((uint(raised) & 0x3ff) == 0) low &= ~1u;
  return from_words((high_word(raised) >> 10) + top, low);
}

inline ulong from_unsigned(ulong value) { return pack(normalised(value, 0, false)); }
inline ulong from_signed(long value) {
  return pack(normalised(value < 0 ? 0 - ulong(value) : ulong(value), 0, value < 0));
}

/// Rounds toward zero, and gives the nearest limit for a number out of range and 0 for NaN.
inline long to_signed(ulong bits) {
  const Wide x = unpack(bits);
  if (x.exponent >= 0) return is_nan(bits) ? 0 : long(x.negative ? kSign : ~kSign);
  const long size = long(shifted_right(x.digits, -x.exponent));
  return x.negative ? -size : size;
}

/// As to_signed, except that a negative number wraps.
inline ulong to_unsigned(ulong bits) {
  const Wide x = unpack(bits);
  if (x.negative || x.exponent < 0 || is_nan(bits)) return ulong(to_signed(bits));
  return x.exponent == 0 ? x.digits : ~0ul;
}

}  // namespace ieee
}  // namespace metalcore
