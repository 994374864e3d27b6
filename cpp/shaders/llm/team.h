// The threads that share a row: a threadgroup of whole SIMD groups, or with SERIAL one thread. The
// grid is (threads in a team, rows).
#pragma once

#include <metal_stdlib>
using namespace metal;

#ifndef SERIAL
#define SERIAL 0
#endif

namespace llm {

#if SERIAL

struct Team {
  // A thread takes `run` neighbours at a time, each with its own partial result.
  enum : uint { rank = 0, size = 1, run = 16 };

  float sum(float value) const thread { return value; }
  float largest(float value) const thread { return value; }
  uint least(uint value) const thread { return value; }
};

#define LLM_TEAM(name, position, grid) const llm::Team name = {}

#else

struct Team {
  enum : uint { run = 4 };

  uint rank;
  uint size;
  threadgroup uint* slots;

  // The value of SIMD group i in lane i.
  template <typename T>
  T exchange(T value, T identity) const thread {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (rank % 32 == 0) slots[rank / 32] = as_type<uint>(value);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return rank % 32 < size / 32 ? as_type<T>(slots[rank % 32]) : identity;
  }

  float sum(float value) const thread { return simd_sum(exchange(simd_sum(value), 0.0f)); }
  float largest(float value) const thread { return simd_max(exchange(simd_max(value), -INFINITY)); }
  uint least(uint value) const thread { return simd_min(exchange(simd_min(value), ~0u)); }
};

#define LLM_TEAM(name, position, grid) \
  threadgroup uint name##_slots[32];   \
  const llm::Team name = {position.x, grid.x, name##_slots}

#endif

}  // namespace llm
