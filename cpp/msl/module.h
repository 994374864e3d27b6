// The front end's face: MSL in, standard C++17 out, one kernel at a time.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "metalcore/reflection.h"
#include "msl/source.h"

namespace metalcore::msl {

/// What `#pragma METAL fp contract(...)` asked for.
enum class Contraction : std::uint8_t { unspecified, off, on };

/// One kernel as C++. A driver compiles its own primitives, then `code`, then its own entry point.
/// msl/stdlib/target.h is the contract between the three.
struct Lowered {
  /// The parts of the standard library and of the source that the kernel needs, the latter under
  /// `#line`s that name the user's files; then `mc_target::Kernel`.
  std::string code;
  /// Every parameter but the built-in inputs, with what the tokens alone tell. `reflect` adds the
  /// rest.
  std::vector<Parameter> parameters;
  /// For each of `parameters`, the text inside its `[[function_constant(...)]]`; empty if none.
  std::vector<std::string> conditions;
  /// The error, at its line, for a function that is declared and nowhere defined; else empty. It
  /// counts only if the kernel then fails to link.
  std::string undefined;
  bool synchronizes = false;  ///< It may reach a barrier or a SIMD-group or quad function.
  bool uses_threadgroup_memory = false;
  bool uses_atomics = false;
  bool logs = false;
  bool emulates_float64 = false;
  bool reads_origin = false;  ///< It has a `[[grid_origin]]`.
  std::uint32_t cases = 0;    ///< The labels in its `switch` statements.
  bool designates = false;    ///< It has `{.name = value}`, which is C++20.
  Contraction contraction = Contraction::unspecified;
  std::vector<std::string> log_formats;  ///< By the id that `mc_target::log` gets.
};

/// A preprocessed source, split into declarations. Immutable, so any thread may use it.
class Module {
 public:
  /// Throws CompileError.
  Module(const Source& source, const std::map<std::string, std::string>& target_macros);
  ~Module();

  const std::vector<std::string>& kernel_names() const;
  const std::vector<FunctionConstant>& function_constants() const;
  const std::vector<Dependency>& dependencies() const;
  /// Throws CompileError.
  Lowered lower(const std::string& kernel, std::span<const ConstantValue> constants) const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

struct Reflection {
  /// `static_threadgroup_memory` is left for the driver. `max_threads_per_threadgroup` is 1024, or
  /// what the kernel's attribute says.
  KernelInfo info;
  /// For each of `info.parameters`, its place in `Lowered::parameters`.
  std::vector<std::uint32_t> slots;
};

/// `facts` is the compiled value of `mc_target::Kernel::facts`.
Reflection reflect(const std::string& kernel, const Lowered& lowered,
                   std::span<const std::uint64_t> facts);

/// Turns a C++ compiler's output for `lowered` into a short message about the user's source.
std::string explain_diagnostics(const std::string& kernel, const std::string& compiler_output);

/// Renders one os_log call. Each argument is 64 bits: an integer widened, or a double's bits.
std::string format_log(const std::string& format, std::span<const std::uint64_t> arguments);

}  // namespace metalcore::msl
