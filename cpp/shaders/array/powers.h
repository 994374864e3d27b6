// Powers whose exponent is compiled in.
#pragma once
#include <metalcore/math.h>

namespace metalcore {
namespace array {

inline float inverse_root(float a) { return metal::precise::rsqrt(a); }
template <typename T>
inline T inverse_root(T a) {
  return T(1) / math::sqrt(a);
}

/// `a` to the power `Halves / 2`, with the special values of `pow`.
template <int Halves, typename T>
inline T fixed_power(T a) {
  T base = a, result = T(1);
  if (Halves % 2 != 0) {
    base = (a == T(0)) | (a == T(-INFINITY)) ? math::abs(a) : a;
    result = Halves < 0 ? inverse_root(base) : math::sqrt(base);
    if (Halves < 0) base = result * result;
  } else if (Halves < 0) {
    base = T(1) / base;
  }
  for (int i = 0; i < (Halves < 0 ? -Halves : Halves) / 2; ++i) result = result * base;
  return result;
}

}  // namespace array
}  // namespace metalcore
