// Constants in float and f64. Written by tools/shader_constants.py.
// clang-format off
#pragma once

#include <metalcore/float64.h>

namespace metalcore {
namespace math {

template <typename Real>
struct Constants {};

template <>
struct Constants<float> {
  static float ln2() { return 6.93147182e-01f; }
  static float log2e() { return 1.44269502e+00f; }
  static float log10e() { return 4.34294492e-01f; }
  static float half_pi() { return 1.57079637e+00f; }
  /// cos(2π n / 32), for n from 1 to 7.
  static float cos_of_32nds(int n) {
    return n == 1 ? 9.80785251e-01f :
           n == 2 ? 9.23879504e-01f :
           n == 3 ? 8.31469595e-01f :
           n == 4 ? 7.07106769e-01f :
           n == 5 ? 5.55570245e-01f :
           n == 6 ? 3.82683426e-01f :
           1.95090324e-01f;
  }
};

template <>
struct Constants<f64> {
  static f64 ln2() { return f64_from_bits(0x3fe62e42fefa39eful); }
  static f64 log2e() { return f64_from_bits(0x3ff71547652b82feul); }
  static f64 log10e() { return f64_from_bits(0x3fdbcb7b1526e50eul); }
  static f64 half_pi() { return f64_from_bits(0x3ff921fb54442d18ul); }
  /// cos(2π n / 32), for n from 1 to 7.
  static f64 cos_of_32nds(int n) {
    return n == 1 ? f64_from_bits(0x3fef6297cff75cb0ul) :
           n == 2 ? f64_from_bits(0x3fed906bcf328d46ul) :
           n == 3 ? f64_from_bits(0x3fea9b66290ea1a3ul) :
           n == 4 ? f64_from_bits(0x3fe6a09e667f3bcdul) :
           n == 5 ? f64_from_bits(0x3fe1c73b39ae68c8ul) :
           n == 6 ? f64_from_bits(0x3fd87de2a6aea963ul) :
           f64_from_bits(0x3fc8f8b83c69a60bul);
  }
};

}  // namespace math
}  // namespace metalcore
