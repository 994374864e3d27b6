#include "drivers/cuda/library.h"

#include "drivers/cuda/pipeline.h"

namespace metalcore::driver::cuda {
namespace {

std::map<std::string, std::string> predefined_macros(const Target& target) {
  if (target.like_apple_gpu) return {};
  std::map<std::string, std::string> macros = {{"METALCORE_NATIVE_DOUBLE", "1"},
                                               {"METALCORE_LIMB_BITS", "32"}};
  macros["METALCORE_INTEGER_DOT"] = "1";
  macros["METALCORE_CUDA_TILES"] = "1";
  return macros;
}

class LoweredLibrary final : public Library {
 public:
  LoweredLibrary(const Target& target, const msl::Source& source)
      : target_(target),
        module_(source, predefined_macros(target)),
        fast_math_(source.options.fast_math) {}

  const std::vector<std::string>& kernel_names() const override { return module_.kernel_names(); }

  std::vector<FunctionConstant> function_constants(const std::string&) const override {
    return module_.function_constants();
  }

  const std::vector<msl::Dependency>& dependencies() const override {
    return module_.dependencies();
  }

  std::unique_ptr<driver::Pipeline> make_pipeline(
      const std::string& kernel, std::span<const ConstantValue> constants) override {
    return std::make_unique<Pipeline>(target_, kernel, module_.lower(kernel, constants),
                                      fast_math_);
  }

 private:
  const Target& target_;
  const msl::Module module_;
  const bool fast_math_;
};

}  // namespace

std::unique_ptr<Library> make_library(const Target& target, const msl::Source& source) {
  return std::make_unique<LoweredLibrary>(target, source);
}

}  // namespace metalcore::driver::cuda
