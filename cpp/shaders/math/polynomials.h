// Fitted polynomials. Written by tools/shader_constants.py.
// clang-format off
#pragma once

#include <metalcore/math/primitives.h>

namespace metalcore {
namespace math {

namespace fitted {

/// (e^x - 1 - x) / x^2 on [-1, 1].
inline float expm1_tail(float x) {
  float sum = 2.80628024e-06f;
  sum = fma(sum, x, 2.53585131e-05f);
  sum = fma(sum, x, 1.98381022e-04f);
  sum = fma(sum, x, 1.38853968e-03f);
  sum = fma(sum, x, 8.33333936e-03f);
  sum = fma(sum, x, 4.16667350e-02f);
  sum = fma(sum, x, 1.66666672e-01f);
  sum = fma(sum, x, 5.00000000e-01f);
  return sum;
}
inline f64 expm1_tail(f64 x) {
  f64 sum = f64_from_bits(0x3d6b41232cf9950ful);
  sum = fma(sum, x, f64_from_bits(0x3da99848a67700e4ul));
  sum = fma(sum, x, f64_from_bits(0x3de611cb330c1fe8ul));
  sum = fma(sum, x, f64_from_bits(0x3e21ee5640e638a2ul));
  sum = fma(sum, x, f64_from_bits(0x3e5ae6460fae3728ul));
  sum = fma(sum, x, f64_from_bits(0x3e927e5069de9344ul));
  sum = fma(sum, x, f64_from_bits(0x3ec71de3a4e14f40ul));
  sum = fma(sum, x, f64_from_bits(0x3efa01a01907b7eeul));
  sum = fma(sum, x, f64_from_bits(0x3f2a01a01a01ee70ul));
  sum = fma(sum, x, f64_from_bits(0x3f56c16c16c212c0ul));
  sum = fma(sum, x, f64_from_bits(0x3f811111111110fdul));
  sum = fma(sum, x, f64_from_bits(0x3fa5555555555502ul));
  sum = fma(sum, x, f64_from_bits(0x3fc5555555555555ul));
  sum = fma(sum, x, f64_from_bits(0x3fe0000000000000ul));
  return sum;
}

/// erf(t) / t - 1, where x = t^2, for t in [0, 1].
inline float erf_tail(float x) {
  float sum = 7.87587487e-05f;
  sum = fma(sum, x, -8.01686430e-04f);
  sum = fma(sum, x, 5.18908724e-03f);
  sum = fma(sum, x, -2.68542115e-02f);
  sum = fma(sum, x, 1.12835944e-01f);
  sum = fma(sum, x, -3.76126260e-01f);
  sum = fma(sum, x, 1.28379166e-01f);
  return sum;
}
inline f64 erf_tail(f64 x) {
  f64 sum = f64_from_bits(0x3dd05ffd737fb32eul);
  sum = fma(sum, x, f64_from_bits(0xbe1389d4f2641625ul));
  sum = fma(sum, x, f64_from_bits(0x3e4f7b4bf3b13964ul));
  sum = fma(sum, x, f64_from_bits(0xbe85f1ecb6f0764cul));
  sum = fma(sum, x, f64_from_bits(0x3ebb9df224ca4b97ul));
  sum = fma(sum, x, f64_from_bits(0xbeef4d1e3183f7aeul));
  sum = fma(sum, x, f64_from_bits(0x3f1f9a321d5b8e1eul));
  sum = fma(sum, x, f64_from_bits(0xbf4c02db3dac435ful));
  sum = fma(sum, x, f64_from_bits(0x3f7565bcd0dbaa38ul));
  sum = fma(sum, x, f64_from_bits(0xbf9b82ce31284e00ul));
  sum = fma(sum, x, f64_from_bits(0x3fbce2f21a042b30ul));
  sum = fma(sum, x, f64_from_bits(0xbfd812746b0379e6ul));
  sum = fma(sum, x, f64_from_bits(0x3fc06eba8214db69ul));
  return sum;
}

/// erfc(t) e^(t^2), where x = (t - 2) / (t + 2), for t in [1, 6].
inline float scaled_erfc(float x) {
  float sum = -8.46860872e-04f;
  sum = fma(sum, x, -8.46764073e-04f);
  sum = fma(sum, x, 6.97354227e-03f);
  sum = fma(sum, x, 3.73360678e-03f);
  sum = fma(sum, x, -7.89771527e-02f);
  sum = fma(sum, x, 2.41658166e-01f);
  sum = fma(sum, x, -4.27185863e-01f);
  sum = fma(sum, x, 2.55395681e-01f);
  return sum;
}
inline f64 scaled_erfc(f64 x) {
  f64 sum = f64_from_bits(0xbeb30be46f379823ul);
  sum = fma(sum, x, f64_from_bits(0x3eb559a2f0faada6ul));
  sum = fma(sum, x, f64_from_bits(0x3ed0d39558a33004ul));
  sum = fma(sum, x, f64_from_bits(0x3eb5e89dbd23021dul));
  sum = fma(sum, x, f64_from_bits(0xbeed5b4578dde1bbul));
  sum = fma(sum, x, f64_from_bits(0xbefce6ac975b91e0ul));
  sum = fma(sum, x, f64_from_bits(0x3efcdd4519ae1742ul));
  sum = fma(sum, x, f64_from_bits(0x3f26da887a2804f7ul));
  sum = fma(sum, x, f64_from_bits(0x3f06d5ee91b54222ul));
  sum = fma(sum, x, f64_from_bits(0xbf5016b5b63ce721ul));
  sum = fma(sum, x, f64_from_bits(0xbf4bc25a48873fcful));
  sum = fma(sum, x, f64_from_bits(0x3f7ca95ed50b7c81ul));
  sum = fma(sum, x, f64_from_bits(0x3f6e9471597be87aul));
  sum = fma(sum, x, f64_from_bits(0xbfb437f0b68c0489ul));
  sum = fma(sum, x, f64_from_bits(0x3fceeea7dc8a78a1ul));
  sum = fma(sum, x, f64_from_bits(0xbfdb57034efd3f74ul));
  sum = fma(sum, x, f64_from_bits(0x3fd058671b52c776ul));
  return sum;
}

/// log((1 + s) / (1 - s)) / s, where x = s^2, for |s| up to 0.172.
inline float log_of_ratio(float x) {
  float sum = 2.99273729e-01f;
  sum = fma(sum, x, 3.99747401e-01f);
  sum = fma(sum, x, 6.66668177e-01f);
  sum = fma(sum, x, 2.00000000e+00f);
  return sum;
}
inline f64 log_of_ratio(f64 x) {
  f64 sum = f64_from_bits(0x3fc2f5f1b288e713ul);
  sum = fma(sum, x, f64_from_bits(0x3fc399810c7069eaul));
  sum = fma(sum, x, f64_from_bits(0x3fc7466a967b0fc3ul));
  sum = fma(sum, x, f64_from_bits(0x3fcc71c4fb4795deul));
  sum = fma(sum, x, f64_from_bits(0x3fd249249456ee89ul));
  sum = fma(sum, x, f64_from_bits(0x3fd999999997a83dul));
  sum = fma(sum, x, f64_from_bits(0x3fe55555555555aful));
  sum = fma(sum, x, f64_from_bits(0x4000000000000000ul));
  return sum;
}

/// cos(t π / 4), where x = t^2, for |t| up to 1.
inline float cos_of_eighths(float x) {
  float sum = 3.52979714e-06f;
  sum = fma(sum, x, -3.25938599e-04f);
  sum = fma(sum, x, 1.58543251e-02f);
  sum = fma(sum, x, -3.08425128e-01f);
  sum = fma(sum, x, 1.00000000e+00f);
  return sum;
}
inline f64 cos_of_eighths(f64 x) {
  f64 sum = f64_from_bits(0xbd5b264ba152378aul);
  sum = fma(sum, x, f64_from_bits(0x3ddf9cc41140bb60ul));
  sum = fma(sum, x, f64_from_bits(0xbe5a6d1ec7906c20ul));
  sum = fma(sum, x, f64_from_bits(0x3ece1f5068355e15ul));
  sum = fma(sum, x, f64_from_bits(0xbf355d3c7e3c90f8ul));
  sum = fma(sum, x, f64_from_bits(0x3f903c1f081b5aacul));
  sum = fma(sum, x, f64_from_bits(0xbfd3bd3cc9be45deul));
  sum = fma(sum, x, f64_from_bits(0x3ff0000000000000ul));
  return sum;
}

/// sin(t π / 4) / t, where x = t^2, for |t| up to 1.
inline float sin_of_eighths(float x) {
  float sum = -3.59542901e-05f;
  sum = fma(sum, x, 2.49000685e-03f);
  sum = fma(sum, x, -8.07454363e-02f);
  sum = fma(sum, x, 7.85398185e-01f);
  return sum;
}
inline f64 sin_of_eighths(f64 x) {
  f64 sum = f64_from_bits(0x3d9e3f38399551bful);
  sum = fma(sum, x, f64_from_bits(0xbe1e30071afc3e59ul));
  sum = fma(sum, x, f64_from_bits(0x3e950782fda12d96ul));
  sum = fma(sum, x, f64_from_bits(0xbf032d2cce2e5b19ul));
  sum = fma(sum, x, f64_from_bits(0x3f6466bc677587f8ul));
  sum = fma(sum, x, f64_from_bits(0xbfb4abbce625be41ul));
  sum = fma(sum, x, f64_from_bits(0x3fe921fb54442d18ul));
  return sum;
}

}  // namespace fitted

}  // namespace math
}  // namespace metalcore
