// Arithmetic on arrays of points; group.h chooses the group. Each operation says what a, b and out
// hold. One thread per `run` neighbours of a, which has `count` items.
// check: ZK_CURVE=Bn254 ZK_GROUP=2
// check: ZK_CURVE=Bls12381 ZK_GROUP=1
#include <metalcore/zk/group.h>
using namespace metal;
using namespace metalcore::zk;

enum PointOperation : uint {
  kCheckCurve,     // a: affine. faults[0] falls to the first index that is off the curve,
  kCheckSubgroup,  // and here faults[1] also, to the first that is outside the subgroup.
  kCheckMultiple,  // The same, where b holds each point times the eigenvalue, as points.
  kDecompress,     // a: x alone. b: a Root each. out: affine, and off the curve if there is no y.
  kNegate,         // a, out: affine.
  kAdd,            // a, b: affine. out: points.
  kMultiply,       // a: affine. b: a scalar each. out: points.
  kScale,          // The same, with one scalar for all.
  kDouble,         // a: affine. b: how many times. out: points.
  kSum,            // a: affine. out: a point for each run.
  kNormalize,      // a: points. out: affine.
  kIsFinite,       // a: affine. out: 0 or 1 for each.
};

enum Root : uint { kSmallerRoot, kLargerRoot, kNoRoot };

struct PointJob {
  uint first_thread, operation, count, run;
};

// The subgroup is where the endomorphism (conj(x) cx, conj(y) cy) multiplies by `eigenvalue`.
struct GroupConstants {
  Coordinate b, cx, cy;
  RootConstants<BaseField> roots;
  uint eigenvalue[8];
};

ZK_INLINE Coordinate y_squared(thread const Coordinate& x, device const GroupConstants* constants) {
  const Coordinate b = constants->b;
  return square(x) * x + b;
}

/// q is p times the eigenvalue.
ZK_INLINE bool in_subgroup(thread const GroupAffine& p, thread const GroupPoint& q,
                           device const GroupConstants* constants) {
  const Coordinate cx = constants->cx, cy = constants->cy;
  return !is_zero(q.zz) && conjugate(p.x) * cx * q.zz == q.x && conjugate(p.y) * cy * q.zzz == q.y;
}

ZK_INLINE GroupAffine decompressed(Coordinate x, uint root,
                                   device const GroupConstants* constants) {
  if (root == kNoRoot) return {};
  const RootConstants<BaseField> roots = constants->roots;
  // The root of a non-zero number is never 0, so no x is mistaken for infinity.
  Coordinate y = square_root(y_squared(x, constants), roots);
  if (is_larger_root(y) != (root == kLargerRoot)) y = -y;
  return {x, y};
}

// One inversion for the run, with the running products kept in `out` meanwhile.
ZK_INLINE void normalize_run(device const GroupPoint* points, device GroupAffine* out, uint begin,
                             uint end) {
  Coordinate product = Coordinate::one();
  for (uint i = begin; i < end; ++i) {
    const Coordinate zzz = points[i].zzz;
    out[i].x = product;
    if (!is_zero(zzz)) product = product * zzz;
  }
  product = inverse(product);
  for (uint i = end; i-- > begin;) {
    const GroupPoint p = points[i];
    GroupAffine result = {};
    if (!is_zero(p.zzz)) {
      const Coordinate before = out[i].x, reciprocal = product * before;
      product = product * p.zzz;
      result = {p.x * square(p.zz * reciprocal), p.y * reciprocal};
    }
    out[i] = result;
  }
}

kernel void point_map(constant PointJob& job, device const GroupConstants* constants,
                      device const uint* a, device const uint* b, device uint* out,
                      device atomic_uint* faults, uint position [[thread_position_in_grid]]) {
  const uint index = job.first_thread + position, operation = job.operation;
  const uint begin = index * job.run, end = min(begin + job.run, job.count);
  device const GroupAffine* affine = (device const GroupAffine*)a;
  device GroupAffine* affine_out = (device GroupAffine*)out;

  if (operation == kNormalize) {
    return normalize_run((device const GroupPoint*)a, affine_out, begin, end);
  }
  if (operation == kDecompress) {
    affine_out[index] = decompressed(((device const Coordinate*)a)[index], b[index], constants);
    return;
  }
  GroupAffine p = affine[begin];
  if (operation <= kCheckMultiple) {
    if (is_infinity(p)) return;
    if (!(square(p.y) == y_squared(p.x, constants))) {
      atomic_fetch_min_explicit(faults, index, memory_order_relaxed);
    } else if (operation != kCheckCurve) {
      GroupPoint q;
      if (operation == kCheckMultiple) {
        q = ((device const GroupPoint*)b)[index];
      } else {
        q = multiple(p, constants->eigenvalue);
      }
      if (!in_subgroup(p, q, constants)) {
        atomic_fetch_min_explicit(faults + 1, index, memory_order_relaxed);
      }
    }
  } else if (operation == kIsFinite) {
    out[index] = !is_infinity(p);
  } else if (operation == kDouble) {
    GroupPoint q = lifted(p);
    double_point(q, b[0]);
    ((device GroupPoint*)out)[index] = q;
  } else if (operation == kNegate) {
    p.y = -p.y;
    affine_out[index] = p;
  } else if (operation == kMultiply || operation == kScale) {
    ((device GroupPoint*)out)[index] = multiple(p, operation == kScale ? b : b + 8 * ulong(index));
  } else {
    GroupPoint sum = lifted(p);
    device const GroupAffine* terms =
        operation == kAdd ? (device const GroupAffine*)b + index : affine + begin + 1;
    const uint count = operation == kAdd ? 1 : end - begin - 1;
    for (uint i = 0; i < count; ++i) {
      p = terms[i];
      add_point(sum, lifted(p));
    }
    ((device GroupPoint*)out)[index] = sum;
  }
}
