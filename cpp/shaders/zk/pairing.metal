// Pairings on the curve ZK_CURVE, and arithmetic on their values. Each operation says what a and b
// hold; a has `count` items. out: an Fq12 for each thread, which takes `run` neighbours of a.
// check: ZK_CURVE=Bn254
// check: ZK_CURVE=Bls12381
#include <metalcore/zk/curves.h>
#include <metalcore/zk/pairing.h>
using namespace metal;
using namespace metalcore::zk;

#ifndef ZK_CURVE
#define ZK_CURVE Bn254
#endif
typedef ZK_CURVE Curve;
typedef Fq12<Curve> Target;

enum PairingOperation : uint {
  kMiller,    // a: G1. b: G2. The product of the run's Miller functions; at most kLongestRun.
  kProduct,   // a: Fq12. The product of the run.
  kFinish,    // a: Fq12. The final exponentiation.
  kMultiply,  // a, b: Fq12.
  kInvert,    // a: values of pairings, as in the next two.
  kPower,     // b: a scalar each.
  kPowerAll,  // b: one scalar for all.
};

enum { kLongestRun = 4 };

struct PairingJob {
  uint first_thread, operation, count, run;
};

ZK_OUTLINE void miller_run(thread Target& f, device const Affine<Curve::Fq>* g1,
                           device const Affine<Fq2<Curve>>* g2, uint begin, uint end,
                           device const PairingConstants<Curve>* constants) {
  MillerPair<Curve> pairs[kLongestRun];
  uint count = 0;
#pragma nounroll
  for (uint i = begin; i < end; ++i) {
    thread MillerPair<Curve>& pair = pairs[count];
    pair.p = g1[i];
    pair.q = g2[i];
    pair.x = pair.q.x;
    pair.y = pair.q.y;
    pair.z = Fq2<Curve>::one();
    if (!is_infinity(pair.p) && !is_infinity(pair.q)) ++count;
  }
  miller_loop(f, pairs, count, constants);
}

[[max_total_threads_per_threadgroup(128)]]
kernel void pairing_map(constant PairingJob& job, device const PairingConstants<Curve>* constants,
                        device const uint* a, device const uint* b, device Target* out,
                        uint position [[thread_position_in_grid]]) {
  const uint index = job.first_thread + position, operation = job.operation;
  const uint begin = index * job.run, end = min(begin + job.run, job.count);
  device const Target* values = (device const Target*)a;
  Target f;
  if (operation != kMiller) f = values[begin];

  if (operation == kMiller) {
    miller_run(f, (device const Affine<Curve::Fq>*)a, (device const Affine<Fq2<Curve>>*)b, begin,
               end, constants);
  } else if (operation == kFinish) {
    Target reciprocal = f;
    invert_in_place(reciprocal);
    final_exponentiation(f, reciprocal, constants);
  } else if (operation == kInvert) {
    conjugate_in_place(f);
  } else if (operation == kPower || operation == kPowerAll) {
    cyclotomic_power(f, operation == kPowerAll ? b : b + 8 * ulong(index), 8);
  } else {
    device const Target* factors =
        operation == kMultiply ? (device const Target*)b + index : values + begin + 1;
    const uint count = operation == kMultiply ? 1 : end - begin - 1;
    for (uint i = 0; i < count; ++i) {
      const Target factor = factors[i];
      multiply_by(f, factor);
    }
  }
  out[index] = f;
}
