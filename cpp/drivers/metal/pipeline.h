#pragma once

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

class Pipeline final : public driver::Pipeline {
 public:
  /// Metal's reflection decides what is bound where. `signature` adds what it leaves out: order,
  /// spelling, address space, and reference or pointer. Throws CompileError.
  Pipeline(MTL::Device& gpu, const Capabilities& capabilities, const std::string& name,
           const MTL::Function& function, const Signature& signature, bool logs);

  MTL::ComputePipelineState* state() const { return state_.get(); }
  bool logs() const { return logs_; }
  /// False for an entry of `info.parameters` that Metal's compiler dropped.
  bool binds(std::size_t parameter) const { return binds_[parameter]; }

 private:
  Owned<MTL::ComputePipelineState> state_;
  std::vector<bool> binds_;
  bool logs_;
};

}  // namespace metalcore::driver::metal
