#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "drivers/driver.h"
#include "drivers/metal/capabilities.h"
#include "drivers/metal/metal_cpp.h"

namespace metalcore::driver::metal {

/// A parameter as our own front end read it.
struct Declared {
  Parameter parameter;
  bool certain;  ///< It has no function constant, or one that is known to be true.
};

/// Nothing for a source that only Apple's compiler can read.
using Signature = std::optional<std::vector<Declared>>;

/// What the times of command buffers have told of a kernel. See pacing.h.
struct Pace {
  std::atomic<double> slowdown = 1;
  std::atomic<double> largest_timed = 0;  ///< A nominal time.
};

class Pipeline final : public driver::Pipeline {
 public:
  /// Metal's reflection decides what is bound where. `signature` adds what it leaves out: order,
  /// spelling, address space, and reference or pointer. Throws CompileError.
  Pipeline(MTL::Device& gpu, const Capabilities& capabilities, const std::string& name,
           const MTL::Function& function, const Signature& signature, bool logs, bool reads_origin);

  MTL::ComputePipelineState* state() const { return state_.get(); }
  bool logs() const { return logs_; }
  bool reads_origin() const { return reads_origin_; }
  /// False for an entry of `info.parameters` that Metal's compiler dropped.
  bool binds(std::size_t parameter) const { return binds_[parameter]; }

  mutable Pace pace;

 private:
  Owned<MTL::ComputePipelineState> state_;
  std::vector<bool> binds_;
  bool logs_;
  bool reads_origin_;
};

}  // namespace metalcore::driver::metal
