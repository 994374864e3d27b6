// Working arithmetic for the elementary functions: 64 significant bits, truncated, with no special
// values and no overflow. A formula evaluated in it and rounded once loses little more than that
// rounding's half ulp.
#pragma once

#include <metalcore/float64/arithmetic.h>

namespace metalcore {
namespace ieee {

inline Wide wide(int value) { return normalised(ulong(value < 0 ? -value : value), 0, value < 0); }
inline Wide with_sign(Wide x, bool negative) { return Wide{x.digits, x.exponent, negative}; }
inline Wide absolute(Wide x) { return with_sign(x, false); }
inline Wide operator-(Wide x) { return with_sign(x, !x.negative); }

/// x · 2^power.
inline Wide scaled(Wide x, int power) { return Wide{x.digits, x.exponent + power, x.negative}; }

/// Whether |x| < 2^power.
inline bool below(Wide x, int power) { return x.exponent + 64 <= power; }

inline bool smaller(Wide a, Wide b) {
  return a.exponent < b.exponent || (a.exponent == b.exponent && a.digits < b.digits);
}

/// |x| · 2^64, for |x| < 1.
inline ulong fixed(Wide x) { return shifted_right(x.digits, -64 - x.exponent); }

/// For |x| < 2^30.
inline int nearest_integer(Wide x) {
  const int size = int((shifted_right(x.digits, -1 - x.exponent) + 1) >> 1);
  return x.negative ? -size : size;
}

METALCORE_OUTLINED Wide operator+(Wide a, Wide b) {
  const bool swap = smaller(a, b);
  const Wide x = swap ? b : a, y = swap ? a : b;
  const ulong aligned = shifted_right(y.digits, x.exponent - y.exponent);
  if (x.negative != y.negative) return normalised(x.digits - aligned, x.exponent, x.negative);
  const ulong sum = x.digits + aligned;
  return sum < aligned ? Wide{kSign | sum >> 1, x.exponent + 1, x.negative}
                       : Wide{sum, x.exponent, x.negative};
}

inline Wide operator-(Wide a, Wide b) { return a + -b; }

inline Wide operator*(Wide a, Wide b) {
  return normalised(metal::mulhi(a.digits, b.digits), a.exponent + b.exponent + 64,
                    a.negative != b.negative);
}

/// For b other than zero.
METALCORE_OUTLINED Wide operator/(Wide a, Wide b) {
  const ulong quotient = metal::mulhi(a.digits, reciprocal_digits(b.digits));
  return normalised(quotient, a.exponent - b.exponent - 62, a.negative != b.negative);
}

METALCORE_OUTLINED Wide root(Wide x) {
  if (x.digits == 0) return x;
  const int odd = x.exponent & 1;
  return normalised(root_digits(x.digits >> odd), (x.exponent + odd) / 2 - 30, false);
}

/// a · b · 2^64 modulo 2^64, from the exact product: sums of these cancel without error.
METALCORE_OUTLINED ulong fraction_of_product(Wide a, Wide b) {
  const int excess = -64 - a.exponent - b.exponent;
  const ulong size = shifted_right_sticky(full_product(a.digits, b.digits), excess).low;
  return a.negative != b.negative ? 0 - size : size;
}

/// The sum of terms[i · Step] · x^i for i below Count, where x is `size` / 2^64 or, if the series
/// is Alternating, its negative. Terms decrease. From the one numbered Narrow on they are below
/// 2^(32 + Shift), and count for so little that one word holds their sum.
template <int Step, int Count, int Narrow, int Shift, bool Alternating, typename Terms>
inline ulong series(Terms terms, ulong size) {
  uint tail = 0;
#pragma unroll
  for (int i = Count - 1; i >= Narrow; --i) {
    const uint carried = metal::mulhi(tail, high_word(size));
    tail = uint(terms[i * Step] >> Shift) + (Alternating ? 0 - carried : carried);
  }
  ulong sum = ulong(tail) << Shift;
#pragma unroll
  for (int i = Narrow - 1; i >= 0; --i) {
    const ulong carried = near_mulhi(sum, size);
    sum = terms[i * Step] + (Alternating ? 0 - carried : carried);
  }
  return sum;
}

/// For a sum of `series`, whose terms are fractions of 2^63.
inline Wide from_sum(ulong sum) { return normalised(sum, -63, false); }

}  // namespace ieee
}  // namespace metalcore
