// What the reductions compute. A fold turns each value and its place into a `term`, `join`s totals
// in any order, and gives the `result` of the last one.
#pragma once
#include <metalcore/array/operations.h>

namespace metalcore {
namespace array {
namespace fold {

template <typename T>
struct Range {
  static T lowest() { return T(-INFINITY); }
  static T highest() { return T(INFINITY); }
};

#define METALCORE_RANGE(T, low, high)      \
  template <>                              \
  struct Range<T> {                        \
    static T lowest() { return T(low); }   \
    static T highest() { return T(high); } \
  }
METALCORE_RANGE(bool, false, true);
METALCORE_RANGE(char, -0x80, 0x7f);
METALCORE_RANGE(uchar, 0, 0xff);
METALCORE_RANGE(short, -0x8000, 0x7fff);
METALCORE_RANGE(ushort, 0, 0xffff);
METALCORE_RANGE(int, 0x80000000u, 0x7fffffff);
METALCORE_RANGE(uint, 0, 0xffffffffu);
METALCORE_RANGE(long, 0x8000000000000000ul, 0x7fffffffffffffffl);
METALCORE_RANGE(ulong, 0, 0xfffffffffffffffful);
#undef METALCORE_RANGE

#define METALCORE_FOLD(Name, start, combine)               \
  template <typename T>                                    \
  struct Name {                                            \
    using Total = T;                                       \
    static T identity() { return start; }                  \
    static T term(T value, long) { return value; }         \
    static T join(T a, T b) { return ops::combine(a, b); } \
    static T result(T total) { return total; }             \
  }
METALCORE_FOLD(sum, T(0), add);
METALCORE_FOLD(prod, T(1), multiply);
METALCORE_FOLD(max, Range<T>::lowest(), maximum);
METALCORE_FOLD(min, Range<T>::highest(), minimum);
METALCORE_FOLD(fmax, T(NAN), fmax);
METALCORE_FOLD(fmin, T(NAN), fmin);
#undef METALCORE_FOLD

/// At most 16 bytes.
template <typename T>
struct Placed {
  T value;
  long place;
};

/// The first place of the extreme value, or of a NaN.
template <typename T, bool Largest>
struct Extreme {
  using Total = Placed<T>;

  static Total identity() {
    return {Largest ? Range<T>::lowest() : Range<T>::highest(), Range<long>::highest()};
  }
  static Total term(T value, long place) { return {value, place}; }
  static Total join(Total a, Total b) {
    const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
    const bool tie = a.value == b.value || (a_nan && b_nan);
    const bool beats = a_nan || (Largest ? a.value > b.value : a.value < b.value);
    return (tie ? a.place < b.place : beats) ? a : b;
  }
  static long result(Total total) { return total.place; }
};

template <typename T>
using argmax = Extreme<T, true>;
template <typename T>
using argmin = Extreme<T, false>;

}  // namespace fold
}  // namespace array
}  // namespace metalcore
