// A batch of work, as plain data. The core fills it in; a driver reads it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "metalcore/reflection.h"

namespace metalcore::driver {

class Allocation;
class Pipeline;

/// A byte range of an allocation. With no allocation it is `size` inline bytes at `offset` (a
/// multiple of 16) of `CommandList::bytes`, or for a threadgroup parameter just a size (a multiple
/// of 16, perhaps 0). Only a parameter that is not writable gets inline bytes, and none at all make
/// a null pointer. Those of a texture or a sampler parameter are its handles.
struct Binding {
  const Allocation* allocation;
  std::uint64_t offset;
  std::uint64_t size;
  // For a resource, which is what a handle in an argument names. No texture has no allocation.
  const Parameter* field = nullptr;
  std::uint32_t at = 0;    ///< Where its handle is in the inline bytes of the parameter,
  std::uint8_t owner = 0;  ///< which is this one of the pipeline's.
};

/// Checked against every limit by the core, and never empty.
struct Command {
  enum class Kind : std::uint8_t {
    /// One binding per entry of the pipeline's `parameters`; then the resources; then, if it is
    /// indirect, three 32-bit counts of threadgroups.
    dispatch,
    /// Source and destination: of one size, not overlapping, at any byte offset. One may be the
    /// whole of a texture, and the other then starts on a multiple of a texel's size.
    copy,
    fill,  ///< The destination, at any byte offset.
    /// Only with the `vendor_gemm` feature: left, right and result, each starting at its first
    /// element, and a metalcore::Gemm as inline bytes.
    gemm,
  };

  Kind kind;
  /// Every earlier command must finish, and its writes be visible, before this one or any later one
  /// starts. Commands with no barrier between them may overlap or swap.
  bool barrier;
  std::uint8_t fill_byte;
  std::uint32_t first_binding;
  std::uint32_t binding_count;
  const Pipeline* pipeline;
  Size3 grid;  ///< In threads, each axis below 2^32. Edge threadgroups may be partial.
  Size3 threadgroup;
  std::uint32_t resource_count;
  bool indirect;         ///< `grid` means nothing.
  float estimated_work;  ///< As in `Launch`.
  /// What `[[grid_origin]]` reads on the CPU driver. Only the Metal simulator sets it.
  std::uint32_t origin[3];
};

struct CommandList {
  std::vector<Command> commands;
  std::vector<Binding> bindings;
  std::vector<std::byte> bytes;

  std::span<const Binding> bindings_of(const Command& command) const {
    return {bindings.data() + command.first_binding, command.binding_count};
  }
  std::span<const Binding> arguments_of(const Command& command) const {
    return bindings_of(command).first(command.binding_count - command.resource_count -
                                      command.indirect);
  }
  std::span<const Binding> resources_of(const Command& command) const {
    return bindings_of(command).subspan(arguments_of(command).size(), command.resource_count);
  }
};

}  // namespace metalcore::driver
