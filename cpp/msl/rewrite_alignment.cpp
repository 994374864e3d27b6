// `device float4* wide = (device float4*)row;` is how shaders store a row of any length, and Apple
// GPUs take such a store at any element. Ours fault, so stores through that pointer look first.
#include "msl/address_spaces.h"
#include "msl/type_names.h"

namespace metalcore::msl {
namespace {

/// Whether `pointer` is to device vectors, and starts as a cast of a variable that is to scalars.
bool views_scalars(const Syntax& s, const Variables& variables, const Variable& pointer) {
  const auto pointee = [&](const Variable& v) {
    const bool plain = v.pointers == 1 && s[v.name - 1] == "*" && s[v.name - 3] == "device";
    return plain ? builtin_type(s[v.name - 2]).value_or(BuiltinType{}) : BuiltinType{};
  };
  const Range value = pointer.initializer;
  if (value.empty() || s[value.begin] != "(" || s.next(value.begin) + 1 != value.end) return false;
  const Variable* source = variables.find(value.end - 1);
  return source && pointee(pointer).global && pointee(pointer).lanes > 1 &&
         pointee(pointer).lanes <= 4 && pointee(*source).lanes == 1 &&
         pointee(*source).scalar == pointee(pointer).scalar;
}

}  // namespace

void rewrite_alignment(Lowering& lowering, const Declaration& function) {
  const Syntax& s = lowering.s;
  std::optional<Variables> variables;
  for (Index i = function.body; i < function.range.end; ++i) {
    if (!one_of(s[i - 1], {";", "{", "}", ")", "else"})) continue;
    // `p[n] =`, `*p =` or `*(p + n) =`
    const Index name = i + (s[i] == "*") + (s[i] == "*" && s[i + 1] == "(");
    const Index end = s.next(i + 1);
    if (!s.is_word(name) || s[end] != "=" || (s[i] != "*" && s[i + 1] != "[")) continue;
    if (!variables) variables.emplace(s, function);
    const Variable* pointer = variables->find(name);
    if (!pointer || !views_scalars(s, *variables, *pointer)) continue;
    lowering.draft.prepend(i, lowering.draft.library("mc_anywhere") + "(&");
    lowering.draft.prepend(end, ")");
  }
}

}  // namespace metalcore::msl
