// Up to three levels of a number-theoretic transform over ZK_FIELD, in Stockham's order, so that
// no pass reverses bits. x, y: [rows, size]. twiddles[h + i] is the (2 h)-th root of unity to the
// i, for each power of two h below size. One thread per 2 ^ levels elements.
// check: ZK_FIELD=Bn254::Fr
// check: ZK_FIELD=Bls12381::Fr
// check: ZK_FIELD=Goldilocks
#include <metalcore/zk/curves.h>
#include <metalcore/zk/goldilocks.h>
using namespace metal;
using namespace metalcore::zk;

#ifndef ZK_FIELD
#define ZK_FIELD Bn254::Fr
#endif
typedef ZK_FIELD Element;

struct NttJob {
  uint first_thread, size, levels;
  uint done;      // The length of the transforms that earlier passes have finished.
  uint reversed;  // Reads x[-i] for x[i], which turns the transform into its inverse times size.
};

kernel void ntt_pass(constant NttJob& job, device const Element* x, device const Element* twiddles,
                     device Element* y, uint position [[thread_position_in_grid]]) {
  const uint radix = 1u << job.levels, stride = job.size >> job.levels;
  const uint number = job.first_thread + position, j = number & (stride - 1);
  x += (number - j) * radix;
  y += (number - j) * radix;
  const uint done = job.done, within = j & (done - 1);

  Element v[8];
#pragma unroll
  for (uint t = 0; t < 8; ++t) {
    if (t >= radix) break;
    const uint mirrored = (t & 1) << 2 | (t & 2) | t >> 2;
    const uint i = j + (mirrored >> (3 - job.levels)) * stride;
    v[t] = x[job.reversed ? (job.size - i) & (job.size - 1) : i];
  }
#pragma unroll
  for (uint butterfly = 0; butterfly < 12; ++butterfly) {
    const uint span = 1u << (butterfly / 4), k = butterfly % 4;
    const uint low = k / span * 2 * span + k % span, high = low + span;
    if (high >= radix) continue;
    const uint exponent = within + k % span * done;
    Element product = v[high];
    if (exponent != 0) {
      const Element twiddle = twiddles[span * done + exponent];
      product = product * twiddle;
    }
    v[high] = v[low] - product;
    v[low] = v[low] + product;
  }
#pragma unroll
  for (uint t = 0; t < 8; ++t) {
    if (t < radix) y[(j - within) * radix + within + t * done] = v[t];
  }
}
