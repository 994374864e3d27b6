#include "drivers/metal/library.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "drivers/metal/data_types.h"
#include "msl/inline_includes.h"

namespace metalcore::driver::metal {
namespace {

constexpr const char* kNoLogging =
    "os_log needs the 'logging' feature, which Metal has from macOS 15 on Apple silicon, and not "
    "in a virtual machine. The CPU device has it everywhere.";

/// The value of `__METAL_VERSION__`.
std::string version_macro(MTL::LanguageVersion language) {
  return std::to_string((language >> 16) * 100 + (language & 0xffff) * 10);
}

Owned<MTL::CompileOptions> compile_options(const Capabilities& capabilities, bool fast_math,
                                           bool logging) {
  auto options = create<MTL::CompileOptions>();
  options->setLanguageVersion(capabilities.language);
  if (capabilities.math_modes) {
    options->setMathMode(fast_math ? MTL::MathModeFast : MTL::MathModeSafe);
    options->setMathFloatingPointFunctions(fast_math ? MTL::MathFloatingPointFunctionsFast
                                                     : MTL::MathFloatingPointFunctionsPrecise);
  } else {
    options->setFastMathEnabled(fast_math);
  }
  if (logging) options->setEnableLogging(true);
  return options;
}

bool given_as_true(const std::string& name, std::span<const ConstantValue> constants) {
  return std::any_of(constants.begin(), constants.end(), [&](const ConstantValue& value) {
    return value.constant.name == name &&
           std::any_of(value.bytes.begin(), value.bytes.end(),
                       [](std::byte byte) { return byte != std::byte{0}; });
  });
}

std::vector<Declared> signature_of(const msl::Lowered& lowered,
                                   std::span<const ConstantValue> constants) {
  std::vector<Declared> signature;
  for (std::size_t i = 0; i < lowered.parameters.size(); ++i) {
    const std::string& condition = lowered.conditions[i];
    signature.push_back(
        {lowered.parameters[i], condition.empty() || given_as_true(condition, constants)});
  }
  return signature;
}

}  // namespace

Library::Library(MTL::Device& gpu, const Capabilities& capabilities, const msl::Source& source)
    : gpu_(gpu), capabilities_(capabilities) {
  // At run time Apple's compiler has no include path, and takes no function-like macro as an
  // option.
  msl::Inlined inlined = msl::inline_includes(source);
  dependencies_ = std::move(inlined.dependencies);
  const NS::String* string = ns_string(inlined.text);
  if (!string) throw CompileError(source.name + ": error: expected UTF-8 text");
  mentions_logging_ = inlined.text.find("os_log") != std::string::npos;

  const auto options = compile_options(capabilities, source.options.fast_math,
                                       mentions_logging_ && capabilities.logging);
  NS::Error* error = nullptr;  // Warnings set it too.
  library_ = own(gpu.newLibrary(string, options.get(), &error));
  if (!library_) {
    std::string message = text_of(error);
    if (!capabilities.logging && (message.find("os_log") != std::string::npos ||
                                  message.find("metal_logging") != std::string::npos)) {
      message += std::string("\n") + kNoLogging;
    }
    throw CompileError(message);
  }

  try {
    module_ = std::make_unique<msl::Module>(
        source, std::map<std::string, std::string>{
                    {"__METAL_VERSION__", version_macro(capabilities.language)}});
  } catch (const CompileError&) {
    // Apple accepted it, so it runs on reflection alone.
  }
  list_kernels();
}

void Library::list_kernels() {
  std::set<std::string> functions;
  const NS::Array* names = library_->functionNames();
  for (NS::UInteger i = 0, count = names ? names->count() : 0; i < count; ++i) {
    functions.insert(text_of(names->object<NS::String>(i)));
  }
  if (module_) {
    for (const std::string& name : module_->kernel_names()) {
      if (functions.erase(name)) kernel_names_.push_back(name);
    }
  }
  for (const std::string& name : functions) {
    if (unspecialized(name)->functionType() == MTL::FunctionTypeKernel)
      kernel_names_.push_back(name);
  }
}

Owned<MTL::Function> Library::unspecialized(const std::string& kernel) const {
  const NS::String* name = ns_string(kernel);
  Owned<MTL::Function> function = own(name ? library_->newFunction(name) : nullptr);
  if (!function) throw CompileError("kernel '" + kernel + "': Metal could not load the function");
  return function;
}

Owned<MTL::Function> Library::specialized(const std::string& kernel,
                                          std::span<const ConstantValue> constants) const {
  Owned<MTL::Function> function = unspecialized(kernel);
  const NS::Dictionary* wanted = function->functionConstantsDictionary();
  if (!wanted || wanted->count() == 0) return function;

  const auto values = create<MTL::FunctionConstantValues>();
  for (const auto& [constant, bytes] : constants) {
    const MTL::DataType type = data_type_of({constant.scalar, constant.lanes});
    if (type == MTL::DataTypeNone) {
      throw CompileError("kernel '" + kernel + "': function constant '" + constant.name +
                         "' is not a scalar or a vector that Metal has");
    }
    // Metal reads a vector of 3 as it lies in memory, with a fourth lane of padding.
    alignas(32) std::byte padded[32] = {};
    std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof padded), padded);
    values->setConstantValue(padded, type, NS::UInteger{constant.index});
  }
  NS::Error* error = nullptr;
  function = own(library_->newFunction(ns_string(kernel), values.get(), &error));
  if (!function) throw CompileError("kernel '" + kernel + "': " + text_of(error));
  return function;
}

