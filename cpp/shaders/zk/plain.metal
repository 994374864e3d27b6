// Arithmetic in the field ZK_FIELD for callers who launch kernels themselves. a, b, out:
// [count, limbs], plain integers with the lowest limb first, taken modulo p. At least `count`
// threads.
// check: ZK_FIELD=Bn254::Fr
#include <metalcore/zk/curves.h>
using namespace metal;
using namespace metalcore::zk;

typedef ZK_FIELD Element;
enum { kLimbs = Element::Parameters::kLimbs };

// A limb at a time, since the caller's buffers need not have an element's alignment.
ZK_INLINE Element load(device const ulong* values, uint i) {
  Element plain;
  for (int k = 0; k < kLimbs; ++k) {
    plain.value.limb[k] = ((device const Limb*)values)[ulong(i) * kLimbs + k];
  }
  return from_canonical(plain);
}

ZK_INLINE void store(device ulong* values, uint i, Element value) {
  const Element plain = to_canonical(value);
  for (int k = 0; k < kLimbs; ++k) {
    ((device Limb*)values)[ulong(i) * kLimbs + k] = plain.value.limb[k];
  }
}

#define ZK_BINARY(name, op)                                                         \
  kernel void name(device const ulong* a, device const ulong* b, device ulong* out, \
                   constant uint& count, uint i [[thread_position_in_grid]]) {      \
    if (i < count) store(out, i, load(a, i) op load(b, i));                         \
  }

ZK_BINARY(field_add, +)
ZK_BINARY(field_sub, -)
ZK_BINARY(field_mul, *)

kernel void field_inverse(device const ulong* a, device ulong* out, constant uint& count,
                          uint i [[thread_position_in_grid]]) {
  if (i < count) store(out, i, inverse(load(a, i)));
}
