// One checked command on its way to the queue or into a graph.
#pragma once

#include <atomic>
#include <cstring>
#include <memory>
#include <span>
#include <string>

#include "core/block.h"
#include "drivers/commands.h"

namespace metalcore::core {

struct Device;
class Allocator;

/// Shared ownership of a block, which the last owner hands back to the allocator.
struct Lease : std::enable_shared_from_this<Lease> {
  Lease(std::shared_ptr<Device> device, Allocator& allocator, Block* block, std::uint64_t nbytes)
      : device(std::move(device)), allocator(allocator), block(block), nbytes(nbytes) {}
  Lease(const Lease&) = delete;
  ~Lease();

  const std::shared_ptr<Device> device;
  Allocator& allocator;
  Block* const block;
  const std::uint64_t nbytes;
  /// Zeroing waits for the first use, so that an allocation costs no command.
  std::atomic<bool> needs_zero{false};
  std::string label;
};

/// Like driver::Binding. With a lease, `offset` counts from the start of its allocation; without,
/// from the start of `Work::bytes`.
struct Operand {
  Lease* lease;
  std::uint64_t offset;
  std::uint64_t size;
  bool write;

  Accesses::Range range() const { return {offset, offset + size, write}; }
  bool touches_memory() const { return lease && size; }
};

struct Work {
  driver::Command command;  ///< Its barrier and binding fields are not yet set.
  const std::shared_ptr<const driver::Pipeline>* pipeline;  ///< Null except for a dispatch.
  std::span<const Operand> operands;
  std::span<const std::byte> bytes;  ///< A multiple of 16 long.
};

/// Whether `operands` must wait for the commands of `epoch`, which then advances. Either way they
/// are noted. `accesses_of` maps a Usage to the Accesses kept for it.
template <class Lookup>
bool needs_barrier(std::span<const Operand> operands, std::uint64_t& epoch, Lookup accesses_of) {
  bool hazard = false;
  for (const Operand& operand : operands) {
    hazard = hazard || (operand.touches_memory() &&
                        accesses_of(*operand.lease->block->usage).conflict(epoch, operand.range()));
  }
  epoch += hazard;
  for (const Operand& operand : operands) {
    if (!operand.touches_memory()) continue;
    accesses_of(*operand.lease->block->usage).note(epoch, operand.range());
  }
  return hazard;
}

inline void append(driver::CommandList& list, const Work& work, bool barrier) {
  driver::Command& command = list.commands.emplace_back(work.command);
  command.barrier = barrier;
  command.first_binding = static_cast<std::uint32_t>(list.bindings.size());
  command.binding_count = static_cast<std::uint32_t>(work.operands.size());
  for (const Operand& operand : work.operands) {
    list.bindings.push_back(
        operand.lease
            ? driver::Binding{operand.lease->block->allocation.get(), operand.offset, operand.size}
            : driver::Binding{nullptr, list.bytes.size() + operand.offset, operand.size});
  }
  list.bytes.insert(list.bytes.end(), work.bytes.begin(), work.bytes.end());
}

inline std::string name_of(const driver::Command& command) {
  if (command.pipeline) return command.pipeline->info.name;
  if (command.kind == driver::Command::Kind::gemm) return "vendor_gemm";
  return command.kind == driver::Command::Kind::copy ? "copy" : "fill";
}

}  // namespace metalcore::core
