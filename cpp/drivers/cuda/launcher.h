// Turns a dispatch into the parameters of one CUDA launch, with no allocation once it is warm.
#pragma once

#include <array>

#include "drivers/cuda/kernel/geometry.h"
#include "drivers/cuda/pipeline.h"

namespace metalcore::driver::cuda {

/// Memory that a launch reads, and that must live until the launch has finished.
using Spills = std::vector<std::unique_ptr<Allocation>>;

/// Serialised with `Device::submit`.
class Launcher {
 public:
  Launcher(Context& context, Log& log) : context_(context), log_(log) {}

  /// The result points into `list` and into this object, until the next call. Inline bytes that
  /// CUDA's parameter space has no room for go to `spills`. Inside a scope.
  const KernelParams& prepare(const CommandList& list, const Command& command, Spills& spills);

  /// Whether the launch just prepared may start before the kernel ahead of it ends. Loads through
  /// restricted pointers stay behind the wait because a real branch lies between; a folded launch
  /// has none.
  bool can_chain(const CommandList& list, const Command& command) const {
    return chains_ && !signature_.folded && &command != list.commands.data() &&
           (&command - 1)->kind == Command::Kind::dispatch;
  }

 private:
  static constexpr std::size_t kParameterSpace = 32764;

  void shape(const Command& command);
  void pass_buffers_and_values(const CommandList& list, const Command& command, Spills& spills);

  Context& context_;
  Log& log_;
  const bool chains_ = context_.attribute(DeviceAttribute::capability_major) >= 9;
  KernelParams params_{};
  Signature signature_;
  mc_target::Geometry geometry_{};
  std::vector<void*> arguments_;
  std::vector<std::uint64_t> words_;
  std::array<std::byte, kParameterSpace> padded_{};
};

inline const Pipeline& pipeline_of(const Command& command) {
  return static_cast<const Pipeline&>(*command.pipeline);
}

}  // namespace metalcore::driver::cuda
