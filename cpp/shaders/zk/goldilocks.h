// The field of p = 2^64 - 2^32 + 1, with the operations of field.h. An element is its own value,
// fully reduced: 2^64 = 2^32 - 1 and 2^96 = -1 make reduction cheaper than Montgomery's.
#pragma once

#include <metalcore/zk/limbs.h>

namespace metalcore {
namespace zk {

struct Goldilocks {
  ulong value;

  static ZK_INLINE ulong modulus() { return 0xffffffff00000001ul; }
  static ZK_INLINE Goldilocks zero() { return {0}; }
  static ZK_INLINE Goldilocks one() { return {1}; }
};

ZK_INLINE bool is_zero(Goldilocks a) { return a.value == 0; }
ZK_INLINE bool operator==(Goldilocks a, Goldilocks b) { return a.value == b.value; }

ZK_INLINE Goldilocks operator-(Goldilocks a, Goldilocks b) {
  return {a.value - b.value - ulong(0u - uint(a.value < b.value))};
}

ZK_INLINE Goldilocks operator+(Goldilocks a, Goldilocks b) {
  const Goldilocks complement = {Goldilocks::modulus() - b.value};
  return a - complement;
}

ZK_INLINE Goldilocks operator-(Goldilocks a) { return Goldilocks::zero() - a; }

ZK_INLINE Goldilocks operator*(Goldilocks a, Goldilocks b) {
  const ulong low = a.value * b.value, high = metal::mulhi(a.value, b.value);
  const Goldilocks bottom = {metal::min(low, low - Goldilocks::modulus())};
  const Goldilocks middle = {(high << 32) - uint(high)}, top = {high >> 32};
  return bottom + middle - top;
}

ZK_INLINE Goldilocks square(Goldilocks a) { return a * a; }

ZK_INLINE Goldilocks inverse(Goldilocks a) {
  const Limbs<64 / ZK_LIMB_BITS> exponent = {{ZK_LIMBS(0xfffffffeffffffff)}};
  return power(a, exponent);
}

ZK_INLINE bool is_canonical(Goldilocks integer) { return integer.value < Goldilocks::modulus(); }
ZK_INLINE Goldilocks from_canonical(Goldilocks integer) { return integer; }
ZK_INLINE Goldilocks to_canonical(Goldilocks a) { return a; }

}  // namespace zk
}  // namespace metalcore
