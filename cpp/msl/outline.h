// What a source offers: its kernels and function constants, and who declares each name.
#pragma once

#include <map>
#include <unordered_map>

#include "metalcore/reflection.h"
#include "msl/declarations.h"

namespace metalcore::msl {

struct KernelEntry {
  const Declaration* function = nullptr;  ///< The definition, which may be a template.
  const Declaration* instance = nullptr;  ///< What names it: `function`, or an instantiation.
};

class Outline {
 public:
  /// Throws CompileError.
  explicit Outline(const Syntax& syntax);
  Outline(const Outline&) = delete;

  /// The declarations that `roots` may need, and they themselves, in the source's order.
  std::vector<const Declaration*> reach(std::vector<const Declaration*> roots) const;
  bool declares(std::string_view name) const { return providers_.contains(name); }
  /// The address space in `typedef device float* name`; empty if `name` is no such alias.
  std::string_view space_of_alias(std::string_view name) const;
  /// The definition of a class or an enumeration, else an alias; null if there is neither.
  const Declaration* type_named(std::string_view name) const;
  bool is_kernel(const Declaration& declaration) const;

  const std::vector<Declaration> declarations;
  std::vector<std::string> kernel_names;
  std::map<std::string, KernelEntry> kernels;
  /// Functions of other stages, by name, with the stage.
  std::map<std::string, std::pair<std::string_view, Index>> other_stages;
  std::vector<FunctionConstant> function_constants;
  std::unordered_map<const Declaration*, std::size_t> constant_of;  ///< In `function_constants`.
  /// It has an `operator<<` or the like that is a template, and so could take any amount.
  bool shifts_by_anything = false;
  std::vector<Index> packing_pragmas;
  Names optional_constants;  ///< Those that `is_function_constant_defined` asks about.

 private:
  void add_kernel(const Declaration& declaration);
  void add_function_constant(const Declaration& declaration, const Attribute& attribute);
  void add_operator(const Declaration& declaration);
  const Declaration* definition_of(const Declaration& instance) const;
  std::optional<std::int64_t> integer(Range expression, int depth = 0) const;
  bool names_type(Range type, FunctionConstant& constant, int depth = 0) const;

  const Syntax& s_;
  std::unordered_map<std::string_view, std::vector<const Declaration*>> providers_;
  std::vector<const Declaration*> always_;
};

}  // namespace metalcore::msl
