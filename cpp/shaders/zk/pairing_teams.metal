// A few pairings on the curve ZK_CURVE, by a team each: the operations kMiller, kProduct and
// kFinish of pairing.metal, with its data. A threadgroup of kThreads for each Fq12 of out.
// check: ZK_CURVE=Bn254
// check: ZK_CURVE=Bls12381
#include <metalcore/zk/curves.h>
#include <metalcore/zk/pairing.h>
#include <metalcore/zk/team.h>
using namespace metal;
using namespace metalcore::zk;

#ifndef ZK_CURVE
#define ZK_CURVE Bn254
#endif
typedef ZK_CURVE Curve;
typedef Curve::Fq Fq;
typedef Team<Fq, 2> PairingTeam;

enum { kThreads = 72 };
enum TeamOperation : uint { kMiller, kProduct, kFinish };

/// An element of Fq12 = Fq2[w] / (w^6 - xi). A thread holds its part of one power's coefficient.
struct Spread {
  PairingTeam team;
  Fq own;
};

ZK_INLINE uint power_of(thread const PairingTeam& team) { return team.slot % 6; }

/// Where a thread's part lies in an Fq12.
ZK_INLINE uint place_of(thread const PairingTeam& team) {
  return power_of(team) % 2 * 6 + power_of(team) / 2 * 2 + team.part;
}

ZK_INLINE void set_one(thread Spread& a) {
  a.own = power_of(a.team) == 0 ? unit(a.team) : Fq::zero();
}

/// The 36 products of coefficients at once.
ZK_OUTLINE void multiply_by(thread Spread& a, thread const Spread& b) {
  const PairingTeam team = a.team;
  const uint power = power_of(team), part = team.part;
  ask(team, power, a.own, b.own);
  meet();
  const uint row = team.slot / 6;
  team.products[2 * team.slot + part] = product_of(team, row, (6 + power - row) % 6);
  meet();
  // Rows after `power` have passed w^6. They come first, and are set aside as `wrapped`.
  Fq sum = Fq::zero(), wrapped = Fq::zero();
#pragma unroll
  for (uint i = 6; i-- > 0;) {
    if (i == power) {
      wrapped = sum;
      sum = Fq::zero();
    }
    sum = sum + answer(team, 6 * i + power);
  }
  // The operands of these slots are idle until the next round.
  if (row == 1) team.left[2 * team.slot + part] = wrapped;
  meet();
  const Fq other = team.left[2 * (6 + power) + 1 - part];
  if (Curve::kXi == 9) {
    const Fq three = wrapped + wrapped + wrapped;
    wrapped = three + three + three;
  }
  sum = sum + wrapped;
  a.own = part == 0 ? sum - other : sum + other;
}

ZK_INLINE void cyclotomic_square(thread Spread& a) { multiply_by(a, a); }

ZK_INLINE void conjugate_in_place(thread Spread& a) {
  if (power_of(a.team) % 2) a.own = -a.own;
}

/// A thread's part of the conjugate in Fq2.
ZK_INLINE Fq conjugate_part(thread const PairingTeam& team, thread const Fq& a) {
  return team.part == 0 ? a : -a;
}

ZK_OUTLINE void frobenius_in_place(thread Spread& a, device const Fq2<Curve>* gamma) {
  const PairingTeam team = a.team;
  const Fq factor = ((device const Fq*)gamma)[2 * power_of(team) + team.part];
  ask(team, power_of(team), conjugate_part(team, a.own), factor);
  run_round(team, 6);
  a.own = answer(team, power_of(team));
}

/// The product of a's other conjugates, over its norm, which lies in Fq.
ZK_INLINE void invert_in_place(thread Spread& a, device const Fq2<Curve>* gamma) {
  Spread norm = a;
  conjugate_in_place(a);
  multiply_by(norm, a);
  Spread image = norm;
#pragma nounroll
  for (int i = 1; i <= 5; ++i) {
    if (i == 5) image = norm;
    frobenius_in_place(image, gamma);
    if (i == 1 || i == 3) continue;
    multiply_by(a, image);
    multiply_by(norm, image);
  }
  norm.own = inverse(norm.own);
  multiply_by(a, norm);
}

/// MillerPair of pairing.h, in parts.
struct SpreadPair {
  Fq px, py, qx, qy, x, y, z;
};

/// Multiplies f by the line  y + x + rest, whose first two terms are already taken at p.
ZK_INLINE void multiply_by_line(thread Spread& f, thread const Fq& y, thread const Fq& x,
                                thread const Fq& rest) {
  const uint power = power_of(f.team);
  Spread line = {f.team, Fq::zero()};
  if (power == (Curve::kTwistDivides ? 0 : 3)) line.own = y;
  if (power == (Curve::kTwistDivides ? 1 : 2)) line.own = x;
  if (power == (Curve::kTwistDivides ? 3 : 0)) line.own = rest;
  multiply_by(f, line);
}

