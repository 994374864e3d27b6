#include "msl/address_spaces.h"

#include "msl/type_names.h"

namespace metalcore::msl {
namespace {
constexpr int kMaxInferenceDepth = 8;
}

std::string_view space_in(const Lowering& lowering, Range specifiers) {
  const Syntax& s = lowering.s;
  std::string_view space;
  for (Index i = specifiers.begin; i < specifiers.end && space.empty(); i = s.next(i)) {
    space = is_address_space(s[i]) ? s[i] : lowering.outline.space_of_alias(s[i]);
  }
  return space;
}

std::string_view space_of_this(const Syntax& s, const Declaration& function) {
  for (Index i = s.next(function.parameters); s.is_word(i); ++i) {
    if (is_address_space(s[i])) return s[i];
  }
  return "thread";
}

std::string code_of_space(std::string_view space) {
  constexpr std::string_view kSpaces[] = {"", "thread", "threadgroup", "device", "constant"};
  return std::to_string(std::ranges::find(kSpaces, space) - kSpaces);
}

AddressSpaces::AddressSpaces(const Lowering& lowering, const Declaration& function, bool told)
    : lowering_(lowering),
      s_(lowering.s),
      function_(function),
      variables_(s_, function),
      told_(told) {}

AddressSpaces::Place AddressSpaces::place_of(Range range, int depth) const {
  if (depth > kMaxInferenceDepth || range.size() > 256) return {};
  if (const Index question = s_.find(range, "?"); question < range.end) {
    const Index colon = s_.find({question, range.end}, ":");
    return place_of(
        s_[question + 1] == "nullptr" ? Range{colon + 1, range.end} : Range{question + 1, colon},
        depth + 1);
  }
  Place result{code_of_space("thread")};
  for (Index i = range.begin; i < range.end; ++i) {
    const bool first = i == range.begin;
    int levels = 0;
    for (; one_of(s_[i], {"&", "*", "++", "--"}); ++i) levels += (s_[i] == "&") - (s_[i] == "*");
    Place place = primary(i, depth);
    while (i < range.end) {
      if (s_[i] == "." || s_[i] == "->") {
        i += 1 + (s_[i + 1] == "template");
        place = declared(s_[i++], place);
      } else if (s_.opens(i) || one_of(s_[i], {"++", "--"})) {
        place.levels -= s_[i] == "[";
        i = s_.next(i);
      } else {
        break;
      }
    }
    place.levels += levels;
    // Arithmetic gives a pointer into its pointer operand's space, or else a temporary.
    if ((first && i >= range.end) || place.levels > 0) return place;
    if (first && place.code.size() > 1) result = place;
  }
  return result;
}

AddressSpaces::Place AddressSpaces::primary(Index& at, int depth) const {
  while (s_[at] == "::" || s_[at + 1] == "::") ++at;
  const Index i = at;
  at = s_.next(i);
  const bool named_cast = s_[i].ends_with("_cast") && s_.opens(i + 1);
  if (named_cast || (s_[i] == "(" && (s_.is_word(at) || one_of(s_[at], {"(", "&"})))) {
    const Range type = s_.inside(named_cast ? i + 1 : i);
    if (const std::string_view space = space_in(lowering_, type); !space.empty()) {
      if (!named_cast) at = s_.next(at + (s_[at] == "&"));
      return {code_of_space(space), s_[type.end - 1] != "&"};
    }
    if (named_cast) return {};
  }
  if (s_[i] == "(") return place_of(s_.inside(i), depth + 1);
  if (s_[i] == "this") return {code_of_space(space_of_this(s_, function_)), 1};
  if (!s_.is_word(i) || builtin_type(s_[i])) return {code_of_space("thread")};
  if (const Variable* local = variables_.find(i)) return variable(*local, depth);
  const bool member = lowering_.member_names.contains(s_[i]);
  return declared(s_[i], {member ? code_of_space(space_of_this(s_, function_)) : "0"});
}

AddressSpaces::Place AddressSpaces::variable(const Variable& v, int depth) const {
  const int levels = v.pointers + v.extents;
  if (const std::string_view space = space_in(lowering_, v.specifiers); !space.empty()) {
    return {code_of_space(space), levels};
  }
  if (s_.find(v.specifiers, "auto") < v.specifiers.end && !v.initializer.empty()) {
    const Place source = place_of(v.initializer, depth + 1);
    if (source.levels > 0 || v.reference || v.pointers) return source;
  }
  std::string given = "0";
  if (told_ && v.name < function_.body) {
    const std::size_t position = s_.split({function_.parameters + 1, v.name}).size();
    given = "mc_given::at(" + std::to_string(position) + ")";
  }
  if (v.pointers || v.reference) return {given, levels};
  if (v.extents || builtin_type(s_[v.specifiers.end - 1])) return {code_of_space("thread"), levels};
  // A template's parameter may stand for a pointer, which only the C++ compiler will know.
  return {"(" + kLibrary + "mc_local<decltype(" + std::string(s_[v.name]) + ")> ? 1 : " + given +
          ")"};
}

AddressSpaces::Place AddressSpaces::declared(std::string_view name, const Place& outer) const {
  std::optional<Place> agreed;
  const auto add = [&](const Place& place) {
    agreed = !agreed || agreed->code == place.code ? place : Place{};
  };
  const auto visit = [&](const auto& self, const Declaration& d) -> void {
    for (const Declaration& member : d.members) self(self, member);
    if (!std::ranges::count(d.names, name)) return;
    if (d.kind == Declaration::Kind::function) {
      const std::string_view space = space_in(lowering_, {d.range.begin, d.name});
      const bool follows_this = space == space_of_this(s_, d) && outer.code != "0";
      add({follows_this ? outer.code : code_of_space(space.empty() ? "thread" : space),
           s_[d.name - 1] == "*"});
    } else if (d.kind == Declaration::Kind::variable) {
      for (const Variable& v : variables_in(s_, {d.range.begin, d.range.end - 1})) {
        const std::string_view space = space_in(lowering_, v.specifiers);
        if (s_[v.name] != name) continue;
        add({space.empty() ? outer.code : code_of_space(space), v.pointers + v.extents});
      }
    }
  };
  for (const Declaration* d : lowering_.declarations) visit(visit, *d);
  return agreed.value_or(Place{outer.code});
}

}  // namespace metalcore::msl
