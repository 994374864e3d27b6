#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "drivers/driver.h"
#include "drivers/metal/allocation.h"
#include "drivers/metal/capabilities.h"
#include "drivers/metal/metal_cpp.h"
#include "drivers/metal/pacing.h"
#include "drivers/metal/pipeline.h"
#include "drivers/metal/residency.h"
#include "drivers/metal/shader_log.h"
#include "drivers/metal/submission.h"
#include "drivers/metal/textures.h"

namespace metalcore::driver::metal {

/// A device's command queue, and what outlasts any one batch on it. Its methods need an autorelease
/// pool, and all but `allocator`, `samplers` and `set_capturing` are serialised with `submit`.
///
/// Work is ordered in one of two ways. By default buffers are tracked and encoders serial, and
/// Metal finds the hazards. With `concurrent`, buffers are untracked, a compute pass has barriers
/// where the core asks for them, and one fence chains every pass to the next.
class Queue {
 public:
  struct Fence {
    Owned<MTL::Fence> object;
    bool updated = false;  ///< Until then there is nothing to wait for.
  };

  /// Throws Error.
  Queue(MTL::Device& gpu, const Capabilities& capabilities, const Limits& limits, bool concurrent);

  std::unique_ptr<driver::Submission> submit(const CommandList& list, bool timed);
  Allocator& allocator() { return allocator_; }
  Samplers& samplers() { return samplers_; }
  /// Metal cannot log during a capture. Returns the old value.
  bool set_capturing(bool capturing) { return capturing_.exchange(capturing); }

  // For encoders.
  const Capabilities& capabilities() const { return capabilities_; }
  const Limits& limits() const { return limits_; }
  bool concurrent() const { return concurrent_; }
  Fence& fence() { return fence_; }
  /// A buffer of at least `bytes` to bind in place of an empty one. Throws Error.
  MTL::Buffer* placeholder(std::uint64_t bytes);
  /// The kernel for a copy or a fill that is not aligned for a blit. Throws CompileError.
  const Pipeline& byte_kernel(Command::Kind kind);

 private:
  void commit(Submission& submission, const CommandList& list, std::vector<Piece> pieces,
              bool fenced);
  ShaderLog* log_for(std::span<const Piece> pieces);

  MTL::Device& gpu_;
  const Capabilities& capabilities_;
  const Limits& limits_;
  const bool concurrent_;
  Owned<MTL::CommandQueue> queue_;
  Residency residency_;
  Allocator allocator_;
  Samplers samplers_{gpu_};
  Fence fence_;
  std::atomic<bool> capturing_ = false;
  // Made at first use.
  std::optional<ShaderLog> log_;
  Owned<MTL::Buffer> placeholder_;
  std::unique_ptr<driver::Pipeline> copy_bytes_;
  std::unique_ptr<driver::Pipeline> fill_bytes_;
};

}  // namespace metalcore::driver::metal
