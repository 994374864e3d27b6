// The rules that turn MSL's tokens into C++'s. Each edits a Draft and may throw CompileError.
#pragma once

#include "msl/draft.h"
#include "msl/module.h"
#include "msl/outline.h"

namespace metalcore::msl {

/// One kernel on its way to C++.
struct Lowering {
  const Syntax& s;
  const Outline& outline;
  std::span<const ConstantValue> constants;
  std::vector<const Declaration*> declarations;  ///< Those that it needs.
  Draft draft{s};
  Lowered result{};
  Names member_names{};                            ///< Of the data members of its classes.
  Names bit_fields{};                              ///< No reference binds to these members.
  std::unordered_set<Index> declared_functions{};  ///< Where a function is named, not called.
  std::map<std::string, std::string> accessors{};  ///< Definitions that rewritten code calls.
  std::unordered_set<Index> meetings{};            ///< Statements before which lanes meet.
  std::uint32_t sites = 0;
  std::size_t copied_bytes = 0;

  /// Known once `rewrite_tokens` has run.
  bool uses_short_floats() const {
    return std::ranges::any_of(draft.names, [](std::string_view name) {
      return name.find("half") != name.npos || name.find("bfloat") != name.npos;
    });
  }
};

/// Literals, attributes, address spaces, pragmas, `::name`; refuses what is not supported.
void rewrite_tokens(Lowering& lowering, Range range);
/// Swizzles, divisors, shifts, the sites of SIMD calls, os_log.
void rewrite_expressions(Lowering& lowering, Range range);
/// `threadgroup` variables and ranges in initialisers.
void rewrite_statements(Lowering& lowering, Range body);
/// Stores of vectors through a pointer that was one to scalars.
void rewrite_alignment(Lowering& lowering, const Declaration& function);
/// Program-scope constants, function constants, members, and the parameters of SIMD overloads.
void rewrite_declarations(Lowering& lowering);
/// Anonymous structs, specialisations inside a class, conversions through half, `#pragma pack`.
void rewrite_classes(Lowering& lowering);
/// Functions and specialisations that differ only by address space.
void rewrite_overloads(Lowering& lowering);
/// Lets a half choose f(float) over f(float4), and over f of a class.
void prefer_scalar_overloads(Lowering& lowering);
/// Floats that become integers.
void rewrite_conversions(Lowering& lowering);
/// The order in which arguments and operands are evaluated.
void rewrite_order(Lowering& lowering);
/// Missing returns, constexpr that is not, and the cost of unrolling.
void rewrite_functions(Lowering& lowering);
/// `?:` between a half and another scalar. It copies text from `plain`, the draft as it was before
/// the three above, none of which changes a type.
void rewrite_conditionals(Lowering& lowering, const Draft& plain, Range range);
/// Keeps the lanes of a SIMD group in step where they share threadgroup memory with no barrier.
void rewrite_lockstep(Lowering& lowering);
/// Marks that let a target tell where the lanes of a SIMD group are. It follows all the others.
void rewrite_convergence(Lowering& lowering);

/// Reads the kernel's parameters into `result`, and returns the text of `mc_target::Kernel`.
std::string write_entry(Lowering& lowering, const KernelEntry& kernel);

}  // namespace metalcore::msl
