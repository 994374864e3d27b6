// Pippenger's bucket method, after msm_sort.metal; group.h chooses the group.
//
// Threads take equal shares of the sorted entries, wherever the buckets' edges fall, so the time
// does not depend on how the scalars are spread. A share that begins inside a bucket leaves that
// part as a `piece`, and the pieces of a bucket, which are neighbours, are then added as a tree.
// check: ZK_CURVE=Bn254 ZK_GROUP=1 ZK_COORDINATE_BYTES=32
// check: ZK_CURVE=Bn254 ZK_GROUP=2
// check: ZK_CURVE=Bls12381 ZK_GROUP=1

// With hardware carries and 32-byte coordinates, a whole addition is small enough to gain by
// inlining its products.
#if METALCORE_LIMB_BITS == 32 && ZK_COORDINATE_BYTES == 32 && !defined(METALCORE_PORTABLE_LIMBS)
#define ZK_PRODUCT ZK_INLINE
#endif

#include <metalcore/zk/group.h>
using namespace metal;
using namespace metalcore::zk;

/// Where a share's piece belongs: `before` pieces of `bucket` precede it, and `rest` remain, itself
/// included. With no piece, `rest` is 0.
struct alignas(16) Link {
  uint bucket, before, rest;
};

/// The bucket that holds an entry.
ZK_INLINE uint bucket_of(uint entry, device const uint* ends, uint low, uint high) {
  while (low < high) {
    const uint middle = (low + high) / 2;
    if (ends[middle] > entry) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

struct AccumulateJob {
  uint first_thread, threads, bucket_count, least_share;
};

// ends, buckets: [bucket_count], the latter zeroed. pieces, links: [threads].
[[max_total_threads_per_threadgroup(128)]]
kernel void msm_accumulate(constant AccumulateJob& job, device const GroupAffine* points,
                           device const uint* entries, device const uint* ends,
                           device GroupPoint* buckets, device GroupPoint* pieces,
                           device Link* links, uint position [[thread_position_in_grid]]) {
  const uint t = job.first_thread + position, last = job.bucket_count - 1, total = ends[last];
  const uint share = max((total + job.threads - 1) / job.threads, job.least_share);
  const uint begin = t * share, end = min(begin + share, total);
  Link link = {0, 0, 0};
  if (begin >= total) {
    links[t] = link;
    return;
  }
  uint bucket = bucket_of(begin, ends, 0, last), stop = ends[bucket];
  const uint start = bucket == 0 ? 0 : ends[bucket - 1];
  if (start < begin) link = {bucket, t - start / share - 1, (stop - 1) / share - t + 1};
  links[t] = link;

  device GroupPoint* target = start < begin ? pieces + t : buckets + bucket;
  GroupPoint sum = {};
  for (uint i = begin; i < end; ++i) {
    const uint entry = entries[i];
    GroupAffine p = points[entry / 2];
    if (i == stop) {
      *target = sum;
      sum.zz = Coordinate::zero();
      sum.zzz = Coordinate::zero();
      if (ends[++bucket] == i) bucket = bucket_of(i, ends, bucket, last);
      stop = ends[bucket];
      target = buckets + bucket;
    }
    if (entry & 1) p.y = -p.y;
    add_affine(sum, p);
  }
  *target = sum;
}

enum CombineOperation : uint {
  kFoldPieces,    // Adds `run` pieces that lie `step` apart into the first. A thread per share.
  kMergePieces,   // Adds each bucket's first piece to it. A thread per share.
  kWeighBuckets,  // From `run` buckets B[i] to the pair (sum of (i + 1) B[i], run * sum of B[i]).
  kWeighPairs,    // From `run` pairs (T, S) to (sum of T[i] + i S[i], run * sum of S[i]).
  kJoinWindows,   // From `run` pairs to the sum of T[i] << (step * i). One thread.
};

struct CombineJob {
  uint first_thread, operation, run, step;
};

[[max_total_threads_per_threadgroup(128)]]
kernel void msm_combine(constant CombineJob& job, device const Link* links,
                        device GroupPoint* source, device GroupPoint* target,
                        uint position [[thread_position_in_grid]]) {
  const uint t = job.first_thread + position, run = job.run, step = job.step;
  GroupPoint sum = {}, term;
  if (job.operation == kFoldPieces) {
    const Link link = links[t];
    if (link.rest <= step || link.before % (run * step) != 0) return;
    for (uint i = 0; i < min(run * step, link.rest); i += step) {
      term = source[t + i];
      add_point(sum, term);
    }
    source[t] = sum;
  } else if (job.operation == kMergePieces) {
    const Link link = links[t];
    if (link.rest == 0 || link.before != 0) return;
    sum = target[link.bucket];
    term = source[t];
    add_point(sum, term);
    target[link.bucket] = sum;
  } else if (job.operation == kJoinWindows) {
    for (uint i = run; i-- > 0;) {
      double_point(sum, step);
      term = source[2 * i];
      add_point(sum, term);
    }
    target[0] = sum;
  } else {
    GroupPoint running = {};
    for (uint i = (t + 1) * run; i-- > t * run;) {
      if (job.operation == kWeighPairs) {
        add_point(sum, running);
        term = source[2 * i];
        add_point(sum, term);
        term = source[2 * i + 1];
        add_point(running, term);
      } else {
        term = source[i];
        add_point(running, term);
        add_point(sum, running);
      }
    }
    double_point(running, ctz(run));
    target[2 * t] = sum;
    target[2 * t + 1] = running;
  }
}
