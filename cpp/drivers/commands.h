// A batch of work, as plain data. The core fills it in; a driver reads it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "metalcore/types.h"

namespace metalcore::driver {

class Allocation;
class Pipeline;

/// A byte range of an allocation. With no allocation it is `size` inline bytes at `offset` (a
/// multiple of 16) of `CommandList::bytes`, or for a threadgroup parameter just a size (a multiple
/// of 16, perhaps 0). Only a parameter that is not writable gets inline bytes.
struct Binding {
  const Allocation* allocation;
  std::uint64_t offset;
  std::uint64_t size;
};

/// Checked against every limit by the core, and never empty.
struct Command {
  enum class Kind : std::uint8_t {
    dispatch,  ///< One binding per entry of the pipeline's `parameters`.
    copy,      ///< Source and destination: of one size, not overlapping, at any byte offset.
    fill,      ///< The destination, at any byte offset.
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
};

struct CommandList {
  std::vector<Command> commands;
  std::vector<Binding> bindings;
  std::vector<std::byte> bytes;

  std::span<const Binding> bindings_of(const Command& command) const {
    return {bindings.data() + command.first_binding, command.binding_count};
  }
};

}  // namespace metalcore::driver
