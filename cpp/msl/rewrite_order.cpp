// Metal's compiler evaluates arguments and operands from left to right, where C++ leaves the order
// open. Wherever the order could show, they are put in braces, which fix it: see stdlib/order.h.
#include "msl/expressions.h"
#include "msl/rewrite.h"
#include "msl/standard_library.h"
#include "msl/type_names.h"
#include "msl/variables.h"

namespace metalcore::msl {
namespace {

constexpr Index kMaxOrderedTokens = 2048;

/// The variable that the assignment or step at `i` changes, or changes something through.
Index changed_by(const Syntax& s, Index i) {
  const bool prefix = !is_assignment(s[i]) && !s.closes(i - 1) &&
                      (!s.is_word(i - 1) || precedes_expression(s[i - 1]));
  Index root = prefix ? i + 1 : start_of_object(s, i);
  while (root < s.size() && root != i && !s.is_word(root)) ++root;
  return root;
}

bool changes(const Syntax& s, Index i) {
  return s.is(i, Token::Kind::punctuation) && s[i - 1] != "operator" &&
         (is_assignment(s[i]) || s[i] == "++" || s[i] == "--");
}

/// The functions, by name, that may change something that outlives the call.
class Impurity {
 public:
  explicit Impurity(const Lowering& lowering) : s_(lowering.s) {
    std::unordered_multimap<std::string_view, std::string_view> callers;
    std::vector<std::string_view> found;
    for_each_function(lowering.declarations, [&](const Declaration& d, const Declaration* owner) {
      const std::string_view name = s_[d.name] == "operator" ? s_[d.name + 1] : s_[d.name];
      definitions.emplace(name, &d);
      if (lowering.outline.is_kernel(d) || !reaches_out(d, owner)) return;
      std::optional<Variables> locals;
      const bool constructs = owner && name == s_[owner->name];
      for (Index i = d.parameters; i < d.range.end; ++i) {
        if (s_[i] == "(" && callee_of(s_, i) != kNone && i != d.parameters) {
          callers.emplace(s_[callee_of(s_, i)], name);
          if (in_library(s_[callee_of(s_, i)])) found.push_back(name);
        }
        if (!changes(s_, i)) continue;
        if (!locals) locals.emplace(s_, d);
        const Index root = changed_by(s_, i);
        const Variable* v = locals->find(root);
        if (v ? v->name != root && leads_out(*v, d) : !constructs) found.push_back(name);
      }
    });
    while (!found.empty()) {
      const std::string_view name = found.back();
      found.pop_back();
      if (!names_.insert(name).second) continue;
      for (auto [at, end] = callers.equal_range(name); at != end; ++at) found.push_back(at->second);
    }
  }

  bool of(std::string_view name) const { return names_.contains(name) || in_library(name); }

  std::unordered_multimap<std::string_view, const Declaration*> definitions;

 private:
  static bool in_library(std::string_view name) {
    return (name.starts_with("atomic_") && name.find("load") == name.npos && !builtin_type(name)) ||
           one_of(name, {"sincos", "frexp", "modf"});
  }

  /// A parameter of a class's type may hold a pointer, but to suspect each would catch everything.
  bool leads_out(const Variable& v, const Declaration& d) const {
    return v.pointers || v.reference || (v.extents && v.name < d.body);
  }

  bool reaches_out(const Declaration& d, const Declaration* owner) const {
    if (owner || s_[d.name - 1] == "::") return true;
    for (Index i = d.parameters; i < s_.partner(d.parameters); ++i) {
      if (one_of(s_[i], {"*", "&", "&&", "["})) return true;
    }
    return false;
  }

  const Syntax& s_;
  Names names_;
};

class Orderer {
 public:
  Orderer(Lowering& lowering, const Impurity& impurity, const Declaration& function)
      : s_(lowering.s), draft_(lowering.draft), impurity_(impurity), function_(function) {}

  void run() {
    const Range body{s_.next(function_.parameters), function_.range.end};
    for (Index i = body.begin; i < body.end; ++i) {
      if (changes(s_, i) || (s_[i] == "(" && is_impure_call(i))) effects_.push_back(i);
    }
    if (effects_.empty()) return;
    for (Index i = body.begin; i < body.end; ++i) {
      if (one_of(s_[i], {"decltype", "sizeof", "static_assert"}) && s_[i + 1] == "(") {
        i = s_.partner(i + 1);
      } else if (s_[i] == "(") {
        call(i);
      } else if (const int binds = precedence(s_, i); binds > 2 && binds != 8) {
        operation(i);  // C++ orders `&&`, `||` and shifts itself.
      }
    }
  }

 private:
  const Variables& variables() {
    if (!variables_) variables_.emplace(s_, function_);
    return *variables_;
  }

  bool is_impure_call(Index open) {
    const Index name = callee_of(s_, open);
    if (name == kNone || builtin_type(s_[name])) return false;
    if (impurity_.of(s_[name])) return true;
    // An object that is called: a lambda, or one whose class has an `operator()` that is impure.
    const Variable* v = variables().find(name);
    return v && v->name != name && (impurity_.of("(") || s_[v->initializer.begin] == "[");
  }

  struct Effects {
    Names changed;
    bool calls = false;
    bool anything = false;  ///< It may change what it does not name: a member, or a capture.
  };

