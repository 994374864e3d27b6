#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "drivers/driver.h"
#include "drivers/metal/metal_cpp.h"
#include "drivers/metal/pacing.h"
#include "drivers/metal/shader_log.h"

namespace metalcore::driver::metal {

/// The command buffers of one batch. It does not keep them: their handlers record the outcome.
class Submission final : public driver::Submission {
 public:
  Submission(std::span<const Command> commands, bool timed);

  /// Commits `buffer`, which holds `pieces`. `log` is where its kernels print, if they do. Needs an
  /// autorelease pool.
  void commit(MTL::CommandBuffer& buffer, std::vector<Piece> pieces, ShaderLog* log);
  /// Records that the batch could not be encoded in full.
  void fail(const std::string& reason);

  bool wait(std::chrono::microseconds timeout) override;
  Outcome outcome() override;

 private:
  struct Progress;

  std::shared_ptr<Progress> progress_;  ///< A handler may still be returning when this object dies.
  ShaderLog* log_ = nullptr;
  Owned<MTL::CommandBuffer> last_logging_;
};

}  // namespace metalcore::driver::metal
