#pragma once

#include "drivers/cpu/portable.h"
#include "drivers/driver.h"
#include "msl/module.h"

namespace metalcore::driver::cpu {

class Library final : public driver::Library {
 public:
  Library(const msl::Source& source, OpenOptions options);

  const std::vector<std::string>& kernel_names() const override { return module_.kernel_names(); }
  std::vector<FunctionConstant> function_constants(const std::string&) const override {
    return module_.function_constants();
  }
  const std::vector<msl::Dependency>& dependencies() const override {
    return module_.dependencies();
  }
  std::unique_ptr<driver::Pipeline> make_pipeline(
      const std::string& kernel, std::span<const ConstantValue> constants) override;

 private:
  const Level* const level_;
  const msl::Module module_;
  const OpenOptions options_;
  const bool fast_math_;
};

}  // namespace metalcore::driver::cpu