  Effects effects_in(Range range) {
    Effects effects;
    for (auto at = std::ranges::lower_bound(effects_, range.begin);
         at != effects_.end() && *at < range.end; ++at) {
      if (s_[*at] != "(") {
        effects.changed.insert(s_[changed_by(s_, *at)]);
        continue;
      }
      effects.calls = true;
      const Index name = callee_of(s_, *at), first = start_of_object(s_, name + 1);
      effects.anything |= first == name && (s_.inside(*at).empty() || variables().find(name));
      for (Index i = first; i < s_.partner(*at); ++i) {
        if (s_.is_word(i) && i != name && !builtin_type(s_[i])) effects.changed.insert(s_[i]);
      }
    }
    return effects;
  }

  bool order_shows(std::span<const Range> parts) {
    if (parts.size() < 2 || parts.back().end - parts.front().begin > kMaxOrderedTokens)
      return false;
    int calls = 0;
    for (const Range& part : parts) {
      const Effects effects = effects_in(part);
      if ((calls += effects.calls) > 1) return true;
      if (effects.changed.empty() && !effects.anything) continue;
      for (Index i = parts.front().begin; i < parts.back().end; ++i) {
        if (!s_.is_word(i) || (i >= part.begin && i < part.end)) continue;
        if (effects.changed.contains(s_[i]) || (effects.anything && !builtin_type(s_[i]))) {
          return true;
        }
      }
    }
    return false;
  }

  void operation(Index i) {
    const Range operands[] = {left_operand(s_, i), right_operand(s_, i)};
    if (operands[0].empty() || operands[1].empty() || draft_.is_erased(i) ||
        !order_shows(operands)) {
      return;
    }
    // In `T* p(...)` and `T& f(...)` the left side is a type.
    const Variable* declared = variables().find(i + 1);
    if (declared && declared->name == i + 1) return;
    const std::string op = "(" + std::string(s_[i]) + ") ";
    draft_.names.insert("MC_CALL");
    draft_.wrap({operands[0].begin, operands[1].end}, " MC_OPERANDS" + op, " MC_ORDERED ", true);
    draft_.replace(i, " MC_THEN" + op);
  }

  /// Whether some function of this name takes argument `n` by a parameter with `mark` in it.
  bool takes(std::string_view name, std::size_t n, std::string_view mark) const {
    for (auto [at, end] = impurity_.definitions.equal_range(name); at != end; ++at) {
      const std::vector<Range> parts = s_.split(s_.inside(at->second->parameters));
      if (parts.empty()) continue;
      const Range part = parts[std::min(n, parts.size() - 1)];
      for (Index i = part.begin; i < part.end && s_[i] != "="; ++i) {
        if (s_[i].starts_with(mark)) return true;
      }
    }
    return false;
  }

  void call(Index open) {
    const Index name = callee_of(s_, open), close = s_.partner(open);
    if (name == kNone || draft_.is_erased(open)) return;
    if (s_[close + 1] == "{" && name > function_.body) return;  // A local class's method.
    const std::vector<Range> arguments = s_.split(s_.inside(open));
    if (!order_shows(arguments)) return;
    draft_.names.insert("MC_CALL");
    const Variable* variable = variables().find(name);
    const bool declares = (variable && variable->name == name) || name < function_.body;
    if (declares || builtin_type(s_[name]) || one_of(s_[name], {"vec", "packed_vec", "matrix"})) {
      draft_.replace(open, " MC_PARTS ");
      draft_.replace(close, " MC_LAST_PART ");
      return;
    }

    Index first = start_of_object(s_, name + 1);
    if (s_[name - 1] == "template") first = start_of_object(s_, name - 2);
    if (s_[first - 1] == "typename" || s_[first] == "<" || s_[first].starts_with('>') ||
        !effects_in({first, name}).changed.empty()) {
      return;
    }
    for (std::size_t n = 0; n < arguments.size(); ++n) {
      const Range part = arguments[n];
      const bool null = part.size() == 1 && s_[part.begin] == "0" && takes(s_[name], n, "*");
      if (part.empty() || null || s_[part.begin] == "{" || s_[part.end - 1] == "...") return;
    }
    const bool known = impurity_.definitions.contains(s_[name]);
    const bool by_value = !variable && StandardLibrary::get().provides(s_[name]) &&
                          !impurity_.of(s_[name]) && !s_[name].starts_with("simdgroup_");
    for (std::size_t n = 0; n + 1 < arguments.size(); ++n) {
      if (known ? takes(s_[name], n, "&") : !by_value) continue;
      draft_.wrap(arguments[n], " MC_COPY (", ")");
    }
    draft_.wrap({first, close + 1}, " MC_CALL ", "", true);
    draft_.replace(open, " MC_ARGUMENTS ");
    draft_.replace(close, " MC_ORDERED ");
  }

  const Syntax& s_;
  Draft& draft_;
  const Impurity& impurity_;
  const Declaration& function_;
  std::optional<Variables> variables_;
  std::vector<Index> effects_;
};

}  // namespace

void rewrite_order(Lowering& lowering) {
  const Impurity impurity(lowering);
  for_each_function(lowering.declarations, [&](const Declaration& d, const Declaration*) {
    if (!lowering.draft.is_erased(d.body)) Orderer(lowering, impurity, d).run();
  });
}

}  // namespace metalcore::msl
