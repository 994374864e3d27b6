// One checked command on its way to the queue or into a graph.
#pragma once

#include <atomic>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/block.h"
#include "core/status.h"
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
  /// It was made, with no contents, while a graph recorded, and nothing has used it yet.
  std::atomic<bool> blank{false};
  /// How many holders of its memory do not wait for the queue.
  std::atomic<int> loans{0};
  std::string label;
};

enum class Role : std::uint8_t {
  plain,
  overwritten,    ///< The dispatch fills it, and makes no use of what it held.
  first_written,  ///< Nothing in its whole block counts before this command.
  status,         ///< It has no lease, and stands for the memory that the queue will choose.
};

/// Like driver::Binding. With a lease, `offset` counts from the start of its allocation; without,
/// from the start of `Work::bytes`.
struct Operand {
  Lease* lease;
  std::uint64_t offset;
  std::uint64_t size;
  bool write;
  Role role = Role::plain;
  // For a resource.
  std::uint8_t owner = 0;
  std::uint32_t at = 0;
  const Parameter* field = nullptr;

  static constexpr std::uint32_t kNotInline = ~std::uint32_t{0};  ///< An `at`.

  Accesses::Range range() const { return {offset, offset + size, write}; }
  bool touches_memory() const { return lease && size; }
};

struct Work {
  driver::Command command;  ///< Its barrier and binding fields are not yet set.
  const std::shared_ptr<const driver::Pipeline>* pipeline;  ///< Null except for a dispatch.
  std::span<const Operand> operands;
  std::span<const std::byte> bytes;  ///< A multiple of 16 long.
  bool has_status = false;
};

/// What a driver runs, and what the core needs to know of it when it has.
struct Commands {
  struct Use {
    Usage* usage;  ///< Null if the binding is no buffer.
    bool write;
    Role role;
  };
  struct Reporter {
    std::size_t command;
    StatusPool::Held slot;
  };

  /// `status` is for work that has one.
  void append(const Work& work, bool barrier, StatusPool::Held status);
  void clear();

  driver::CommandList list;
  std::vector<Use> uses;  ///< One for each binding.
  std::vector<Reporter> statuses;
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

inline void Commands::append(const Work& work, bool barrier, StatusPool::Held status) {
  driver::Command& command = list.commands.emplace_back(work.command);
  command.barrier = barrier;
  command.first_binding = static_cast<std::uint32_t>(list.bindings.size());
  command.binding_count = static_cast<std::uint32_t>(work.operands.size());
  for (const auto& [lease, offset, size, write, role, owner, at, field] : work.operands) {
    list.bindings.push_back(role == Role::status
                                ? status->binding
                                : driver::Binding{lease ? lease->block->allocation.get() : nullptr,
                                                  lease ? offset : list.bytes.size() + offset, size,
                                                  field, at, owner});
    uses.push_back({lease ? lease->block->usage.get() : nullptr, write, role});
  }
  list.bytes.insert(list.bytes.end(), work.bytes.begin(), work.bytes.end());
  if (status) statuses.push_back({list.commands.size() - 1, std::move(status)});
}

inline void Commands::clear() {
  list.commands.clear();
  list.bindings.clear();
  list.bytes.clear();
  uses.clear();
  statuses.clear();
}

inline std::string name_of(const driver::Command& command) {
  if (command.pipeline) return command.pipeline->info.name;
  if (command.kind == driver::Command::Kind::gemm) return "vendor_gemm";
  return command.kind == driver::Command::Kind::copy ? "copy" : "fill";
}

}  // namespace metalcore::core
