// Address spaces are no part of a C++ type, so overloads that differ only by them collide.
//
// Where they do the same thing, one is kept. Where they do not, every function of that name gets a
// first parameter, mc_takes, that lists its spaces, and every call an mc_gives that lists those of
// the arguments. A template that hands on a pointer of unknown type is told by its caller in turn.
#include "msl/address_spaces.h"
#include "msl/fields.h"
#include "msl/type_names.h"

namespace metalcore::msl {
namespace {

using Kind = Declaration::Kind;

/// Where a definition starts: a body, or the `=` of `= default` or `= delete`. Else kNone.
Index definition_of(const Syntax& s, const Declaration& d) {
  if (d.body != kNone || d.parameters == kNone) return d.body;
  const Index equals = s.find({d.parameters, d.range.end}, "=");
  return equals < d.range.end && one_of(s[equals + 1], {"default", "delete"}) ? equals : kNone;
}

/// A definition without its address spaces, and with its parameters' positions for their names.
struct Overload {
  Overload(const Lowering& lowering, const Declaration& d) : signature(d.scope), shape(d.scope) {
    const Syntax& s = lowering.s;
    std::map<std::string_view, std::size_t> positions;
    std::unordered_set<Index> names;
    for (const Range part :
         d.parameters == kNone ? std::vector<Range>{} : s.split(s.inside(d.parameters))) {
      const Index name = declared_name(s, part, true);
      names.insert(name);
      positions.emplace(s[name], names.size());
    }
    const Index start = definition_of(s, d);
    const Index end = d.parameters != kNone ? s.find({d.parameters, start}, ":") : start;
    const bool is_template = !d.head.empty();
    bool pending_const = false;
    for (Index i = d.range.begin; i < end; ++i) {
      if (is_address_space(s[i])) spaces += std::string(s[i]) + ' ';
      // What a function returns tells only templates apart.
      if (d.parameters != kNone && !is_template && i < d.name) continue;
      if (lowering.draft.text(i) == "const") {
        pending_const = true;
      } else if (!lowering.draft.is_erased(i) && !names.contains(i)) {
        if (pending_const && one_of(s[i], {"*", "&"})) signature += "const ";
        if (one_of(s[i], {"*", "&", ",", ")", "("})) pending_const = false;
        signature += std::string(s[i]) + ' ';
        shape += std::string(s[i]) + ' ';
      }
    }
    if (pending_const) signature += "const";
    for (Index i = end; i < d.range.end; ++i) {
      if (is_address_space(s[i]) || s[i] == "const") continue;
      const auto position = positions.find(s[i]);
      const bool parameter = position != positions.end() && !one_of(s[i - 1], {".", "->"});
      behaviour += (parameter ? "@" + std::to_string(position->second) : std::string(s[i])) + ' ';
    }
  }

  std::string signature;  ///< As C++ sees it.
  std::string shape;      ///< The same without `const`.
  std::string spaces, behaviour;
};

class OverloadRewriter {
 public:
  explicit OverloadRewriter(Lowering& lowering)
      : lowering_(lowering), s_(lowering.s), draft_(lowering.draft) {}

  void run() {
    merge(lowering_.declarations, nullptr);
    if (selected_.empty()) return;
    for (const Declaration* d : lowering_.declarations) tell_if_generic(*d);
    for (const Declaration* d : lowering_.declarations) select(*d);
  }

 private:
  void merge(const std::vector<const Declaration*>& declarations, const Declaration* owner) {
    std::vector<std::pair<const Declaration*, Overload>> all;
    for (const Declaration* d : declarations) {
      if (definition_of(s_, *d) != kNone) all.emplace_back(d, Overload(lowering_, *d));
    }
    const auto can_select = [&](const Declaration& d) {
      return d.kind == Kind::function && s_[d.name] != "operator" &&
             !(owner && s_[d.name] == s_[owner->name]);
    };
    const auto differ = [](const Overload& a, const Overload& b) {
      return a.spaces != b.spaces && a.behaviour != b.behaviour;
    };
    std::map<std::string_view, const Overload*> by_shape, by_signature;
    for (const auto& [d, overload] : all) {
      const Overload& first = *by_shape.emplace(overload.shape, &overload).first->second;
      if (can_select(*d) && differ(overload, first)) selected_.insert(s_[d->name]);
    }
    for (const auto& [d, overload] : all) {
      const Overload& first = *by_signature.emplace(overload.signature, &overload).first->second;
      if (first.spaces != overload.spaces && !(can_select(*d) && selected_.contains(s_[d->name]))) {
        if (differ(overload, first)) {
          s_.fail(d->name,
                  "operators, constructors and specializations that differ only by address space "
                  "are supported only where they have the same body");
        }
        draft_.discard(d->range);
        continue;
      }
      std::vector<const Declaration*> members;
      for (const Declaration& member : d->members) members.push_back(&member);
      merge(members, d);
    }
  }

  void add_first(Index open, const std::string& text) {
    draft_.append(open, text + (s_[open + 1] == ")" ? "" : ", "));
  }

  /// Calls `visit` with the name and the `(` of each call in `d` that must pass an mc_gives.
  void for_each_call(const Declaration& d, const auto& visit) const {
    for (Index i = s_.next(d.parameters); d.body != kNone && i < d.range.end; ++i) {
      const Index open = s_[i + 1] == "<" ? s_.next(i + 1) : i + 1;
      if (selected_.contains(s_[i]) && s_[open] == "(") visit(i, open);
    }
  }

