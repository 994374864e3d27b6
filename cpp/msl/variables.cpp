#include "msl/variables.h"

namespace metalcore::msl {

std::vector<Variable> variables_in(const Syntax& s, Range declaration) {
  std::vector<Variable> found;
  if (precedes_expression(s[declaration.begin])) return found;
  for (const Range part : s.split(declaration)) {
    Variable v{.name = declared_name(s, part, found.empty())};
    if (v.name == kNone) break;
    for (Index i = part.begin; i < v.name; i = std::max(s.next(i), s.skip_attribute(i))) {
      // `T (&a)[4]` declares, and `f(&a)` calls.
      const bool grouped =
          s[i] == "(" && (s[i - 1] == "decltype" ||
                          (one_of(s[i + 1], {"*", "&"}) && one_of(s[s.next(i)], {"[", "("})));
      const bool in_type = s.is_word(i) || one_of(s[i], {"::", "*", "&", "&&"}) || grouped ||
                           (s[i] == "<" && s.opens(i)) || s.skip_attribute(i) != i;
      if (!in_type) return found;
      const std::string_view mark = grouped ? s[i + 1] : s[i];
      v.pointers += mark == "*";
      v.reference |= mark.starts_with('&');
    }
    for (Index i = v.name + 1 + (s[v.name + 1] == ")"); s[i] == "["; i = s.next(i)) {
      v.extents += s.skip_attribute(i) == i;
    }
    v.specifiers = found.empty() ? Range{part.begin, v.name} : found[0].specifiers;
    v.initializer = {std::min(s.find(part, "=") + 1, part.end), part.end};
    found.push_back(v);
  }
  return found;
}

Variables::Variables(const Syntax& s, const Declaration& function) : s_(s) {
  if (function.parameters == kNone || function.body == kNone) return;
  for (const Range part : s.split(s.inside(function.parameters))) add(part, function.range.end);
  std::vector<Index> block_ends;
  for (Index i = function.body; i < s.partner(function.body); ++i) {
    if (s[i] == "{") block_ends.push_back(s.partner(i));
    if (s[i] == "}") block_ends.pop_back();
    if (!one_of(s[i], {"{", "}", ";"}) && !(s[i] == "(" && s[i - 1] == "for")) continue;
    if (!s.is_word(i + 1) && s[i + 1] != "::") continue;
    // What follows a `}` in the middle of a statement is no word, so each is scanned once.
    Index end = i + 1;
    while (s[end] != ";" && !s.closes(end) && !(s[end - 1] == "}" && s.is_word(end))) {
      end = s.next(end);
    }
    add({i + 1, end}, block_ends.back());
  }
}

void Variables::add(Range declaration, Index scope_end) {
  for (Variable& v : variables_in(s_, declaration)) {
    v.scope_end = scope_end;
    by_name_.emplace(s_[v.name], v);
  }
}

const Variable* Variables::find(Index use) const {
  const Variable* nearest = nullptr;
  for (auto [at, end] = by_name_.equal_range(s_[use]); at != end; ++at) {
    const Variable& v = at->second;
    if (v.name <= use && use < v.scope_end && (!nearest || v.name > nearest->name)) nearest = &v;
  }
  return nearest;
}

}  // namespace metalcore::msl
