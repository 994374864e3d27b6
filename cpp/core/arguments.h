// Checks a kernel's arguments against its reflection.
#pragma once

#include <iosfwd>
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

/// Prints as the start of a message about one argument, or a field of one.
struct Site {
  const KernelInfo& kernel;
  const Parameter& parameter;
  const Site* outer = nullptr;
};
std::ostream& operator<<(std::ostream& out, const Site& site);

/// What the handles in a call's arguments name.
struct Resources {
  std::vector<Operand> operands;
  std::vector<Buffer> scratch;  ///< Argument buffers that are not inline. It must outlast queueing.
};

// These throw TypeError or ValueError.

/// The operand that gives `argument` to parameter number `slot`. An inline value is appended to
/// `bytes`, padded to 16.
Operand bind_argument(Device& device, const KernelInfo& kernel, std::size_t slot,
                      const Argument& argument, std::vector<std::byte>& bytes,
                      Resources& resources);
Operand bind_buffer(Device& device, const Site& site, const Buffer& buffer);
/// Appends numbers or bytes, and returns their size.
std::uint64_t pack_value(const Device& device, const Site& site, const Argument& argument,
                         std::vector<std::byte>& bytes);
/// Appends room for an inline value.
std::byte* reserve(const Device& device, const Site& site, std::uint64_t size,
                   std::vector<std::byte>& bytes);
void require_device(const Device& device, const Site& site, const Lease& lease, const char* what);
[[noreturn]] void refuse_overrun(const Site& site, std::uint64_t bytes, const Size3& grid);

/// Refuses an argument that a thread of the dispatch is certain to index past.
inline void check_reach(const Site& site, const Operand& operand, const driver::Command& command) {
  if (!command.indirect && !driver::reaches(site.parameter, operand.size, command.grid)) {
    refuse_overrun(site, operand.size, command.grid);
  }
}

}  // namespace metalcore::core
