// What Metal's compiler allows in a class and g++ does not.
#include "msl/rewrite.h"
#include "msl/variables.h"

namespace metalcore::msl {
namespace {

using Kind = Declaration::Kind;

Index class_key(const Syntax& s, const Declaration& d) {
  Index i = d.head.empty() ? d.range.begin : d.head.end;
  while (i < d.body && !one_of(s[i], {"struct", "class", "union"})) i = s.next(i);
  return i;
}

bool is_anonymous(const Syntax& s, const Declaration& d) {
  return d.body == class_key(s, d) + 1 && s.next(d.body) + 1 == d.range.end;
}

/// The fields of anonymous structs within `d` that may be of a type with constructors.
void find_anonymous_fields(const Syntax& s, const Declaration& d, bool inside,
                           std::vector<Range>& types) {
  for (const Declaration& member : d.members) {
    if (member.body != kNone && s[member.body - 1] == s[class_key(s, member)]) {
      find_anonymous_fields(
          s, member, inside || (is_anonymous(s, member) && s[member.body - 1] != "union"), types);
    }
    if (!inside || member.kind != Kind::variable) continue;
    const std::vector<Variable> fields =
        variables_in(s, {member.range.begin, member.range.end - 1});
    if (fields.empty() || fields[0].pointers) continue;
    const std::string_view type = s[fields[0].name - 1];
    if (!one_of(type,
                {"float", "int", "uint", "short", "ushort", "char", "uchar", "long", "ulong"})) {
      types.push_back(fields[0].specifiers);
    }
  }
}

/// `struct Name` elsewhere, now that Name is an alias of the template `self`.
void name_template_instead(Lowering& lowering, const Declaration& type, const std::string& self) {
  const Syntax& s = lowering.s;
  for (const Declaration* d : lowering.declarations) {
    for (Index i = d->range.begin; i < d->range.end; ++i) {
      if (s[i] != s[type.name] || i == type.name || s[i - 1] != s[type.name - 1] ||
          !one_of(s[i - 1], {"struct", "class", "union"}))
        continue;
      const std::string ahead = "template <class> " + std::string(s[i - 1]) + " " + self + "; ";
      lowering.draft.prepend(
          d->range.begin,
          d < &type ? ahead + "using " + std::string(s[i]) + " = " + self + "<void>; " : "");
      lowering.draft.erase({i - 1, d->range.size() == 3 ? i + 1 : i});
    }
  }
}

// g++ refuses a field with constructors, such as a half, in an anonymous struct. It does not look
// again at one whose type depends on a template's parameter, so the class becomes a template.
void anonymous_structs(Lowering& lowering, const Declaration& d) {
  const Syntax& s = lowering.s;
  Draft& draft = lowering.draft;
  std::vector<Range> types;
  find_anonymous_fields(s, d, false, types);
  if (types.empty()) return;
  const Index key = class_key(s, d);
  const bool named = d.name < d.body;
  const std::string name(s[d.name]);
  const std::string self = d.head.empty() ? "mc_class_" + name : name;
  for (const Range type : types) {
    draft.prepend(type.begin, draft.library("mc_dependent") + "<" + self + ", ");
    draft.append(type.end - 1, ">");
  }
  if (!d.head.empty()) return;
  const std::string specifiers = draft.text(Range{d.range.begin, key});
  draft.erase({d.range.begin, key});
  draft.prepend(key, "template <class = void> ");
  if (named) {
    draft.replace(d.name, self);
    name_template_instead(lowering, d, self);
    draft.append(d.body, " using " + name + " = " + self + "; ");
    for (const Declaration& member : d.members) {
      if (member.kind == Kind::function && s[member.name] == name) draft.replace(member.name, self);
    }
  } else {
    draft.prepend(d.body, " " + self + " ");
  }
  draft.append(s.partner(d.body), (named ? "; using " + name + " = " + self + "<>; " : "; ") +
                                      specifiers + self + "<> ");
  if (s.next(d.body) + 1 == d.range.end) draft.prepend(d.range.end - 1, "mc_unused_" + name + "()");
}

// `template <>` on a member, inside its class. A plain overload is chosen by the same calls, except
// for those that give template arguments.
void member_specializations(Lowering& lowering, const Declaration& owner) {
  const Syntax& s = lowering.s;
  for (const Declaration& d : owner.members) {
    member_specializations(lowering, d);
    if (d.kind != Kind::function || d.head.size() != 3) continue;
    const Index open = s[d.name] == "operator" ? d.name + 3 : d.name + 1;
    bool given = false;
    for (Index i = 0; s[d.name] != "operator" && !given && i < s.size(); ++i) {
      given = s[i] == s[d.name] && s[i + 1] == "<" && !lowering.declared_functions.contains(i);
    }
    if (!given) {
      lowering.draft.erase(d.head);
      if (s[open] == "<") lowering.draft.erase({open, d.parameters});
    } else if (owner.head.empty() && owner.name < owner.body && d.body != kNone &&
               std::ranges::count(lowering.declarations, &owner)) {
      if (const Index word = s.find({d.head.end, d.name}, "static"); word < d.name) {
        lowering.draft.erase({word, word + 1});
      }
      lowering.draft.prepend(d.name, std::string(s[owner.name]) + "::");
      lowering.draft.move(d.range, owner.range.end - 1);
    }
  }
}

}  // namespace

void rewrite_classes(Lowering& lowering) {
  for (const Declaration* d : lowering.declarations) {
    if (d->members.empty() || d->name == kNone) continue;
    anonymous_structs(lowering, *d);
    member_specializations(lowering, *d);
  }
}

}  // namespace metalcore::msl
