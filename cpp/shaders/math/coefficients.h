// Constants and fitted polynomials of metalcore::math.
// Written by tools/shader_constants.py.
// clang-format off
#pragma once

#include <metalcore/float64.h>

namespace metalcore {
namespace math {

template <typename T>
struct Constants {};

template <>
struct Constants<float> {
  static float ln2() { return 6.93147182e-01f; }
  static float log2e() { return 1.44269502e+00f; }
  static float log10e() { return 4.34294492e-01f; }
  static float half_pi() { return 1.57079637e+00f; }
};

template <>
struct Constants<f64> {
  static f64 ln2() { return f64_from_bits(0x3fe62e42fefa39eful); }
  static f64 log2e() { return f64_from_bits(0x3ff71547652b82feul); }
  static f64 log10e() { return f64_from_bits(0x3fdbcb7b1526e50eul); }
  static f64 half_pi() { return f64_from_bits(0x3ff921fb54442d18ul); }
};

namespace fitted {

/// (e^x - 1 - x) / x^2 on [-1, 1].
inline float expm1_tail(float x) {
  float sum = 2.80628024e-06f;
  sum = sum * x + 2.53585131e-05f;
  sum = sum * x + 1.98381022e-04f;
  sum = sum * x + 1.38853968e-03f;
  sum = sum * x + 8.33333936e-03f;
  sum = sum * x + 4.16667350e-02f;
  sum = sum * x + 1.66666672e-01f;
  sum = sum * x + 5.00000000e-01f;
  return sum;
}
inline f64 expm1_tail(f64 x) {
  f64 sum = f64_from_bits(0x3d6b41232cf9950ful);
  sum = sum * x + f64_from_bits(0x3da99848a67700e4ul);
  sum = sum * x + f64_from_bits(0x3de611cb330c1fe8ul);
  sum = sum * x + f64_from_bits(0x3e21ee5640e638a2ul);
  sum = sum * x + f64_from_bits(0x3e5ae6460fae3728ul);
  sum = sum * x + f64_from_bits(0x3e927e5069de9344ul);
  sum = sum * x + f64_from_bits(0x3ec71de3a4e14f40ul);
  sum = sum * x + f64_from_bits(0x3efa01a01907b7eeul);
  sum = sum * x + f64_from_bits(0x3f2a01a01a01ee70ul);
  sum = sum * x + f64_from_bits(0x3f56c16c16c212c0ul);
  sum = sum * x + f64_from_bits(0x3f811111111110fdul);
  sum = sum * x + f64_from_bits(0x3fa5555555555502ul);
  sum = sum * x + f64_from_bits(0x3fc5555555555555ul);
  sum = sum * x + f64_from_bits(0x3fe0000000000000ul);
  return sum;
}

/// erf(t) / t - 1, where x = t^2, for t in [0, 1].
inline float erf_tail(float x) {
  float sum = 7.87587487e-05f;
  sum = sum * x + -8.01686430e-04f;
  sum = sum * x + 5.18908724e-03f;
  sum = sum * x + -2.68542115e-02f;
  sum = sum * x + 1.12835944e-01f;
  sum = sum * x + -3.76126260e-01f;
  sum = sum * x + 1.28379166e-01f;
  return sum;
}
inline f64 erf_tail(f64 x) {
  f64 sum = f64_from_bits(0x3dd05ffd737fb32eul);
  sum = sum * x + f64_from_bits(0xbe1389d4f2641625ul);
  sum = sum * x + f64_from_bits(0x3e4f7b4bf3b13964ul);
  sum = sum * x + f64_from_bits(0xbe85f1ecb6f0764cul);
  sum = sum * x + f64_from_bits(0x3ebb9df224ca4b97ul);
  sum = sum * x + f64_from_bits(0xbeef4d1e3183f7aeul);
  sum = sum * x + f64_from_bits(0x3f1f9a321d5b8e1eul);
  sum = sum * x + f64_from_bits(0xbf4c02db3dac435ful);
  sum = sum * x + f64_from_bits(0x3f7565bcd0dbaa38ul);
  sum = sum * x + f64_from_bits(0xbf9b82ce31284e00ul);
  sum = sum * x + f64_from_bits(0x3fbce2f21a042b30ul);
  sum = sum * x + f64_from_bits(0xbfd812746b0379e6ul);
  sum = sum * x + f64_from_bits(0x3fc06eba8214db69ul);
  return sum;
}

/// erfc(t) e^(t^2), where x = (t - 2) / (t + 2), for t in [1, 6].
inline float scaled_erfc(float x) {
  float sum = -8.46860872e-04f;
  sum = sum * x + -8.46764073e-04f;
  sum = sum * x + 6.97354227e-03f;
  sum = sum * x + 3.73360678e-03f;
  sum = sum * x + -7.89771527e-02f;
  sum = sum * x + 2.41658166e-01f;
  sum = sum * x + -4.27185863e-01f;
  sum = sum * x + 2.55395681e-01f;
  return sum;
}
inline f64 scaled_erfc(f64 x) {
  f64 sum = f64_from_bits(0xbeb30be46f379823ul);
  sum = sum * x + f64_from_bits(0x3eb559a2f0faada6ul);
  sum = sum * x + f64_from_bits(0x3ed0d39558a33004ul);
  sum = sum * x + f64_from_bits(0x3eb5e89dbd23021dul);
  sum = sum * x + f64_from_bits(0xbeed5b4578dde1bbul);
  sum = sum * x + f64_from_bits(0xbefce6ac975b91e0ul);
  sum = sum * x + f64_from_bits(0x3efcdd4519ae1742ul);
  sum = sum * x + f64_from_bits(0x3f26da887a2804f7ul);
  sum = sum * x + f64_from_bits(0x3f06d5ee91b54222ul);
  sum = sum * x + f64_from_bits(0xbf5016b5b63ce721ul);
  sum = sum * x + f64_from_bits(0xbf4bc25a48873fcful);
  sum = sum * x + f64_from_bits(0x3f7ca95ed50b7c81ul);
  sum = sum * x + f64_from_bits(0x3f6e9471597be87aul);
  sum = sum * x + f64_from_bits(0xbfb437f0b68c0489ul);
  sum = sum * x + f64_from_bits(0x3fceeea7dc8a78a1ul);
  sum = sum * x + f64_from_bits(0xbfdb57034efd3f74ul);
  sum = sum * x + f64_from_bits(0x3fd058671b52c776ul);
  return sum;
}

}  // namespace fitted
}  // namespace math
}  // namespace metalcore
