// Libraries, functions and pipelines. The CPU driver compiles them, so an error inside a kernel's
// body shows when its pipeline is made, where Apple's compiler would refuse the whole library.
#include <algorithm>
#include <map>
#include <optional>

#include "metal.h"
#include "msl/preprocessor.h"
#include "pose.h"
#include "reflection.h"

namespace simulator {
namespace {

namespace msl = metalcore::msl;
using metalcore::CompileError;

constexpr long kCompileFailure = 3, kCompileWarning = 4, kFunctionNotFound = 5;
/// What a kernel gets unless its attribute asks for more: short of 512, and not a power of 2.
constexpr UInteger kThreadLimit = 448;

struct CompileOptions : Object {
  UInteger language = 0;
  bool fast_arithmetic = true, fast_functions = true, logging = false;
};

struct Library : Object {
  std::unique_ptr<driver::Library> compiled;
  std::map<std::string, int, std::less<>> mentions;  ///< Of each identifier.
  bool logging = false;

  /// Whether the name appears anywhere but in its declaration.
  bool used(const std::string& name) const {
    const auto seen = mentions.find(name);
    return seen != mentions.end() && seen->second > 1;
  }
};

struct ConstantValues : Object {
  struct Value {
    UInteger type;
    std::vector<std::byte> bytes;
  };
  std::map<UInteger, Value> by_index;
};

struct Function : Object {
  Ref<Library> library;
  std::string name;
  std::optional<std::vector<metalcore::ConstantValue>> constants;  ///< Once it is specialized.
};

struct PipelineDescriptor : Object {
  Ref<Function> function;
  std::string label;
};

UInteger newest_language() {
  return pose().macos >= 26 ? 0x40000 : pose().macos >= 15 ? 0x30002 : 0x30001;
}

/// Throws for what the portable front end takes and Apple's compiler would not.
void check_tokens(const msl::Preprocessed& source, UInteger language, Library& library) {
  for (const msl::Token& token : source.tokens) {
    if (token.kind != msl::Token::Kind::identifier) continue;
    if (token.text == "double") source.fail(token.location, "'double' is not supported in Metal");
    if (token.text.starts_with("os_log") && language < 0x30002) {
      source.fail(token.location, "use of undeclared identifier '" + std::string(token.text) + "'");
    }
    const auto seen = library.mentions.find(token.text);
    if (seen == library.mentions.end()) {
      library.mentions.emplace(token.text, 1);
    } else {
      ++seen->second;
    }
  }
}

Library* new_library(const std::string& text, const CompileOptions& options, Error** out) {
  if (options.language < 0x30000 || options.language > newest_language()) {
    violation("the language version 0x%lx on macOS %ld", options.language, pose().macos);
  }
  if (options.logging && options.language < 0x30002) violation("logging needs MSL 3.2");
  if (strikes(Fault::compilation)) {
    return refuse(out, 2, "Compiler encountered an internal error (injected)");
  }
  if (text.find("\n#include <metalcore/") != std::string::npos) {
    return refuse(out, kCompileFailure, "program_source: fatal error: 'metalcore/' file not found");
  }
  msl::Source source{text, "program_source"};
  source.options.fast_math = options.fast_arithmetic || options.fast_functions;
  // Tests use this macro for a source that only "Apple's" compiler accepts.
  source.options.defines = {{"METAL_SIMULATOR", "1"}};
  Library* library = temporary<Library>();
  library->logging = options.logging;
  try {
    check_tokens(msl::preprocess(source, {}), options.language, *library);
    library->compiled = processor().compile(source);
  } catch (const CompileError& failure) {
    return refuse(out, kCompileFailure, failure.what());
  }
  refuse(out, kCompileWarning, "Compilation succeeded with: warnings");
  return retain(library), library;
}

Function* new_function(Library& library, const String* name) {
  const std::vector<std::string>& names = library.compiled->kernel_names();
  if (std::find(names.begin(), names.end(), given(name, "a name").text) == names.end())
    return nullptr;
  Function* function = make<Function>();
  function->library = &library;
  function->name = name->text;
  return function;
}

Function* specialize(Library& library, String* name, ConstantValues& values, Error** out) {
  Function* function = new_function(library, name);
  if (!function) return refuse(out, kFunctionNotFound, "Function was not found in the library");
  function->constants.emplace();
  for (const auto& constant : library.compiled->function_constants(function->name)) {
    const auto value = values.by_index.find(constant.index);
    if (value == values.by_index.end()) continue;
    if (value->second.type != data_type(constant.scalar, constant.lanes)) {
      release(function);
      return refuse(out, kCompileFailure, "Constant " + constant.name + " is of another type");
    }
    function->constants->push_back({constant, value->second.bytes});
  }
  return function;
}

void set_constant(ConstantValues& values, const void* data, UInteger type, UInteger index) {
  if (index > 65535) violation("a function constant's index is %lu", index);
  for (int s = static_cast<int>(metalcore::Scalar::boolean); data; ++s) {
    const auto scalar = static_cast<metalcore::Scalar>(s);
    if (scalar == metalcore::Scalar::float64) break;
    const UInteger lanes = type - data_type(scalar, 1) + 1;
    if (lanes < 1 || lanes > 4) continue;
    const auto* bytes = static_cast<const std::byte*>(data);
    values.by_index[index] = {type, {bytes, bytes + lanes * metalcore::size_of(scalar)}};
    return;
  }
  violation("a function constant of type %lu at %p", type, data);
}

Dictionary* constants_to_give(const Function& function) {
  auto* dictionary = temporary<Dictionary>();
  if (function.constants) return dictionary;
  for (const auto& constant : function.library->compiled->function_constants(function.name)) {
    if (function.library->used(constant.name)) {
      dictionary->entries[constant.name] = reflect(constant);
    }
  }
  return dictionary;
}

PipelineState* new_pipeline(PipelineDescriptor& descriptor, UInteger options,
                            Reflection** reflection, Error** out) {
  const Function& function = given<Function>(descriptor.function, "a pipeline's function");
  Library& library = *function.library;
  if (!constants_to_give(function)->entries.empty()) {
    violation("'%s' has function constants and was not specialized", function.name.c_str());
  }
  if (strikes(Fault::compilation)) {
    return refuse(out, 2, "Compiler encountered an internal error (injected)");
  }
  auto* pipeline = temporary<PipelineState>();
  try {
    pipeline->kernel = library.compiled->make_pipeline(
        function.name, function.constants.value_or(std::vector<metalcore::ConstantValue>()));
  } catch (const metalcore::Error& failure) {
    return refuse(out, kCompileFailure, failure.what());
  }
  const metalcore::KernelInfo& info = pipeline->kernel->info;
  if (info.static_threadgroup_memory > kMaxThreadgroupMemory) {
    return refuse(out, kCompileFailure,
                  "Threadgroup memory size exceeds the maximum allowed (32768)");
  }
  const bool asked = info.max_threads_per_threadgroup < 1024 ||
                     library.mentions.contains("max_total_threads_per_threadgroup");
  pipeline->max_threads = asked ? info.max_threads_per_threadgroup : kThreadLimit;
  pipeline->logging = library.logging;
  pipeline->label = descriptor.label;
  for (const metalcore::Parameter& parameter : info.parameters) {
    pipeline->used.push_back(library.used(parameter.name));
  }
  if (reflection && (options & 1)) *reflection = reflect(*pipeline, options & 2);
  return retain(pipeline), pipeline;
}

}  // namespace

void define_compiler(Define<Device>& device) {
  device
      .method("newLibraryWithSource:options:error:",
              [](Device&, String* source, CompileOptions* options, Error** out) {
                return new_library(given(source, "a source").text, given(options, "the options"),
                                   out);
              })
      .method("newComputePipelineStateWithDescriptor:options:reflection:error:",
              [](Device&, PipelineDescriptor* descriptor, UInteger options, Reflection** reflection,
                 Error** out) {
                return new_pipeline(given(descriptor, "a descriptor"), options, reflection, out);
              });

  Define<CompileOptions>("MTLCompileOptions")
      .allocatable()
      .method("setLanguageVersion:", [](CompileOptions& self, UInteger v) { self.language = v; })
      .method("setFastMathEnabled:",
              [](CompileOptions& self, bool fast) {
                if (pose().macos >= 15) violation("fastMathEnabled is deprecated from macOS 15");
                self.fast_arithmetic = self.fast_functions = fast;
              })
      .method(
          "setMathMode:", [](CompileOptions& self, long mode) { self.fast_arithmetic = mode != 0; },
          15)
      .method(
          "setMathFloatingPointFunctions:",
          [](CompileOptions& self, long functions) { self.fast_functions = functions != 1; }, 15)
      .method("setEnableLogging:", [](CompileOptions& self, bool on) { self.logging = on; }, 15);

  Define<Library>("MTLLibrary")
      .method("functionNames",
              [](Library& self) {
                auto* array = temporary<Array>();
                const std::vector<std::string>& names = self.compiled->kernel_names();
                for (auto name = names.rbegin(); name != names.rend(); ++name) {
                  array->items.emplace_back(string(*name));
                }
                return array;
              })
      .method("newFunctionWithName:",
              [](Library& self, String* name) { return new_function(self, name); })
      .method("newFunctionWithName:constantValues:error:",
              [](Library& self, String* name, ConstantValues* values, Error** out) {
                return specialize(self, name, given(values, "the constant values"), out);
              });

  Define<Function>("MTLFunction")
      .method("functionType", [](Function&) -> UInteger { return 3; })
      .method("functionConstantsDictionary",
              [](Function& self) { return constants_to_give(self); });

  Define<ConstantValues>("MTLFunctionConstantValues")
      .allocatable()
      .method("setConstantValue:type:atIndex:",
              [](ConstantValues& self, const void* data, UInteger type, UInteger index) {
                set_constant(self, data, type, index);
              });

  Define<PipelineDescriptor>("MTLComputePipelineDescriptor")
      .allocatable()
      .method("setComputeFunction:",
              [](PipelineDescriptor& self, Function* f) { self.function = f; })
      .method("setLabel:", [](PipelineDescriptor& self, String* label) {
        self.label = given(label, "a label").text;
      });

  Define<PipelineState>("MTLComputePipelineState")
      .method("maxTotalThreadsPerThreadgroup", [](PipelineState& self) { return self.max_threads; })
      .method("threadExecutionWidth", [](PipelineState&) -> UInteger { return 32; })
      .method("staticThreadgroupMemoryLength", [](PipelineState& self) -> UInteger {
        return self.kernel->info.static_threadgroup_memory;
      });
}

}  // namespace simulator
