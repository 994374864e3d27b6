#include "msl/module.h"

#include "metalcore/error.h"
#include "msl/rewrite.h"
#include "msl/standard_library.h"

namespace metalcore::msl {
namespace {

/// The strictest of the pragmas in the source: the drivers' compilers take one setting a kernel.
Contraction contraction_of(const Syntax& s) {
  Contraction contraction = Contraction::unspecified;
  for (const Token& token : s.source().tokens) {
    if (token.kind != Token::Kind::pragma) continue;
    std::string text(token.text);
    std::erase(text, ' ');
    if (one_of(text, {"METALfpcontract(off)", "clangfpcontract(off)", "STDCFP_CONTRACTOFF"})) {
      return Contraction::off;
    }
    if (text.starts_with("METALfpcontract(") || text.starts_with("clangfpcontract(")) {
      contraction = Contraction::on;
    }
  }
  return contraction;
}

/// Where the source has a global of a library name, that is the one it means unless it qualifies
/// it.
void leave_out_shadowed(Lowering& lowering) {
  const Syntax& s = lowering.s;
  Names shadowed;
  for (const Declaration* d : lowering.declarations) {
    for (const std::string_view name : d->names) {
      const bool overloads =
          (d->kind == Declaration::Kind::function || d->kind == Declaration::Kind::instantiation) &&
          !one_of(name, {"move", "forward", "declval"});
      if (d->scope.empty() && !overloads && s[d->name - 1] != "::" &&
          StandardLibrary::get().provides(name))
        shadowed.insert(name);
    }
  }
  for (const Declaration* d : lowering.declarations) {
    for (Index i = d->range.begin; !shadowed.empty() && i < d->range.end; ++i) {
      if (s[i - 1] == "::" || d->scope.starts_with("metal::")) shadowed.erase(s[i]);
    }
  }
  for (const std::string_view name : shadowed) lowering.draft.names.erase(name);
}

std::string undefined_function(const Lowering& lowering) {
  const Syntax& s = lowering.s;
  Names defined;
  for (const Declaration* d : lowering.declarations) {
    if (d->body != kNone) defined.insert(s[d->name]);
  }
  for (const Declaration* d : lowering.declarations) {
    if (d->kind != Declaration::Kind::function || defined.contains(s[d->name]) ||
        s[d->name - 1] == "sampler")
      continue;
    const Location at = s.token(d->name).location;
    return s.source().files[at.file] + ':' + std::to_string(at.line) + ':' +
           std::to_string(at.column) + ": error: '" + std::string(s[d->name]) +
           "' is declared but not defined. If another .metal file defines it, #include that file.";
  }
  return {};
}

/// The built-in headers have overloads for `f64`, which a kernel may reach and never call. So it
/// must be named outside them, or in a define.
bool emulates_float64(const Lowering& lowering, bool in_a_define) {
  const Syntax& s = lowering.s;
  bool software = false, named = in_a_define;
  for (const Declaration* d : lowering.declarations) {
    const std::string& file = s.source().files[s.token(d->range.begin).location.file];
    const bool header = file.starts_with("metalcore/") && file.ends_with(".h");
    software |= file == "metalcore/float64/number.h";
    for (Index i = d->range.begin; !header && !named && i < d->range.end; ++i) {
      named = s[i] == "f64";
    }
  }
  return software && named;
}

void rewrite(Lowering& lowering) {
  rewrite_declarations(lowering);
  for (const Declaration* d : lowering.declarations) rewrite_tokens(lowering, d->range);
  rewrite_overloads(lowering);
  rewrite_classes(lowering);
  for (const Declaration* d : lowering.declarations) rewrite_expressions(lowering, d->range);
  std::optional<const Draft> plain;
  if (lowering.uses_short_floats()) plain.emplace(lowering.draft);
  rewrite_conversions(lowering);
  rewrite_order(lowering);
  rewrite_functions(lowering);
  if (!plain) return;
  prefer_scalar_overloads(lowering);
  for (const Declaration* d : lowering.declarations)
    rewrite_conditionals(lowering, *plain, d->range);
}

}  // namespace

struct Module::State {
  State(Preprocessed source, bool defines_float64)
      : syntax(std::move(source)), defines_float64(defines_float64) {}

  const Syntax syntax;
  const bool defines_float64;
  const Outline outline{syntax};
  const Contraction contraction = contraction_of(syntax);
};

Module::Module(const Source& source, const std::map<std::string, std::string>& target_macros)
    : state_(std::make_unique<State>(
          preprocess(source, target_macros),
          std::ranges::any_of(source.options.defines, [](const auto& define) {
            return define.second.find("f64") != std::string::npos;
          }))) {}

Module::~Module() = default;

const std::vector<std::string>& Module::kernel_names() const {
  return state_->outline.kernel_names;
}

const std::vector<FunctionConstant>& Module::function_constants() const {
  return state_->outline.function_constants;
}

const std::vector<Dependency>& Module::dependencies() const {
  return state_->syntax.source().dependencies;
}

Lowered Module::lower(const std::string& kernel, std::span<const ConstantValue> constants) const {
  const auto& [syntax, defines_float64, outline, contraction] = *state_;
  const auto found = outline.kernels.find(kernel);
  if (found == outline.kernels.end()) {
    if (const auto other = outline.other_stages.find(kernel); other != outline.other_stages.end()) {
      const auto [stage, at] = other->second;
      syntax.fail(at, "'" + kernel + "' is a " + std::string(stage) +
                          " function, and only kernel functions are supported");
    }
    throw CompileError("there is no kernel named '" + kernel + "'");
  }
  const KernelEntry& entry = found->second;
  Lowering lowering{syntax, outline, constants, outline.reach({entry.function, entry.instance})};
  rewrite(lowering);
  rewrite_lockstep(lowering);
  rewrite_convergence(lowering);
  const std::string ending = write_entry(lowering, entry);
  std::string body;
  for (const Declaration* d : lowering.declarations) {
    if (d->kind != Declaration::Kind::instantiation) lowering.draft.print(d->range, body);
  }
  if (lowering.draft.names.contains("vec") || lowering.draft.names.contains("packed_vec")) {
    lowering.draft.names.insert("mc_wide_vectors");
  }
  leave_out_shadowed(lowering);
  const StandardLibrary::Selection library = StandardLibrary::get().select(lowering.draft.names);

  Lowered& result = lowering.result;
  result.synchronizes = library.synchronizes;
  result.uses_atomics = library.uses_atomics;
  result.emulates_float64 = emulates_float64(lowering, defines_float64);
  result.undefined = undefined_function(lowering);
  result.contraction = contraction;
  if (contraction == Contraction::off) result.code += "#define MC_NO_CONTRACTION 1\n";
  if (lowering.draft.names.contains("volatile")) result.code += "#define MC_VOLATILE 1\n";
  if (lowering.draft.names.contains("MC_COLOURS")) result.code += "#define MC_COLOURS 1\n";
  result.code += "#line 1 \"<metal_stdlib>\"\nnamespace {\nnamespace mc_source {\n" + library.code;
  if (lowering.draft.names.contains("mc_simd_namespace"))
    result.code += "namespace simd { using namespace metal; }\n";
  for (const auto& [name, definition] : lowering.accessors) result.code += definition;
  result.code += body + ending;
  return std::move(result);
}

}  // namespace metalcore::msl
