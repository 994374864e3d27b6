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

// Fq2's own functions, inlined, keep a sum in G2 in registers.
#if !defined(ZK_QUADRATIC) && ZK_COORDINATE_BYTES == 64
#define ZK_QUADRATIC ZK_INLINE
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
  uint first_thread, shares, bucket_count, least_share;
  uint lanes;  // The shares of one thread, in msm_accumulate_affine.
};

/// A share's progress. Its sum so far belongs to `bucket`, which ends at `stop`: as a piece while
/// `inside`, and else as the bucket's value.
struct Share {
  uint begin, end, bucket, stop;
  bool inside;
};

/// Finds share t, which may be empty, and writes its link.
ZK_INLINE Share open_share(constant AccumulateJob& job, uint t, device const uint* ends,
                           device Link* links) {
  const uint last = job.bucket_count - 1, total = ends[last];
  const uint size = max((total + job.shares - 1) / job.shares, job.least_share);
  Share share = {t * size, min(t * size + size, total), 0, 0, false};
  Link link = {0, 0, 0};
  if (share.begin < total) {
    share.bucket = bucket_of(share.begin, ends, 0, last);
    share.stop = ends[share.bucket];
    const uint start = share.bucket == 0 ? 0 : ends[share.bucket - 1];
    share.inside = start < share.begin;
    if (share.inside) link = {share.bucket, t - start / size - 1, (share.stop - 1) / size - t + 1};
  }
  links[t] = link;
  return share;
}

/// Moves on to the next bucket that is not empty.
ZK_INLINE void next_bucket(thread Share& share, device const uint* ends, uint bucket_count) {
  if (ends[++share.bucket] == share.stop) {
    share.bucket = bucket_of(share.stop, ends, share.bucket, bucket_count - 1);
  }
  share.stop = ends[share.bucket];
  share.inside = false;
}

// ends, buckets: [bucket_count], the latter zeroed. pieces, links: [shares]. A thread per share.
[[max_total_threads_per_threadgroup(128)]]
kernel void msm_accumulate(constant AccumulateJob& job, device const GroupAffine* points,
                           device const uint* entries, device const uint* ends,
                           device GroupPoint* buckets, device GroupPoint* pieces,
                           device Link* links, uint position [[thread_position_in_grid]]) {
  const uint t = job.first_thread + position;
  Share share = open_share(job, t, ends, links);
  if (share.begin >= share.end) return;
  device GroupPoint* target = share.inside ? pieces + t : buckets + share.bucket;
  GroupPoint sum = {};
  for (uint i = share.begin; i < share.end; ++i) {
    const uint entry = entries[i];
    GroupAffine p = points[entry / 2];
    if (i == share.stop) {
      *target = sum;
      sum.zz = Coordinate::zero();
      sum.zzz = Coordinate::zero();
      next_bucket(share, ends, job.bucket_count);
      target = buckets + share.bucket;
    }
    if (entry & 1) p.y = -p.y;
    add_affine(sum, p);
  }
  *target = sum;
}

/// A share in msm_accumulate_affine. While `waiting`, it is to add a point with the abscissa
/// term.x, along a slope of term.y / (`run` times the runs of the lanes before).
struct Lane {
  GroupAffine sum, term;
  Coordinate run;
  Share share;
  bool waiting;
};

// The same with affine sums, at six products an entry instead of ten. A thread takes a step in each
// of its many shares in turn, so that one inversion serves them all. lanes: [shares], scratch.
kernel void msm_accumulate_affine(constant AccumulateJob& job, device const GroupAffine* points,
                                  device const uint* entries, device const uint* ends,
                                  device GroupPoint* buckets, device GroupPoint* pieces,
                                  device Link* links, device Lane* lanes,
                                  uint position [[thread_position_in_grid]]) {
  const uint first = (job.first_thread + position) * job.lanes;
  uint last = first;
  for (uint t = first; t < first + job.lanes; ++t) {
    const Share share = open_share(job, t, ends, links);
    const GroupAffine infinity = {};
    lanes[t].share = share;
    lanes[t].sum = infinity;
    if (share.begin < share.end) last = t + 1;
  }
  const uint steps = last == first ? 0 : lanes[first].share.end - lanes[first].share.begin;
  for (uint step = 0; step < steps; ++step) {
    // Only the last share of all can be shorter.
    const uint active =
        last - uint(lanes[last - 1].share.begin + step >= lanes[last - 1].share.end);
    // A loop of its own, so that the misses in the cache overlap.
    for (uint t = first; t < active; ++t) {
      lanes[t].term = points[entries[lanes[t].share.begin + step] / 2];
    }
    Coordinate product = Coordinate::one();
    for (uint t = first; t < active; ++t) {
      device Lane& lane = lanes[t];
      const uint i = lane.share.begin + step;
      GroupAffine sum = lane.sum, p = lane.term;
      if (entries[i] & 1) p.y = -p.y;
      lane.waiting = false;
      if (i == lane.share.stop) {
        Share share = lane.share;
        *(share.inside ? pieces + t : buckets + share.bucket) = lifted(sum);
        next_bucket(share, ends, job.bucket_count);
        lane.share = share;
        lane.sum = p;
        continue;
      }
      if (is_infinity(p)) continue;
      if (is_infinity(sum)) {
        lane.sum = p;
        continue;
      }
      Coordinate run = p.x - sum.x, rise = p.y - sum.y;
      if (is_zero(run)) {
        if (!is_zero(rise)) {
          const GroupAffine infinity = {};
          lane.sum = infinity;
          continue;
        }
        const Coordinate xx = square(p.x);
        run = p.y + p.y;
        rise = xx + xx + xx;
      }
      lane.waiting = true;
      lane.run = run;
      lane.term.y = rise * product;
      product = product * run;
    }
    product = inverse(product);
    for (uint t = active; t-- > first;) {
      device Lane& lane = lanes[t];
      if (!lane.waiting) continue;
      const GroupAffine sum = lane.sum, term = lane.term;
      const Coordinate run = lane.run, slope = term.y * product;
      product = product * run;
      const Coordinate x = square(slope) - sum.x - term.x;
      lane.sum.x = x;
      lane.sum.y = slope * (sum.x - x) - sum.y;
    }
  }
  for (uint t = first; t < last; ++t) {
    const GroupAffine sum = lanes[t].sum;
    *(lanes[t].share.inside ? pieces + t : buckets + lanes[t].share.bucket) = lifted(sum);
  }
}

enum CombineOperation : uint {
  kFoldPieces,    // Adds `run` pieces that lie `step` apart into the first. A thread per share.
  kMergePieces,   // Adds each bucket's first piece to it. A thread per share.
  kWeighBuckets,  // From `run` buckets B[i] to the pair (sum of (i + 1) B[i], run * sum of B[i]).
  kWeighPairs,    // From `run` pairs (T, S) to (sum of T[i] + i S[i], run * sum of S[i]).
  kJoinWindows,   // From `run` pairs to the sum of T[i] << (step * i). A thread per sum.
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
      term = source[2 * (t * run + i)];
      add_point(sum, term);
    }
    target[t] = sum;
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