  /// Whether `d` has no overload, and its name is only ever called.
  bool is_only_called(const Declaration& d) const {
    for (const Declaration* user : lowering_.declarations) {
      for (Index i = user->range.begin; i < user->range.end; ++i) {
        if (i == d.name || s_[i] != s_[d.name]) continue;
        const Index open = s_[i + 1] == "<" ? s_.next(i + 1) : i + 1;
        if (lowering_.declared_functions.contains(i) || s_[open] != "(") return false;
      }
    }
    return true;
  }

  void tell_if_generic(const Declaration& d) {
    for (const Declaration& member : d.members) tell_if_generic(member);
    if (d.kind != Kind::function || d.head.size() <= 3 || s_[d.name] == "operator" ||
        s_[d.name - 1] == "::" || lowering_.outline.is_kernel(d)) {
      return;
    }
    bool generic = false;
    std::optional<AddressSpaces> spaces;
    for_each_call(d, [&](Index, Index open) {
      if (!spaces) spaces.emplace(lowering_, d, true);
      for (const Range part : s_.split(s_.inside(open)))
        generic |= spaces->of(part).find("mc_given") != std::string::npos;
    });
    if (!generic || !is_only_called(d)) return;
    selected_.insert(s_[d.name]);
    told_.insert(&d);
  }

  void select(const Declaration& d, bool member = false) {
    for (const Declaration& inner : d.members) select(inner, true);
    if (d.kind != Kind::function || draft_.is_erased(d.name)) return;
    if (told_.contains(&d)) {
      const std::string closer(s_[d.head.end - 1].substr(1));
      draft_.replace(d.head.end - 1, closer + ", class mc_given>");
      add_first(d.parameters, "mc_given");
    } else if (selected_.contains(s_[d.name])) {
      const bool has_this = (member && s_.find({d.range.begin, d.name}, "static") == d.name) ||
                            s_[d.name - 1] == "::";
      std::string codes = code_of_space(has_this ? space_of_this(s_, d) : "");
      for (const Range part : s_.split(s_.inside(d.parameters))) {
        codes += ", " + code_of_space(space_in(lowering_, part));
      }
      add_first(d.parameters, draft_.library("mc_takes") + "<" + codes + ">");
    }
    std::optional<AddressSpaces> spaces;
    for_each_call(d, [&](Index i, Index open) {
      if (!spaces) spaces.emplace(lowering_, d, told_.contains(&d));
      const Index access = i - 1 - (s_[i - 1] == "template");
      std::string codes = one_of(s_[access], {".", "->"})
                              ? spaces->of({start_of_object(s_, access), access})
                              : code_of_space(space_of_this(s_, d));
      for (const Range part : s_.split(s_.inside(open))) codes += ", " + spaces->of(part);
      add_first(open, draft_.library("mc_gives") + "<" + codes + ">()");
    });
  }

  Lowering& lowering_;
  const Syntax& s_;
  Draft& draft_;
  Names selected_;
  std::set<const Declaration*> told_;
};

bool names_class(const Lowering& lowering, std::string_view name, int aliases = 0) {
  const Declaration* const d = lowering.outline.type_named(name);
  if (!d || d->body != kNone) return d && !d->members.empty();
  for (Index i = d->range.begin; aliases < 8 && i < d->range.end; i = lowering.s.next(i)) {
    if (i != d->name && names_class(lowering, lowering.s[i], aliases + 1)) return true;
  }
  return false;
}

}  // namespace

void rewrite_overloads(Lowering& lowering) { OverloadRewriter(lowering).run(); }

// A half converts to a float, a float4 and a class by means that C++ cannot rank, and a function
// that is no template wins such a tie.
void prefer_scalar_overloads(Lowering& lowering) {
  const Syntax& s = lowering.s;
  Names friends;  // A class has named these as they are written.
  for (const Declaration* d : lowering.declarations) {
    for (const Declaration& member : d->members) {
      if (s.find(member.range, "friend") < member.range.end) friends.insert(s[member.name]);
    }
  }
  std::set<std::pair<std::string, std::size_t>> scalars;
  std::set<std::string> marked;  // Only a function's first declaration may have the default.
  for (const bool marking : {false, true}) {
    for (const Declaration* d : lowering.declarations) {
      if (d->kind != Kind::function || !d->head.empty() || s[d->name - 1] == "::" ||
          s[d->name] == "operator" || lowering.draft.is_erased(d->name) ||
          lowering.outline.is_kernel(*d) || friends.contains(s[d->name])) {
        continue;
      }
      const std::vector<Range> parts = s.split(s.inside(d->parameters));
      for (std::size_t n = 0; n < parts.size(); ++n) {
        Index first = parts[n].begin;
        while (s[first] == "const" || is_address_space(s[first])) ++first;
        const auto type = builtin_type(s[first]);
        const bool is_value = type ? type->global : names_class(lowering, s[first]);
        if (!is_value || s.find(parts[n], "*") < parts[n].end) continue;
        const std::pair place{d->scope + std::string(s[d->name]), n};
        if (type && type->lanes == 1) {
          scalars.insert(place);
        } else if (marking && scalars.contains(place)) {
          std::string signature = place.first;
          for (const Range part : parts)
            signature += ',' + type_in(s, part, declared_name(s, part, true));
          lowering.draft.prepend(d->range.begin, marked.insert(signature).second
                                                     ? "template <int = 0> "
                                                     : "template <int> ");
          break;
        }
      }
    }
  }
}

}  // namespace metalcore::msl
