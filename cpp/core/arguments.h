// Checks a kernel's arguments against its reflection.
#pragma once

#include <vector>

#include "core/work.h"
#include "metalcore/kernel.h"

namespace metalcore::core {

inline Operand operand_of(const Buffer& buffer, bool write) {
  Lease& lease = buffer.lease();
  return {&lease, lease.block->origin + buffer.offset(), buffer.nbytes(), write};
}

inline bool overlap(const Operand& a, const Operand& b) {
  return a.touches_memory() && b.touches_memory() &&
         a.lease->block->usage == b.lease->block->usage && a.offset < b.offset + b.size &&
         b.offset < a.offset + a.size;
}

/// The operand that gives `argument` to `parameter`. An inline value is appended to `bytes`, padded
/// to 16. Throws TypeError or ValueError.
Operand bind_argument(Device& device, const KernelInfo& kernel, const Parameter& parameter,
                      const Argument& argument, std::vector<std::byte>& bytes);

}  // namespace metalcore::core
