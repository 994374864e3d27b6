// Arithmetic on arrays of the field ZK_FIELD. a, b, out: [count]. One thread per `run` neighbours.
// check: ZK_FIELD=Bn254::Fr
// check: ZK_FIELD=Bls12381::Fq
// check: ZK_FIELD=Goldilocks
#include <metalcore/zk/curves.h>
#include <metalcore/zk/goldilocks.h>
using namespace metal;
using namespace metalcore::zk;

#ifndef ZK_FIELD
#define ZK_FIELD Bn254::Fr
#endif
typedef ZK_FIELD Element;
typedef Limbs<384 / ZK_LIMB_BITS> Exponent;

enum FieldOperation : uint {
  kAdd,        // a + b
  kSubtract,   // a - b
  kMultiply,   // a b
  kAffine,     // a x + y
  kEncode,     // From plain integers. `fault` falls to the first index that is not below p.
  kDecode,     // To plain integers.
  kPower,      // a ^ exponent
  kInvert,     // 1 / a, and 0 for 0
  kPowers,     // y x ^ index
  kGeometric,  // a y x ^ index
  kImport,     // a x, for an `a` that may not be below p. `fault` is as for kEncode.
};

struct FieldJob {
  uint first_thread, operation, count, run;
};

// Montgomery's trick: one inversion and three products an element.
ZK_INLINE void invert_run(device const Element* a, device Element* out, uint begin, uint end) {
  Element product = Element::one();
  for (uint i = begin; i < end; ++i) {
    const Element value = a[i];
    out[i] = product;
    if (!is_zero(value)) product = product * value;
  }
  product = inverse(product);
  for (uint i = end; i-- > begin;) {
    const Element value = a[i], before = out[i];
    if (is_zero(value)) {
      out[i] = value;
    } else {
      out[i] = product * before;
      product = product * value;
    }
  }
}

kernel void field_map(constant FieldJob& job, device const Element* a, device const Element* b,
                      device Element* out, device atomic_uint* fault, constant Element& given_x,
                      constant Element& given_y, constant Exponent& given_exponent,
                      uint position [[thread_position_in_grid]]) {
  const uint begin = (job.first_thread + position) * job.run;
  const uint end = min(begin + job.run, job.count);
  const uint operation = job.operation;
  if (operation == kInvert) return invert_run(a, out, begin, end);

  const Element x = given_x;
  Element y = given_y;
  if (operation == kPowers || operation == kGeometric) {
    const Exponent index = {{begin}};
    const Element ratio = x;
    y = y * power(ratio, index);
  }
  for (uint i = begin; i < end; ++i) {
    Element value = y;
    if (operation != kPowers) value = a[i];
    if (operation <= kMultiply) {
      const Element other = b[i];
      value = operation == kAdd        ? value + other
              : operation == kSubtract ? value - other
                                       : value * other;
    } else if (operation == kAffine) {
      value = value * x + y;
    } else if (operation == kEncode || operation == kImport) {
      if (!is_canonical(value)) atomic_fetch_min_explicit(fault, i, memory_order_relaxed);
      value = operation == kEncode ? from_canonical(value) : x * value;
    } else if (operation == kDecode) {
      value = to_canonical(value);
    } else if (operation == kPower) {
      const Exponent exponent = given_exponent;
      const Element base = value;
      value = power(base, exponent);
    } else {
      if (operation == kGeometric) value = value * y;
      y = y * x;
    }
    out[i] = value;
  }
}
