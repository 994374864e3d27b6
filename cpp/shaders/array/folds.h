// What reductions and scans compute. A fold `start`s a total at a place, `extend`s it by the values
// at later places, `join`s totals in any order, and gives the `result` of the last one.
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

#define METALCORE_FOLD(Name, none, combine)                                        \
  template <typename T>                                                            \
  struct Name {                                                                    \
    using Total = T;                                                               \
    static T identity() { return none; }                                           \
    static T start(long) { return none; }                                          \
    static T extend(T total, T value, long) { return ops::combine(total, value); } \
    static T join(T a, T b) { return ops::combine(a, b); }                         \
    static T result(T total) { return total; }                                     \
  }
METALCORE_FOLD(sum, T(0), add);
// Unlike a sum, a running sum of negative zeros is negative.
METALCORE_FOLD(cumsum, ops::negative(T(0)), add);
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

  static bool beats(T later, T best) {
    return (best == best) & ((later != later) | (Largest ? later > best : later < best));
  }
  static Total start(long place) {
    return {Largest ? Range<T>::lowest() : Range<T>::highest(), place};
  }
  static Total extend(Total total, T value, long place) {
    const bool better = beats(value, total.value);
    return {better ? value : total.value, better ? place : total.place};
  }
  static Total join(Total a, Total b) {
    return a.place < b.place ? extend(a, b.value, b.place) : extend(b, a.value, a.place);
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
