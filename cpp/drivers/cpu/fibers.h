// Running a threadgroup whose threads wait for each other.
#pragma once

#include <cstdint>
#include <span>

#include "drivers/cpu/kernel/abi.h"
#include "drivers/cpu/mapping.h"

namespace metalcore::driver::cpu {

/// Hears how the threads of a threadgroup wait for each other.
class GroupObserver {
 public:
  /// The lanes `met` of SIMD group `simd_group` go on together; `alive` have not exited.
  virtual void lanes_met(std::uint32_t simd_group, std::uint32_t met, std::uint32_t alive) = 0;
  /// Each of the `count` threads has exited or is at a barrier, and one is. False stops the group.
  virtual bool barrier_reached(std::uint32_t count) = 0;

 protected:
  ~GroupObserver() = default;
};

/// One worker's fibers: a stack and a Lane for each thread of a threadgroup.
///
/// One SIMD group runs at a time, lane after lane, until all its lanes have exited or reached a
/// barrier. Where lanes wait at different SIMD-group calls, those furthest behind in the
/// program go first, so that lanes meet again where branches and loops end. A barrier opens when
/// every thread that has not exited is at some barrier, so a divergent one cannot hang.
class Fibers {
 public:
  /// Throws std::bad_alloc.
  Fibers();
  ~Fibers();

  /// Comes before the groups of a dispatch.
  void prepare(const mc_abi::Grid& grid, std::span<void* const> arguments, std::byte* memory);
  /// Runs threadgroup number `index`, counted with x fastest. False if it was stopped.
  bool run(const mc_abi::Program& program, std::uint64_t index, GroupObserver* observer = nullptr);
  /// Runs a sanitized loop of threads with all the stacks as one, so not once `run` has put guards
  /// between them. False if it was stopped.
  bool run_loop(const mc_abi::Program& program, std::uint64_t first, std::uint64_t last);

  mc_abi::Group& group() { return group_; }

 private:
  void guard_stacks(std::uint32_t count);
  std::uint32_t enter_group(std::uint64_t index);
  /// Returns the lanes that then wait at a barrier.
  std::uint32_t run_simd_group(std::uint32_t simd_group, std::uint32_t ready,
                               GroupObserver* observer);
  /// Chains the lanes, so that each switches straight to the next.
  void link(mc_abi::Lane* lanes, std::uint32_t ready);

  const Mapping mapping_;
  mc_abi::Group& group_;
  std::uint32_t guarded_ = 0;
  std::int32_t protected_ = 0;
};

}  // namespace metalcore::driver::cpu
