#include "msl/outline.h"

#include <deque>

#include "msl/lexer.h"
#include "msl/type_names.h"

namespace metalcore::msl {
namespace {

using Kind = Declaration::Kind;
constexpr int kMaxAliasDepth = 8;

/// The tokens that qualify a function: all but its template head, its parameters and its body.
Range outside_body(const Declaration& d) {
  return {d.head.empty() ? d.range.begin : d.head.end, d.body == kNone ? d.range.end : d.body};
}

bool has_stage(const Syntax& s, const Declaration& d, std::string_view stage) {
  if ((d.kind != Kind::function && d.kind != Kind::instantiation) || d.name == kNone) return false;
  // A word right before the name is the return type.
  if (s.find({outside_body(d).begin, d.name}, stage) + 1 < d.name) return true;
  return std::ranges::any_of(s.attributes(outside_body(d)),
                             [&](const Attribute& a) { return a.name == stage; });
}

}  // namespace

Outline::Outline(const Syntax& syntax) : declarations(split_declarations(syntax)), s_(syntax) {
  for (const Declaration& d : declarations) {
    if (d.kind == Kind::instantiation) continue;
    for (const std::string_view name : d.names) providers_[name].push_back(&d);
  }
  for (const Declaration& d : declarations) {
    if (d.kind == Kind::structure || d.kind == Kind::assertion) {
      always_.push_back(&d);
    } else if (d.name == kNone) {
      if (d.kind == Kind::variable) s_.fail(d.range.begin, "expected a declaration");
    } else if (s_[d.name] == "operator") {
      if (d.names.empty()) add_operator(d);
    } else if (d.kind == Kind::variable) {
      for (const Attribute& attribute : s_.attributes(d.range)) {
        if (attribute.name == "function_constant") add_function_constant(d, attribute);
      }
    } else {
      add_kernel(d);
    }
  }
  for (Index i = 0; i < s_.size(); ++i) {
    if (s_[i] == "operator" && one_of(s_[i + 1], {"<<", ">>", "<<=", ">>="}) && s_[i + 2] == "(") {
      const std::vector<Range> parts = s_.split(s_.inside(i + 2));
      bool builtin = false;
      for (Index j = parts.empty() ? 0 : parts.back().begin; j && j < parts.back().end; ++j) {
        builtin |= builtin_type(s_[j]) || s_[j] == "unsigned";
      }
      shifts_by_anything |= !builtin;
    }
    if (s_.is(i, Token::Kind::pragma) && s_.token(i).text.starts_with("pack")) {
      packing_pragmas.push_back(i);
    }
    if (s_[i] == "is_function_constant_defined" && s_[i + 1] == "(") {
      optional_constants.insert(s_[s_.partner(i + 1) - 1]);
    }
  }
}

bool Outline::is_kernel(const Declaration& d) const { return has_stage(s_, d, "kernel"); }

std::string_view Outline::space_of_alias(std::string_view name) const {
  const auto found = providers_.find(name);
  if (found == providers_.end()) return {};
  const Declaration& d = *found->second.front();
  for (Index i = d.range.begin; d.kind == Kind::type && i < d.range.end; i = s_.next(i)) {
    if (is_address_space(s_[i])) return s_[i];
  }
  return {};
}

const Declaration* Outline::type_named(std::string_view name) const {
  const auto found = providers_.find(name);
  if (found == providers_.end()) return nullptr;
  const Declaration* alias = nullptr;
  for (const Declaration* d : found->second) {
    if (d->kind == Kind::type && d->body != kNone) return d;
    if (d->kind == Kind::type && !alias) alias = d;
  }
  return alias;
}

// An operator is never named, so it comes with any type of the source that its parameters name.
void Outline::add_operator(const Declaration& d) {
  bool attached = false;
  for (Index i = d.parameters; i < s_.partner(d.parameters); ++i) {
    const auto found = providers_.find(s_[i]);
    if (found == providers_.end() || found->second.front()->kind != Kind::type ||
        found->second.front()->body == kNone) {
      continue;
    }
    found->second.push_back(&d);
    attached = true;
  }
  if (!attached) always_.push_back(&d);
}

const Declaration* Outline::definition_of(const Declaration& instance) const {
  const auto found = providers_.find(s_[instance.name]);
  if (found == providers_.end()) return nullptr;
  const Declaration* best = nullptr;
  int best_score = -1;
  for (const Declaration* d : found->second) {
    if (d->kind != Kind::function || d->head.size() <= 3) continue;
    const bool same_count =
        instance.parameters != kNone && s_.split(s_.inside(instance.parameters)).size() ==
                                            s_.split(s_.inside(d->parameters)).size();
    const int score = 4 * (d->scope == instance.scope) + 2 * same_count + (d->body != kNone);
    if (score > best_score) best = d, best_score = score;
  }
  return best;
}

void Outline::add_kernel(const Declaration& d) {
  std::string name = d.scope + std::string(s_[d.name]);
  for (const std::string_view stage : {"vertex", "fragment", "mesh", "object", "intersection"}) {
    if (has_stage(s_, d, stage)) other_stages[name] = {stage, d.name};
  }
  bool renamed = false;
  for (const Attribute& attribute : s_.attributes(outside_body(d))) {
    if (attribute.name != "host_name") continue;
    name.clear();
    for (Index i = attribute.arguments.begin; i < attribute.arguments.end; ++i) {
      if (s_.is(i, Token::Kind::string)) name += s_[i].substr(1, s_[i].size() - 2);
    }
    if (name.empty()) s_.fail(attribute.at, "host_name takes a string that is not empty");
    renamed = true;
  }
  KernelEntry entry{&d, &d};
  if (d.kind == Kind::instantiation) {
    entry.function = definition_of(d);
    if (!entry.function && renamed) {
      s_.fail(d.name, "there is no function template named '" + std::string(s_[d.name]) + "'");
    }
    if (!entry.function || !(is_kernel(d) || is_kernel(*entry.function))) return;
  } else if (!is_kernel(d) || d.body == kNone || d.head.size() > 3) {
    return;
  }
  if (!renamed && s_[d.name + 1] == "<") name += s_.spell({d.name + 1, s_.next(d.name + 1)});
  if (!kernels.emplace(name, entry).second) {
    s_.fail(d.name, "there is already a kernel named '" + name + "'");
  }
  kernel_names.push_back(name);
}

// Follows the names of constants and of enumerators.
std::optional<std::int64_t> Outline::integer(Range expression, int depth) const {
  if (depth > kMaxAliasDepth || expression.size() > 64) return std::nullopt;
  std::vector<Token> tokens;
  std::deque<std::string> numbers;
  int names = 0;
  for (Index i = expression.begin; i < expression.end; ++i) {
    if (s_[i] == "::" || s_[i + 1] == "::") continue;
    tokens.push_back(s_.token(i));
    const auto found = providers_.find(s_[i]);
    if (found == providers_.end()) continue;
    if (++names > 3) return std::nullopt;
    const Declaration& d = *found->second.front();
    const Range all = d.body == kNone ? Range{d.name, d.range.end - 1} : s_.inside(d.body);
    std::int64_t since = -1;
    Range last;
    for (const Range part : s_.split(all)) {
      const Index equals = s_.find(part, "=");
      ++since;
      if (equals < part.end) last = {equals + 1, part.end}, since = 0;
      if (s_[part.begin] == s_[i]) break;
    }
    const auto base = last.empty() && d.body != kNone ? 0 : integer(last, depth + 1);
    if (!base || *base < 0 || *base > 1 << 30) return std::nullopt;
    tokens.back().kind = Token::Kind::number;
    tokens.back().text = numbers.emplace_back(std::to_string(*base + since));
  }
  return evaluate_integer(tokens);
}

bool Outline::names_type(Range type, FunctionConstant& constant, int depth) const {
  const bool is_unsigned = s_.find(type, "unsigned") < type.end;
  for (Index i = type.begin; i < type.end && depth <= kMaxAliasDepth; i = s_.next(i)) {
    const std::string name = (is_unsigned ? "u" : "") + std::string(s_[i]);
    if (const auto builtin = builtin_type(name); builtin && builtin->global) {
      constant.scalar = builtin->scalar;
      constant.lanes = builtin->lanes;
      return true;
    }
    if (s_[i] == "vec" && s_.opens(i + 1)) {
      const std::vector<Range> parts = s_.split(s_.inside(i + 1));
      const std::int64_t lanes = parts.size() == 2 ? integer(parts[1]).value_or(0) : 0;
      if (lanes < 2 || lanes > 4 || !names_type(parts[0], constant, depth + 1)) return false;
      constant.lanes = static_cast<std::uint32_t>(lanes);
      return true;
    }
    const auto found = providers_.find(s_[i]);
    if (found == providers_.end() || found->second.front()->kind != Kind::type) continue;
    const Declaration& d = *found->second.front();
    if (d.body != kNone) return false;
    return names_type(s_[d.range.begin] == "using" ? Range{d.name + 1, d.range.end}
                                                   : Range{d.range.begin, d.name},
                      constant, depth + 1);
  }
  constant.scalar = Scalar::uint32;
  return is_unsigned;
}

void Outline::add_function_constant(const Declaration& d, const Attribute& attribute) {
  FunctionConstant constant{.name = std::string(s_[d.name])};
  const std::int64_t index = integer(attribute.arguments).value_or(-1);
  if (index < 0 || index > 65535) {
    s_.fail(attribute.at, "the index of function constant '" + constant.name +
                              "' must be an integer from 0 to 65535");
  }
  constant.index = static_cast<std::uint32_t>(index);
  if (!names_type({d.range.begin, d.name}, constant)) {
    s_.fail(d.name, "function constant '" + constant.name + "' must be a scalar or a vector");
  }
  constant_of[&d] = function_constants.size();
  function_constants.push_back(std::move(constant));
}

std::vector<const Declaration*> Outline::reach(std::vector<const Declaration*> roots) const {
  std::vector<bool> reached(declarations.size());
  std::vector<const Declaration*> found;
  const auto add = [&](const Declaration* d) {
    if (reached[d - declarations.data()]) return;
    reached[d - declarations.data()] = true;
    found.push_back(d);
  };
  std::ranges::for_each(roots, add);
  std::ranges::for_each(always_, add);
  Names mentioned, called;
  for (std::size_t n = 0; n < found.size(); ++n) {
    const Range range = found[n]->range;
    for (Index i = range.begin; i < range.end; ++i) {
      if (!s_.is_word(i)) continue;
      const bool member = one_of(s_[i - 1], {".", "->"});
      // A variable that happens to have a kernel's name does not bring the kernel in.
      const bool call = one_of(s_[i + 1], {"(", "<"}) || s_[i - 2] == "decltype";
      if (member || !(call ? called : mentioned).insert(s_[i]).second) continue;
      const auto providers = providers_.find(s_[i]);
      if (providers == providers_.end()) continue;
      for (const Declaration* d : providers->second) {
        if (call || !is_kernel(*d)) add(d);
      }
    }
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace metalcore::msl
