// A threadgroup that shares one long calculation, where too few are at hand to fill a GPU.
//
// The calculation goes in rounds of independent products. A thread has the product numbered `slot`,
// and of every number in Fq2 it holds only the coefficient numbered `part`. All threads take the
// same path, and each does all the additions for its part.
#pragma once

#include <metalcore/zk/field.h>

namespace metalcore {
namespace zk {

/// Over F itself if Degree is 1, and over F[u] / (u^2 + 1) if it is 2.
template <class F, int Degree>
struct Team {
  threadgroup F* left;  // These three have an element for each thread.
  threadgroup F* right;
  threadgroup F* products;
  uint slot, part;
};

/// `memory` has three elements for each of the team's `threads`.
template <int Degree, class F>
ZK_INLINE Team<F, Degree> team_of(threadgroup F* memory, uint threads, uint lane) {
  return {memory, memory + threads, memory + 2 * threads, lane / Degree, lane % Degree};
}

ZK_INLINE void meet() { metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup); }

/// Asks for a b as the next round's product k.
template <class F, int Degree>
ZK_INLINE void ask(thread const Team<F, Degree>& team, uint k, F a, F b) {
  if (team.slot != k) return;
  team.left[Degree * k + team.part] = a;
  team.right[Degree * k + team.part] = b;
}

/// This thread's part of the i-th left operand times the j-th right one.
template <class F>
ZK_INLINE F product_of(thread const Team<F, 1>& team, uint i, uint j) {
  const F a = team.left[i], b = team.right[j];
  return a * b;
}

template <class F>
ZK_INLINE F product_of(thread const Team<F, 2>& team, uint i, uint j) {
  const F a0 = team.left[2 * i], same = team.right[2 * j + team.part];
  const F other = team.right[2 * j + 1 - team.part];
  F a1 = team.left[2 * i + 1];
  if (team.part == 0) a1 = -a1;
  return sum_of_products(a0, same, a1, other);
}

/// Computes the products 0 to count - 1, in place of the last round's.
template <class F, int Degree>
ZK_INLINE void run_round(thread const Team<F, Degree>& team, uint count) {
  meet();
  if (team.slot < count) {
    team.products[Degree * team.slot + team.part] = product_of(team, team.slot, team.slot);
  }
  meet();
}

template <class F, int Degree>
ZK_INLINE F answer(thread const Team<F, Degree>& team, uint k) {
  return team.products[Degree * k + team.part];
}

/// This thread's part of 1.
template <class F, int Degree>
ZK_INLINE F unit(thread const Team<F, Degree>& team) {
  return team.part == 0 ? F::one() : F::zero();
}

/// Whether `count` elements are all zero.
template <class F>
ZK_INLINE bool all_zero(device const F* elements, uint count) {
  bool zero = true;
  for (uint i = 0; i < count; ++i) {
    const F element = elements[i];
    zero = zero && is_zero(element);
  }
  return zero;
}

}  // namespace zk
}  // namespace metalcore
