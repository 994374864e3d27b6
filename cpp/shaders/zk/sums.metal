// Sums of neighbouring terms in the field ZK_FIELD. One thread for each element of out.
// check: ZK_FIELD=Bn254::Fr
// check: ZK_FIELD=Goldilocks
#include <metalcore/zk/curves.h>
#include <metalcore/zk/goldilocks.h>
using namespace metal;
using namespace metalcore::zk;

#ifndef ZK_FIELD
#define ZK_FIELD Bn254::Fr
#endif
typedef ZK_FIELD Element;

struct RunJob {
  uint first_thread, width, run;
};

// terms: [rows, width]. out: [rows, width / run, rounded up].
kernel void sum_runs(constant RunJob& job, device const Element* terms, device Element* out,
                     uint position [[thread_position_in_grid]]) {
  const uint t = job.first_thread + position, runs = (job.width + job.run - 1) / job.run;
  const uint row = t / runs * job.width, begin = t % runs * job.run;
  Element sum = Element::zero();
  for (uint i = begin; i < min(begin + job.run, job.width); ++i) {
    const Element term = terms[row + i];
    sum = sum + term;
  }
  out[t] = sum;
}

struct SegmentJob {
  uint first_thread, weighted;
};

// out[t] is the sum of terms[i], times x[columns[i]] if `weighted`, for i from edges[t] to below
// edges[t + 1].
kernel void sum_segments(constant SegmentJob& job, device const uint* edges,
                         device const Element* terms, device const uint* columns,
                         device const Element* x, device Element* out,
                         uint position [[thread_position_in_grid]]) {
  const uint t = job.first_thread + position, end = edges[t + 1];
  Element sum = Element::zero();
  for (uint i = edges[t]; i < end; ++i) {
    Element term = terms[i];
    if (job.weighted) {
      const Element factor = x[columns[i]];
      term = term * factor;
    }
    sum = sum + term;
  }
  out[t] = sum;
}
