// What Metal's compiler allows in a class and g++ does not.
#include "msl/expressions.h"
#include "msl/rewrite.h"
#include "msl/type_names.h"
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

bool is_short_float(std::string_view type) { return one_of(type, {"half", "bfloat"}); }

/// The type of a parameter that is one word, perhaps const or a reference; else empty.
std::string_view type_of_value(const Syntax& s, Range parameter) {
  Index i = parameter.begin;
  while (s[i] == "const" || is_address_space(s[i])) ++i;
  return one_of(s[i + 1], {"*", "<", "::"}) ? "" : s[i];
}

bool is_scalar(std::string_view type) {
  const auto builtin = builtin_type(type);
  return builtin && builtin->global && builtin->lanes == 1;
}

// half is a class here, and C++ allows one conversion by a class in a row. So a class that converts
// from or to one scalar gets the conversions that would have gone through that, unless overloads
// that take the two would then be ambiguous.
class HalfBridges {
 public:
  explicit HalfBridges(Lowering& lowering) : s_(lowering.s), draft_(lowering.draft) {
    for_each_function(lowering.declarations, [&](const Declaration& d, const Declaration*) {
      const std::vector<Range> parts = s_.split(s_.inside(d.parameters));
      for (std::size_t n = 0; n < parts.size() && s_[d.name] != "operator"; ++n) {
        taken_[{s_[d.name], n}].insert(type_of_value(s_, parts[n]));
      }
    });
  }

  void add(const Declaration& owner) {
    const std::string name(s_[owner.name]);
    std::vector<const Declaration*> from, to;
    bool from_anything = false, to_anything = false;
    for (const Declaration& d : owner.members) {
      add(d);
      if (d.kind != Kind::function || draft_.is_erased(d.name)) continue;
      const std::vector<Range> parts = s_.split(s_.inside(d.parameters));
      const bool implicit = s_.find({d.range.begin, d.name}, "explicit") == d.name;
      if (s_[d.name] == "operator" && s_.is_word(d.name + 1)) {
        to_anything |= !d.head.empty() || !implicit;
        if (is_scalar(s_[d.name + 1]) && d.name + 2 == d.parameters) to.push_back(&d);
      } else if (s_[d.name] == name && s_[d.name - 1] != "~" && !parts.empty() &&
                 (parts.size() == 1 || s_.find(parts[1], "=") < parts[1].end)) {
        from_anything |= !d.head.empty() || !implicit;
        if (is_scalar(type_of_value(s_, parts[0]))) from.push_back(&d);
      }
    }
    if (!from_anything && from.size() == 1 && !is_overloaded(name, false)) {
      const std::string type(type_of_value(s_, s_.inside(from[0]->parameters)));
      const std::string self = draft_.bare_text(from[0]->name);
      draft_.append(from[0]->range.end - 1, " template <class mc_T, " + needs_bridge(type) +
                                                "> constexpr " + self + "(mc_T mc_v) : " + self +
                                                "(" + type + "(float(mc_v))) {} ");
    }
    if (!to_anything && to.size() == 1 && !is_overloaded({}, true)) {
      const Declaration& d = *to[0];
      const std::string type(s_[d.name + 1]);
      const std::string qualifier =
          s_.find({d.parameters, d.range.end}, "const") < d.range.end ? "const" : "";
      draft_.append(d.range.end - 1,
                    is_short_float(type)
                        ? " operator float() " + qualifier + " { return operator " + type + "(); } "
                        : " template <class mc_T, " + needs_bridge(type) + "> operator mc_T() " +
                              qualifier + " { return mc_T(operator " + type + "()); } ");
    }
  }

 private:
  /// A template parameter that admits the scalars that cannot reach `type` in one step.
  static std::string needs_bridge(const std::string& type) {
    return kLibrary + "mc_if<" + kLibrary + "mc_rank<mc_T> != 0 && " + kLibrary +
           "mc_short_float<mc_T> != " + (is_short_float(type) ? "true" : "false") + "> = 0";
  }

  /// Whether one parameter of some overloads is a scalar in one and `type`, or a half, in another.
  bool is_overloaded(std::string_view type, bool or_half) const {
    return std::ranges::any_of(taken_, [&](const auto& entry) {
      const Names& types = entry.second;
      return types.size() > 1 && std::ranges::any_of(types, is_scalar) &&
             (or_half ? std::ranges::any_of(types, is_short_float)
                      : entry.first.first != type && types.contains(type));
    });
  }

  const Syntax& s_;
  Draft& draft_;
  std::map<std::pair<std::string_view, std::size_t>, Names> taken_;
};

// Declarations are printed without the pragmas between them, so each repeats the one in force.
void keep_packing(Lowering& lowering) {
  const Syntax& s = lowering.s;
  std::vector<std::string> stack{""};
  auto d = lowering.declarations.begin();
  for (const Index i : lowering.outline.packing_pragmas) {
    const auto pack_until = [&](Index limit) {
      for (; d != lowering.declarations.end() && (*d)->range.begin < limit; ++d) {
        if ((*d)->range.end > limit)
          s.fail(limit, "#pragma pack is supported only between declarations");
        if (stack.back().empty() || (*d)->kind != Kind::type) continue;
        lowering.draft.prepend((*d)->range.begin, "MC_PRAGMA(pack(push, " + stack.back() + ")) ");
        lowering.draft.append((*d)->range.end - 1, " MC_PRAGMA(pack(pop))");
      }
    };
    pack_until(i);
    const std::string_view text = s.token(i).text;
    if (text.find("push") != text.npos) stack.push_back(stack.back());
    std::string bytes;
    std::ranges::copy_if(text, std::back_inserter(bytes),
                         [](char c) { return c >= '0' && c <= '9'; });
    if (text.find("pop") != text.npos) {
      if (stack.size() > 1) stack.pop_back();
    } else if (!bytes.empty() || text.find("push") == text.npos) {
      stack.back() = bytes;
    }
    if (i == lowering.outline.packing_pragmas.back()) pack_until(s.size());
  }
}

}  // namespace

void rewrite_classes(Lowering& lowering) {
  std::optional<HalfBridges> bridges;
  if (lowering.uses_short_floats()) bridges.emplace(lowering);
  for (const Declaration* d : lowering.declarations) {
    if (d->members.empty() || d->name == kNone) continue;
    anonymous_structs(lowering, *d);
    member_specializations(lowering, *d);
    if (bridges) bridges->add(*d);
  }
  keep_packing(lowering);
}

}  // namespace metalcore::msl
