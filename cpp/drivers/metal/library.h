#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "drivers/driver.h"
#include "drivers/metal/capabilities.h"
#include "drivers/metal/metal_cpp.h"
#include "drivers/metal/pipeline.h"
#include "msl/module.h"

namespace metalcore::driver::metal {

/// A source compiled by Apple's compiler. Our own front end reads it too, for what Metal does not
/// report, but has no say in whether it is valid.
class Library final : public driver::Library {
 public:
  /// Throws CompileError.
  Library(MTL::Device& gpu, const Capabilities& capabilities, const msl::Source& source);

  const std::vector<std::string>& kernel_names() const override { return kernel_names_; }
  std::vector<FunctionConstant> function_constants(const std::string& kernel) const override;
  const std::vector<msl::Dependency>& dependencies() const override { return dependencies_; }
  std::unique_ptr<driver::Pipeline> make_pipeline(
      const std::string& kernel, std::span<const ConstantValue> constants) override;

 private:
  void list_kernels();
  Owned<MTL::Function> unspecialized(const std::string& kernel) const;
  Owned<MTL::Function> specialized(const std::string& kernel,
                                   std::span<const ConstantValue> constants) const;

  MTL::Device& gpu_;
  const Capabilities& capabilities_;
  Owned<MTL::Library> library_;
  std::unique_ptr<const msl::Module> module_;  ///< Null if our front end cannot read the source.
  std::vector<std::string> kernel_names_;
  std::vector<msl::Dependency> dependencies_;
  bool mentions_logging_ = false;
};

}  // namespace metalcore::driver::metal
