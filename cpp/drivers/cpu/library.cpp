#include "drivers/cpu/library.h"

#include "drivers/cpu/compiler.h"
#include "drivers/cpu/machine.h"
#include "drivers/cpu/pipeline.h"
#include "msl/embedded.h"

namespace metalcore::driver::cpu {
namespace {

constexpr std::string_view kMatrixMarker = "MC_TARGET_MATRIX";

std::map<std::string, std::string> target_macros(OpenOptions options, const Level* level) {
  if (options.like_apple_gpu) return {};
  return {{"METALCORE_NATIVE_DOUBLE", "1"},
          {"METALCORE_LIMB_BITS", "64"},
          {"METALCORE_WIDE_VECTORS", std::to_string(level ? level->vector_bytes : vector_bytes())}};
}

const Level* level_of(const msl::Source& source) {
  const auto named = source.options.defines.find(kLevelDefine);
  return named == source.options.defines.end() ? nullptr : find_level(named->second);
}

std::string part(const std::string& name) {
  const std::string path = "drivers/cpu/kernel/" + name;
  return "\n#line 1 \"<metalcore>/" + path + "\"\n" + std::string(msl::find_embedded(path)->text);
}

std::string define(const std::string& name, bool value) {
  return "#define " + name + (value ? " 1\n" : " 0\n");
}

bool reads_group_position(std::string_view code) {
  const std::size_t run = code.rfind("struct Kernel");
  return run == code.npos || code.find("threadgroup", run) != code.npos ||
         code.find("simd", run) != code.npos || code.find("quad", run) != code.npos;
}

std::string parameter_table(const msl::Lowered& lowered, bool sanitize) {
  std::string table = "#define MC_EACH_PARAMETER(F)";
  for (std::size_t i = 0; i < lowered.parameters.size(); ++i) {
    const Parameter& parameter = lowered.parameters[i];
    const bool constant =
        (parameter.space == AddressSpace::constant || parameter.is_handle()) && !sanitize;
    table += " F(" + std::to_string(i) + (constant ? ", __restrict, " : ", , ") +
             (constant && parameter.reference ? "true)" : "false)");
  }
  return table + "\n";
}

std::string translation_unit(const msl::Lowered& lowered, bool sanitize) {
  std::string code = lowered.code;
  const std::size_t marker = code.find(kMatrixMarker);
  const bool matrices = marker != code.npos;
  const bool fibers = lowered.synchronizes || lowered.uses_threadgroup_memory ||
                      code.find("mc_target::simd_lane") != code.npos;
  std::string text =
      define("MC_FIBERS", fibers) + define("MC_READS_GROUP_POSITION", reads_group_position(code)) +
      define("MC_MATRIX_PER_LANE", code.find("thread_elements") != code.npos) +
      define("MC_SANITIZE", sanitize) + define("MC_USES_ATOMICS", lowered.uses_atomics) +
      parameter_table(lowered, sanitize);
  if (matrices) code.replace(marker, kMatrixMarker.size(), part("matrix.h"));
  return text + part("abi.h") + part("primitives.h") + (sanitize ? part("hooks.h") : "") + code +
         part("entry.h");
}

}  // namespace

Library::Library(const msl::Source& source, OpenOptions options)
    : level_(level_of(source)),
      module_(source, target_macros(options, level_)),
      options_(options),
      fast_math_(source.options.fast_math) {}

std::unique_ptr<driver::Pipeline> Library::make_pipeline(const std::string& kernel,
                                                         std::span<const ConstantValue> constants) {
  const msl::Lowered lowered = module_.lower(kernel, constants);
  const BuildOptions options{
      .fast_math = fast_math_,
      .contract = lowered.contraction == msl::Contraction::unspecified
                      ? fast_math_
                      : lowered.contraction == msl::Contraction::on,
      .sanitize = options_.sanitize,
      .many_cases = lowered.cases > 8,
      .level = level_,
  };
  const auto make = [kernel, options](const msl::Lowered& code, const std::string& macros) {
    return std::make_unique<Pipeline>(
        kernel, code, build(kernel, macros + translation_unit(code, options.sanitize), options));
  };
  std::unique_ptr<Pipeline> pipeline = make(lowered, "");
  if (std::ranges::any_of(lowered.parameters, &Parameter::holds_handles)) {
    pipeline->rebuild = std::bind_front(make, lowered);
  }
  return pipeline;
}

}  // namespace metalcore::driver::cpu
