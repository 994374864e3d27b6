#include "drivers/cuda/pipeline.h"

#include <algorithm>

namespace metalcore::driver::cuda {
namespace {

// Registers are shared out among four groups of warps, so a finer bound would gain nothing.
constexpr std::uint32_t kThreadBoundStep = 128;

int attribute_of(Function function, FunctionAttribute attribute) {
  int value = 0;
  check(api.cuFuncGetAttribute(&value, attribute, function), "describe the kernel");
  return value;
}

}  // namespace

Variant::Variant(Context& context, Log& log, const Program& program, const Binary& binary,
                 Signature signature)
    : signature(std::move(signature)), module_(nullptr, Unload{context}) {
  Module module = nullptr;
  check(api.cuModuleLoadData(&module, binary.cubin.image().data()), "load the kernel");
  module_.reset(module);
  check(api.cuModuleGetFunction(&function, module, program.entry_name().c_str()),
        "load the kernel");
  max_threads = attribute_of(function, FunctionAttribute::max_threads);
  if (binary.variables_are_dynamic) dynamic_base = binary.threadgroup_variables;

  const msl::Lowered& lowered = program.lowered();
  if (binary.variables_are_dynamic ||
      std::ranges::count(lowered.parameters, AddressSpace::threadgroup, &Parameter::space) > 0) {
    const int room = context.attribute(DeviceAttribute::max_shared_memory) -
                     attribute_of(function, FunctionAttribute::static_shared_memory);
    check(api.cuFuncSetAttribute(function, FunctionAttribute::max_dynamic_shared_memory, room),
          "give the kernel its threadgroup memory");
  }
  if (lowered.logs) log.attach(module, lowered.log_formats);
}

void Variant::Unload::operator()(Module module) const {
  Context::Scope scope(context);
  api.cuModuleUnload(module);
}

Pipeline::Pipeline(const Target& target, const std::string& kernel, msl::Lowered lowered,
                   bool fast_math)
    : program_(target, kernel, std::move(lowered), fast_math), unloaded_(program_.build({})) {
  msl::Reflection reflection = msl::reflect(kernel, program_.lowered(), unloaded_->facts());
  info = std::move(reflection.info);
  info.static_threadgroup_memory = unloaded_->threadgroup_variables;
  slots_ = std::move(reflection.slots);
  likeliest_.capacities = unloaded_->capacities();
}

const Variant& Pipeline::variant(Context& context, Log& log, const Signature& signature,
                                 std::uint32_t threads) const {
  bool too_few_registers = false;
  for (const auto& variant : variants_) {
    if (variant->signature != signature) continue;
    if (threads <= variant->max_threads) return *variant;
    too_few_registers = true;
  }
  const auto load = [&](const Binary& binary) -> const Variant& {
    return *variants_.emplace_back(
        std::make_unique<Variant>(context, log, program_, binary, signature));
  };
  if (!too_few_registers) {
    const bool likeliest = signature == likeliest_;
    const Variant& unbounded = likeliest ? load(*unloaded_) : load(program_.build(signature));
    if (likeliest) unloaded_.reset();
    if (threads <= unbounded.max_threads) return unbounded;
  }
  const std::uint32_t bound =
      (threads + kThreadBoundStep - 1) / kThreadBoundStep * kThreadBoundStep;
  return load(program_.build(signature, bound));
}

}  // namespace metalcore::driver::cuda
