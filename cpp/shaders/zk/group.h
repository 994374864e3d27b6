// The group that a kernel is compiled for: G1 or G2, as ZK_GROUP is 1 or 2, of the curve ZK_CURVE.
#pragma once

#include <metalcore/zk/curves.h>
#include <metalcore/zk/point.h>

#ifndef ZK_CURVE
#define ZK_CURVE Bn254
#endif

namespace metalcore {
namespace zk {

typedef ZK_CURVE::Fq BaseField;
#if defined(ZK_GROUP) && ZK_GROUP == 2
typedef Fp2<BaseField> Coordinate;
#else
typedef BaseField Coordinate;
#endif
typedef Affine<Coordinate> GroupAffine;
typedef Point<Coordinate> GroupPoint;

}  // namespace zk
}  // namespace metalcore