ZK_INLINE void doubling_step(thread Spread& f, thread SpreadPair& t, thread const Fq& three_b) {
  const PairingTeam team = f.team;
  ask(team, 0, t.y, t.y);
  ask(team, 1, t.z, t.z);
  ask(team, 2, t.y + t.y, t.z);
  ask(team, 3, t.x, t.x);
  ask(team, 4, t.x + t.x, t.y);
  run_round(team, 5);
  const Fq yy = answer(team, 0), two_yz = answer(team, 2), xx = answer(team, 3);
  const Fq two_xy = answer(team, 4), two_yy = yy + yy;
  ask(team, 0, three_b, answer(team, 1));
  ask(team, 1, -two_yz, t.py);
  ask(team, 2, xx + xx + xx, t.px);
  ask(team, 3, two_yy + two_yy, two_yz);
  run_round(team, 4);
  const Fq e = answer(team, 0), of_y = answer(team, 1), of_x = answer(team, 2);
  const Fq two_e = e + e, three_e = two_e + e, total = yy + three_e;
  t.z = answer(team, 3);
  ask(team, 0, two_xy, yy - three_e);
  ask(team, 1, total, total);
  ask(team, 2, two_e + two_e, three_e);
  run_round(team, 3);
  t.x = answer(team, 0);
  t.y = answer(team, 1) - answer(team, 2);
  multiply_by_line(f, of_y, of_x, e - yy);
}

ZK_OUTLINE void addition_step(thread Spread& f, thread SpreadPair& t, bool negated) {
  const PairingTeam team = f.team;
  const Fq qy = negated ? -t.qy : t.qy;
  ask(team, 0, qy, t.z);
  ask(team, 1, t.qx, t.z);
  run_round(team, 2);
  const Fq dy = t.y - answer(team, 0), dx = t.x - answer(team, 1);
  ask(team, 0, dx, t.py);
  ask(team, 1, -dy, t.px);
  ask(team, 2, dy, t.qx);
  ask(team, 3, dx, qy);
  ask(team, 4, dx, dx);
  ask(team, 5, dy, dy);
  run_round(team, 6);
  const Fq of_y = answer(team, 0), of_x = answer(team, 1), rest = answer(team, 2) - answer(team, 3);
  const Fq dx2 = answer(team, 4);
  ask(team, 0, dx, dx2);
  ask(team, 1, t.x, dx2);
  ask(team, 2, t.z, answer(team, 5));
  run_round(team, 3);
  const Fq dx3 = answer(team, 0), g = answer(team, 1), h = dx3 + answer(team, 2) - g - g;
  ask(team, 0, dx, h);
  ask(team, 1, dy, g - h);
  ask(team, 2, dx3, t.y);
  ask(team, 3, t.z, dx3);
  run_round(team, 4);
  t.x = answer(team, 0);
  t.y = answer(team, 1) - answer(team, 2);
  t.z = answer(team, 3);
  multiply_by_line(f, of_y, of_x, rest);
}

ZK_OUTLINE void miller_function(thread Spread& f, device const Fq* p, device const Fq* q,
                                device const PairingConstants<Curve>* constants) {
  const PairingTeam team = f.team;
  const uint part = team.part;
  set_one(f);
  if (all_zero(p, 2) || all_zero(q, 4)) return;
  SpreadPair t = {Fq::zero(), Fq::zero(), q[part], q[2 + part], q[part], q[2 + part], unit(team)};
  if (part == 0) {
    t.px = p[0];
    t.py = p[1];
  }
  const Fq three_b = ((device const Fq*)&constants->three_b)[part];
#pragma nounroll
  for (int step = 0; step < constants->steps; ++step) {
    if (step != 0) multiply_by(f, f);
    doubling_step(f, t, three_b);
    const int digit = constants->digits[step];
    if (digit != 0) addition_step(f, t, digit < 0);
  }
  if (!Curve::kBarretoNaehrig) return conjugate_in_place(f);
  device const Fq* gamma = (device const Fq*)constants->gamma;
  const Fq of_x = gamma[4 + part], of_y = gamma[6 + part];
#pragma nounroll
  for (int i = 0; i < 2; ++i) {
    ask(team, 0, conjugate_part(team, t.qx), of_x);
    ask(team, 1, conjugate_part(team, t.qy), of_y);
    run_round(team, 2);
    t.qx = answer(team, 0);
    t.qy = answer(team, 1);
    addition_step(f, t, i == 1);
  }
}

struct TeamJob {
  uint operation, count, run;  // kMiller takes a run of 1.
};

[[max_total_threads_per_threadgroup(96)]]
kernel void pair_in_teams(constant TeamJob& job, device const PairingConstants<Curve>* constants,
                          device const Fq* a, device const Fq* b, device Fq* out,
                          uint index [[threadgroup_position_in_grid]],
                          uint lane [[thread_index_in_threadgroup]]) {
  threadgroup Fq memory[3 * kThreads];
  const PairingTeam team = team_of<2>(&memory[0], kThreads, lane);
  const uint place = place_of(team), begin = index * job.run;
  Spread f = {team, Fq::zero()};
  if (job.operation == kMiller) {
    miller_function(f, a + 2 * index, b + 4 * index, constants);
  } else {
    f.own = a[12 * begin + place];
    for (uint i = begin + 1; i < min(begin + job.run, job.count); ++i) {
      const Spread factor = {team, a[12 * i + place]};
      multiply_by(f, factor);
    }
    if (job.operation == kFinish) {
      Spread reciprocal = f;
      invert_in_place(reciprocal, constants->gamma);
      final_exponentiation(f, reciprocal, constants);
    }
  }
  if (team.slot < 6) out[12 * index + place] = f.own;
}
