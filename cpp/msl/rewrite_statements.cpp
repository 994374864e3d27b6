#include "msl/rewrite.h"
#include "msl/type_names.h"
#include "msl/variables.h"

namespace metalcore::msl {
namespace {

/// The start of the statement that `i` is among the specifiers of; kNone if it is elsewhere.
Index start_of_specifiers(const Syntax& s, Index i) {
  for (int steps = 0; steps < 16; ++steps) {
    if (one_of(s[i - 1], {";", "{", "}", ":", "#pragma"})) return i;
    if (s.closes(i - 1)) {
      i = s.partner(i - 1);
      if (s[i] == "(" && s.skip_attribute(i - 1) == i - 1) return kNone;
    } else if ((s.is_word(i - 1) && !one_of(s[i - 1], {"typedef", "using"})) || s[i - 1] == "::") {
      --i;
    } else {
      return kNone;
    }
  }
  return kNone;
}

// `threadgroup T a[N];` becomes a typedef of that shape, and a reference to the driver's memory.
void threadgroup_variables(Lowering& lowering, Index keyword, Index limit) {
  const Syntax& s = lowering.s;
  Draft& draft = lowering.draft;
  const Index begin = start_of_specifiers(s, keyword);
  if (begin == kNone) return;
  const Index end = s.find({keyword, limit}, ";");
  const std::vector<Variable> variables = variables_in(s, {begin, end});
  const auto is_storage = [](const Variable& v) { return !v.pointers && !v.reference; };
  if (end == limit || std::ranges::none_of(variables, is_storage)) return;
  std::string references;
  for (const Variable& v : variables) {
    const std::string written(s[v.name]), type = "mc_type_of_" + written,
                                          tag = "mc_tag_of_" + written;
    if (!is_storage(v)) {
      s.fail(v.name,
             "'" + written +
                 "' shares a declaration with threadgroup variables; give it one of its own");
    }
    // Metal takes an initializer here, and leaves the memory uninitialised.
    if (!v.initializer.empty()) draft.erase({v.initializer.begin - 1, v.initializer.end});
    if (s[v.name + 1] == "{") draft.erase({v.name + 1, s.next(v.name + 1)});
    draft.replace(v.name, type);
    references += " struct " + tag + " {}; " + type + "& " + written +
                  " = ::mc_target::threadgroup_variable<" + type + ", " + tag + ">(\"" + written +
                  "\");";
  }
  for (Index i = begin; i < end; i = s.next(i)) {
    if (s[i] == "static") draft.erase({i, i + 1});
    draft.erase({i, s.skip_attribute(i)});
  }
  draft.prepend(begin, "typedef ");
  draft.append(end, references);
  lowering.result.uses_threadgroup_memory = true;
}

// `T a[N] = {[first ... last] = value};` is an extension of clang's; it becomes a loop.
void range_initializer(Lowering& lowering, Index dots, Index open) {
  const Syntax& s = lowering.s;
  Draft& draft = lowering.draft;
  const Index brace = open - 1, close = s.partner(open);
  if (s[brace] != "{" || s[brace - 1] != "=" || s[brace - 2] != "]" || s[close + 1] != "=" ||
      s[s.next(brace)] != ";" || s.split(s.inside(brace)).size() != 1) {
    return;
  }
  const std::string array(s[s.partner(brace - 2) - 1]);
  draft.replace(brace, "{};");
  draft.replace(open, "MC_UNROLL for (int mc_i =");
  draft.replace(dots, "; mc_i <= (");
  draft.replace(close, "); ++mc_i) " + array + "[mc_i]");
  draft.replace(s.partner(brace), "");
}

// In `uint4 v = {a, b, c};` the components that are left out are zero.
void short_initializer(Lowering& lowering, Index brace) {
  const Syntax& s = lowering.s;
  const auto type = builtin_type(s[brace - 3]);
  if (!type || !type->global || !s.is_word(brace - 2)) return;
  const std::size_t parts = s.split(s.inside(brace)).size();
  if (parts < 2 || parts >= type->lanes || s[s.partner(brace) - 1] == ",") return;
  lowering.draft.replace(
      brace, lowering.draft.library("mc_padded") + "<" + std::string(s[brace - 3]) + ">(");
  lowering.draft.replace(s.partner(brace), ")");
}

}  // namespace

void rewrite_statements(Lowering& lowering, Range body) {
  const Syntax& s = lowering.s;
  for (Index i = body.begin; i < body.end; ++i) {
    lowering.result.cases += s[i] == "case";
    if (s[i] == "threadgroup") threadgroup_variables(lowering, i, body.end);
    if (s[i] == "{" && s[i - 1] == ":" && s[s.next(i)] == ")")
      lowering.draft.names.insert("initializer_list");
    if (s[i] == "{" && s[i - 1] == "=") short_initializer(lowering, i);
    if (s[i] == "[" && s[i - 1] == "{") {
      const Index dots = s.find(s.inside(i), "...");
      if (dots < s.partner(i)) range_initializer(lowering, dots, i);
    }
  }
}

}  // namespace metalcore::msl
