// Multiples of a few points, by a team each; group.h chooses the group. points: affine. scalars:
// `stride` words apart. out: points. b: the curve's constant. A threadgroup of kThreads per point.
//
// Half the team doubles the point while the other half adds it to the sum, both by the complete
// projective formula of Renes, Costello and Batina, which holds on any curve of odd order.
// check: ZK_CURVE=Bn254 ZK_GROUP=2
// check: ZK_CURVE=Bls12381 ZK_GROUP=1
#include <metalcore/zk/group.h>
#include <metalcore/zk/team.h>
using namespace metal;
using namespace metalcore::zk;

enum { kDegree = sizeof(Coordinate) / sizeof(BaseField), kThreads = 12 * kDegree };
typedef Team<BaseField, kDegree> PointTeam;

/// The point (x / z, y / z).
struct Projective {
  BaseField x, y, z;
};

/// The sum that one half has just computed.
ZK_INLINE Projective sum_of_half(thread const PointTeam& team, uint side) {
  const uint k = 6 * side;
  return {answer(team, k) - answer(team, k + 1), answer(team, k + 2) + answer(team, k + 3),
          answer(team, k + 4) + answer(team, k + 5)};
}

/// Each half, of six slots, adds its own p and q.
ZK_INLINE void add_in_halves(thread const PointTeam& team, thread const Projective& p,
                             thread const Projective& q, thread const BaseField& three_b) {
  const uint side = team.slot / 6, k = 6 * side;
  ask(team, k, p.x, q.x);
  ask(team, k + 1, p.y, q.y);
  ask(team, k + 2, p.z, q.z);
  ask(team, k + 3, p.x + p.y, q.x + q.y);
  ask(team, k + 4, p.y + p.z, q.y + q.z);
  ask(team, k + 5, p.x + p.z, q.x + q.z);
  run_round(team, 12);
  const BaseField xx = answer(team, k), yy = answer(team, k + 1), zz = answer(team, k + 2);
  const BaseField xy = answer(team, k + 3) - xx - yy, yz = answer(team, k + 4) - yy - zz;
  const BaseField xz = answer(team, k + 5) - xx - zz, three_xx = xx + xx + xx;
  ask(team, k, three_b, zz);
  ask(team, k + 1, three_b, xz);
  run_round(team, 8);
  const BaseField b_zz = answer(team, k), b_xz = answer(team, k + 1);
  const BaseField plus = yy + b_zz, minus = yy - b_zz;
  ask(team, k, xy, minus);
  ask(team, k + 1, yz, b_xz);
  ask(team, k + 2, plus, minus);
  ask(team, k + 3, b_xz, three_xx);
  ask(team, k + 4, plus, yz);
  ask(team, k + 5, three_xx, xy);
  run_round(team, 12);
}

[[max_total_threads_per_threadgroup(32)]]
kernel void multiply_in_teams(device const BaseField* b, device const BaseField* points,
                              device const uint* scalars, constant uint& stride,
                              device BaseField* out, uint index [[threadgroup_position_in_grid]],
                              uint lane [[thread_index_in_threadgroup]]) {
  threadgroup BaseField memory[3 * kThreads];
  const PointTeam team = team_of<kDegree>(&memory[0], kThreads, lane);
  device const BaseField* point = points + 2 * kDegree * index;
  device const uint* scalar = scalars + stride * index;
  const BaseField one_b = b[team.part], three_b = one_b + one_b + one_b;

  int bits = all_zero(point, 2 * kDegree) ? 0 : 256;
  while (bits > 0 && !(scalar[(bits - 1) / 32] >> ((bits - 1) % 32) & 1)) --bits;

  const bool doubles = team.slot < 6;
  Projective power = {point[team.part], point[kDegree + team.part], unit(team)};
  Projective own = {BaseField::zero(), unit(team), BaseField::zero()};
  if (doubles) own = power;
#pragma nounroll
  for (int i = 0; i < bits; ++i) {
    add_in_halves(team, own, power, three_b);
    power = sum_of_half(team, 0);
    if (scalar[i / 32] >> (i % 32) & 1) {
      own = sum_of_half(team, team.slot / 6);
    } else if (doubles) {
      own = power;
    }
  }

  // The adding half writes (x z, y z^2, z^2, z^3).
  const BaseField z = own.z;
  ask(team, team.slot, z, z);
  run_round(team, 12);
  const BaseField zz = answer(team, 6);
  ask(team, 6, own.x, z);
  ask(team, 7, own.y, zz);
  ask(team, 8, z, z);
  ask(team, 9, z, zz);
  run_round(team, 10);
  if (team.slot >= 6 && team.slot < 10) {
    out[(4 * index + team.slot - 6) * kDegree + team.part] = answer(team, team.slot);
  }
}