std::vector<FunctionConstant> Library::function_constants(const std::string& kernel) const {
  const AutoreleasePool pool;
  std::vector<FunctionConstant> constants;
  const Owned<MTL::Function> function = unspecialized(kernel);
  if (const NS::Dictionary* used = function->functionConstantsDictionary()) {
    NS::Enumerator<NS::String>* names = used->keyEnumerator<NS::String>();
    while (const NS::String* name = names->nextObject()) {
      const auto* constant = used->object<MTL::FunctionConstant>(name);
      const Element element = element_of(constant->type());
      constants.push_back({text_of(name), static_cast<std::uint32_t>(constant->index()),
                           element.scalar, element.lanes});
    }
  }
  // Metal lists only those that the kernel uses. Other drivers accept any that the source declares.
  if (module_) {
    for (const FunctionConstant& declared : module_->function_constants()) {
      const bool listed = std::any_of(constants.begin(), constants.end(),
                                      [&](const auto& c) { return c.index == declared.index; });
      if (!listed) constants.push_back(declared);
    }
  }
  std::sort(constants.begin(), constants.end(),
            [](const auto& a, const auto& b) { return a.index < b.index; });
  return constants;
}

std::unique_ptr<driver::Pipeline> Library::make_pipeline(const std::string& kernel,
                                                         std::span<const ConstantValue> constants) {
  const AutoreleasePool pool;
  std::optional<msl::Lowered> lowered;
  if (module_) {
    const std::vector<std::string>& known = module_->kernel_names();
    try {
      if (std::find(known.begin(), known.end(), kernel) != known.end()) {
        lowered = module_->lower(kernel, constants);
      }
    } catch (const CompileError&) {
      // Metal has the last word on this kernel too.
    }
  }
  if (lowered && lowered->logs && !capabilities_.logging) {
    throw CompileError("kernel '" + kernel + "': " + kNoLogging);
  }
  const bool logs = capabilities_.logging && (lowered ? lowered->logs : mentions_logging_);
  auto pipeline = std::make_unique<Pipeline>(
      gpu_, capabilities_, kernel, *specialized(kernel, constants),
      lowered ? Signature(signature_of(*lowered, constants)) : std::nullopt, logs,
      lowered && lowered->reads_origin);
  pipeline->info.emulates_float64 = lowered && lowered->emulates_float64;
  return pipeline;
}

}  // namespace metalcore::driver::metal
