// Signed digits of a scalar, which is eight 32-bit words of a plain integer below 2^255.
#pragma once

#include <metalcore/zk/limbs.h>

namespace metalcore {
namespace zk {

/// Booth's recoding in base 2 ^ bits: a digit lies within 2 ^ (bits - 1) of zero, and depends on no
/// other. The windows must cover one bit more than the scalar has.
ZK_INLINE int signed_digit(device const uint* scalar, uint window, uint bits) {
  uint field = scalar[0] << 1;
  if (window != 0) {
    const uint bit = window * bits - 1, word = bit / 32;
    const ulong above = word < 7 ? scalar[word + 1] : 0u;
    field = uint((above << 32 | scalar[word]) >> (bit % 32));
  }
  field &= (2u << bits) - 1;
  return int((field + 1) >> 1) - int(field >> bits << bits);
}

}  // namespace zk
}  // namespace metalcore
