#include "drivers/cpu/pipeline.h"

#include <algorithm>

#include "drivers/cpu/dispatch.h"
#include "drivers/cpu/mapping.h"
#include "drivers/handles.h"

namespace metalcore::driver::cpu {

Pipeline::Pipeline(const std::string& kernel, const msl::Lowered& lowered, Binary binary)
    : image(kernel, binary.library, lowered.undefined),
      slot_count(lowered.parameters.size()),
      symbols(std::move(binary.symbols)),
      // Shaders cast threadgroup arrays to vectors, so each starts on a cache line. The sanitizer
      // wants them so far apart that no stray index leads from one to another.
      spacing(symbols.empty() ? 64 : 4 << 20),
      log_formats(lowered.log_formats) {
  if (slot_count > mc_abi::kMaxArguments) {
    throw CompileError("kernel '" + kernel + "' has too many parameters");
  }
  mc_abi::Program& program = image.program();
  const std::vector<std::uint64_t> facts(program.facts, program.facts + program.fact_count);
  msl::Reflection reflection = msl::reflect(kernel, lowered, facts);
  info = std::move(reflection.info);
  slots = std::move(reflection.slots);
  program.log = Dispatch::log;
  program.checking = !symbols.empty();

  std::uint64_t declared = 0;
  for (mc_abi::Variable* variable = program.variables; variable; variable = variable->next) {
    variable->offset =
        round_up(variable_bytes, std::max<std::uint64_t>(variable->alignment, spacing));
    variable_bytes = variable->offset + variable->size;
    declared += variable->size;
  }
  if (const std::uint32_t limit = Limits{}.max_threadgroup_memory; declared > limit) {
    throw CompileError("kernel '" + kernel + "' declares " + std::to_string(declared) +
                       " bytes of threadgroup memory, and the limit is " + std::to_string(limit));
  }
  info.static_threadgroup_memory = static_cast<std::uint32_t>(round_up(declared, 16));
}

const Pipeline& Pipeline::for_resources(std::span<const Binding> resources) const {
  if (resources.empty()) return *this;
  const std::string macros = format_macros(resources);
  if (macros.empty()) return *this;
  std::unique_ptr<Pipeline>& variant = variants_[macros];
  if (!variant) variant = rebuild(macros);
  return *variant;
}

}  // namespace metalcore::driver::cpu
