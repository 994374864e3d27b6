#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "drivers/metal/metal_cpp.h"

namespace metalcore::driver::metal {

/// Collects what kernels print with os_log.
class ShaderLog {
 public:
  /// Throws Error.
  explicit ShaderLog(MTL::Device& gpu);

  /// For a command buffer whose kernels may log.
  const MTL::CommandBufferDescriptor* descriptor() const { return descriptor_.get(); }
  /// The messages that have arrived since the last call.
  std::vector<std::string> take();

 private:
  struct Messages {
    std::mutex mutex;
    std::vector<std::string> texts;
  };

  std::shared_ptr<Messages> messages_;  ///< Metal's handler may outlive this object.
  Owned<MTL::LogState> state_;
  Owned<MTL::CommandBufferDescriptor> descriptor_;
};

}  // namespace metalcore::driver::metal
