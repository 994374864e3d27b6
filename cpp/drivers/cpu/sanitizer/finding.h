// What the sanitizer found, and how it says so.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "drivers/cpu/pipeline.h"
#include "drivers/cpu/sanitizer/shadow.h"

namespace metalcore::driver::cpu {

/// Memory that a kernel may touch: an argument or a threadgroup variable.
struct Region {
  bool holds(std::uint64_t address, std::uint64_t bytes) const {
    return address - start < size && bytes <= size - (address - start);
  }

  std::uint64_t start = 0;
  std::uint64_t size = 0;
  Cells cells;  ///< None if nothing can write it.
  bool writable = false;
  bool threadgroup = false;
  const Parameter* parameter = nullptr;  ///< This or `variable`.
  const mc_abi::Variable* variable = nullptr;
  const Parameter* field = nullptr;  ///< For what a handle in `parameter` names.
  const TextureInfo* texture = nullptr;
};

/// Something that one thread did.
struct Event {
  std::uint64_t unit = 0;    ///< The thread's number in the grid, or on fibers its threadgroup's.
  std::uint32_t lane = 0;    ///< On fibers, its index in the threadgroup.
  std::uint32_t access = 0;  ///< Of mc_abi::Access.
  std::uint64_t code = 0;    ///< An offset in the kernel's image; 0 for a thread that has exited.
};

struct Finding {
  enum class Kind { none, out_of_range, read_only, race, uninitialised, divergent_barrier };

  Kind kind = Kind::none;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  Event event;
  Event other;  ///< The earlier side of a race, or a thread that missed the barrier.
};

/// The error message, without the kernel's name.
std::string describe(const Finding& finding, std::span<const Region> regions,
                     const Pipeline& pipeline, const mc_abi::Grid& grid);

}  // namespace metalcore::driver::cpu
