// A float that does not fit the integer it is converted to saturates on a GPU, and NaN gives 0. C++
// leaves it undefined, so each value that may be a float, on its way to a type that may be an
// integer, goes through mc_fit.
#include "msl/expressions.h"
#include "msl/rewrite.h"
#include "msl/standard_library.h"
#include "msl/type_names.h"
#include "msl/variables.h"

namespace metalcore::msl {
namespace {

using Kind = Declaration::Kind;

bool is_integer_type(std::string_view word) {
  const auto type = builtin_type(word);
  return one_of(word, {"unsigned", "signed"}) ||
         (type && type->scalar >= Scalar::int8 && type->scalar <= Scalar::uint64);
}

/// The name of the type among `specifiers`, if that is one unqualified word; else empty.
std::string_view type_word(const Syntax& s, Range specifiers) {
  std::string_view word;
  bool is_unsigned = false;
  for (Index i = specifiers.begin; i < specifiers.end; i = std::max(i + 1, s.skip_attribute(i))) {
    if (s.skip_attribute(i) != i || is_address_space(s[i]) ||
        one_of(s[i], {"const", "constexpr", "static", "inline", "volatile", "signed", "*", "&",
                      "restrict", "__restrict", "friend", "kernel"})) {
      continue;
    }
    if (s[i] == "unsigned") {
      is_unsigned = true;
    } else if (word.empty() && s.is_word(i)) {
      word = s[i];
    } else {
      return {};
    }
  }
  if (!is_unsigned) return word;
  return word == "char" ? "uchar" : word == "short" ? "ushort" : word == "long" ? "ulong" : "uint";
}

/// What is known of the names that are not local to a function.
struct Declared {
  explicit Declared(const Lowering& lowering) : s(lowering.s) {
    for (const Declaration* d : lowering.declarations) add(*d);
  }

  void add(const Declaration& d) {
    for (const Declaration& member : d.members) add(member);
    const Index first = d.head.empty() ? d.range.begin : d.head.end;
    if (d.kind == Kind::function) {
      note(s[d.name], type_word(s, {first, d.name}));
      functions.emplace(s[d.name], &d);
    } else if (d.kind == Kind::variable) {
      for (const Variable& v : variables_in(s, {first, d.range.end - 1})) {
        note(s[v.name], type_word(s, v.specifiers));
      }
    } else if (d.kind == Kind::type && d.name != kNone) {
      if (d.body == kNone && one_of(s[first], {"using", "typedef"})) aliases.insert(s[d.name]);
      if (s.find(d.range, "enum") < d.range.end) {
        for (const std::string_view name : d.names) note(name, "int");
      }
    }
    for (Index i = d.head.begin; i < d.head.end; ++i) {
      if (one_of(s[i], {"class", "typename"}) && s.is_word(i + 1)) aliases.insert(s[i + 1]);
      if (is_integer_type(s[i]) || s[i] == "bool") note(s[i + 1], "int");
    }
  }

  void note(std::string_view name, std::string_view type) {
    const auto [at, fresh] = types.emplace(name, type);
    if (!fresh && at->second != type) at->second = {};
    if (!is_integer_type(type) && type != "bool") not_integers.insert(name);
  }

  const Syntax& s;
  std::unordered_map<std::string_view, std::string_view> types;  ///< Empty where they disagree.
  Names not_integers;
  Names aliases;  ///< Of types, with the parameters of templates.
  std::unordered_multimap<std::string_view, const Declaration*> functions;
};

class Fitter {
 public:
  Fitter(Lowering& lowering, const Declared& declared, const Declaration& function)
      : s_(lowering.s),
        draft_(lowering.draft),
        declared_(declared),
        function_(function),
        variables_(s_, function) {}

  void run() {
    Index nested_until = 0;  // A lambda or a local class has returns of its own.
    for (Index i = function_.body; i < function_.range.end; ++i) {
      if (draft_.is_erased(i)) continue;
      if (one_of(s_[i], {"using", "typedef", "static_assert", "decltype", "sizeof"})) {
        i = s_[i + 1] == "(" ? s_.partner(i + 1) : s_.find({i, function_.range.end}, ";");
      } else if ((s_[i] == "[" && !s_.is_word(i - 1) && !s_.closes(i - 1) &&
                  s_.skip_attribute(i) == i && s_[i - 1] != "[") ||
                 one_of(s_[i], {"struct", "class"})) {
        nested_until = std::max(nested_until, end_of_expression(s_, i));
      } else if (s_[i] == "(") {
        parentheses(i);
      } else if (s_[i] == "return" && i > nested_until && s_[function_.name - 1] != "&") {
        const Index first = function_.head.empty() ? function_.range.begin : function_.head.end;
        fit(type_word(s_, {first, function_.name}), {i + 1, end_of_expression(s_, i + 1)});
      } else if (s_.is(i, Token::Kind::punctuation) &&
                 one_of(s_[i], {"=", "+=", "-=", "*=", "/="})) {
        assignment(i);
      }
    }
  }

 private:
  static bool is_swizzle(std::string_view name) {
    return name.size() <= 4 && (name.find_first_not_of("xyzw") == name.npos ||
                                name.find_first_not_of("rgba") == name.npos);
  }

  /// Whether the postfix expression from `i` to `end` is certainly no float.
  bool is_integer_term(Index i, Index end, int depth) const {
    if (s_.is(i, Token::Kind::number)) {
      const bool hex = s_[i].starts_with("0x") || s_[i].starts_with("0X");
      return s_[i].find_first_of(hex ? "pP" : ".eEhH") == std::string_view::npos;
    }
    Index name = i;
    for (Index j = i; j < end; j = s_.next(j)) {
      if (!one_of(s_[j], {".", "->", "::"})) continue;
      const bool lanes = s_[j] == "." && is_swizzle(s_[j + 1]);
      if (!lanes || declared_.types.contains(s_[j + 1])) name = j + 1;
    }
    if (s_[name] == "(") return is_integer(s_.inside(name), depth + 1);
    if (!s_.is_word(name) || is_integer_type(s_[name]) ||
        one_of(s_[name], {"bool", "true", "false", "nullptr", "sizeof", "this"})) {
      return true;
    }
    if (const Variable* v = name == i ? variables_.find(i) : nullptr) {
      const std::string_view type = type_word(s_, v->specifiers);
      const bool address = v->pointers && end == i + 1 && s_[i - 1] != "*";
      return address || is_integer_type(type) || type == "bool";
    }
    if (declared_.types.contains(s_[name])) return !declared_.not_integers.contains(s_[name]);
    if (s_[name + 1] == "<" && s_.opens(name + 1)) {
      return (s_[name].ends_with("_cast") || s_[name] == "as_type") &&
             is_integer_type(type_word(s_, s_.inside(name + 1)));
    }
    if (s_[name].starts_with("get_")) return true;
    return s_[name + 1] == "(" && StandardLibrary::get().provides(s_[name]) &&
           !builtin_type(s_[name]) && !s_[name].starts_with("unpack") &&
           !StandardLibrary::get().computes_at_run_time(s_[name]) &&
           is_integer(s_.inside(name + 1), depth + 1);
  }

  bool is_integer(Range range, int depth = 0) const {
    if (depth > 16) return false;
    if (const Index question = s_.find(range, "?"); question < range.end)
      range.begin = question + 1;
    bool integer = true;
    for (Index i = range.begin; i < range.end;) {
      if (s_.is(i, Token::Kind::punctuation) && s_[i] != "(") {
        const int binds = precedence(s_, i);
        const bool alone = s_.find(range, ":") == range.end && s_.find(range, ",") == range.end;
        if (binds && binds < 9 && alone) return true;  // Comparisons, and operators on bits.
        i = s_.next(i);
        continue;
      }
      const Index end = s_.is(i, Token::Kind::number) ? i + 1 : end_of_operand(s_, i);
      if (end > range.end) return false;
      const bool cast =
          s_[i] == "(" && s_.next(i) < end && !one_of(s_[s_.next(i)], {".", "[", "->"});
      integer &= cast ? is_integer_type(type_word(s_, s_.inside(i))) || s_[s_.partner(i) - 1] == "*"
                      : is_integer_term(i, end, depth);
      i = end;
    }
    return integer;
  }

  void fit(std::string_view type, Range value, std::string_view function = "mc_fit") {
    if (value.empty() || s_[value.begin] == "{" || s_[value.end - 1] == "..." ||
        s_[value.end] == "..." || !fitted_.insert(value.begin).second) {
      return;
    }
    if (!is_integer_type(type) && !(declared_.aliases.contains(type) && is_type_here(type))) return;
    if (is_integer(value)) return;
    draft_.names.insert(type);
    draft_.wrap(value, draft_.library(function) + "<" + std::string(type) + ">(", ")");
  }

  /// Whether the function uses the name, and never for a variable or with template arguments.
  bool is_type_here(std::string_view name) {
    const auto [at, fresh] = types_here_.emplace(name, false);
    for (Index i = function_.range.begin; fresh && i < function_.range.end; ++i) {
      if (s_[i] != name) continue;
      at->second = !variables_.find(i) && s_[i + 1] != "<" && !one_of(s_[i - 1], {"::", ".", "->"});
      if (!at->second) break;
    }
    return at->second && !declared_.types.contains(name);
  }

  void parentheses(Index open) {
    const Index name = callee_of(s_, open);
    const std::vector<Range> parts = s_.split(s_.inside(open));
    if (name == kNone) {
      const std::string_view type = type_word(s_, s_.inside(open));
      const Index after = s_.next(open);
      if (type.empty() || s_.closes(open - 1) || one_of(s_[after - 2], {"*", "&"}) ||
          (s_.is_word(open - 1) && !precedes_expression(s_[open - 1]))) {
        return;
      }
      const Index digits = after + one_of(s_[after], {"-", "+"});
      const Index end = s_.is(digits, Token::Kind::number) ? digits + 1 : end_of_operand(s_, after);
      if (end != kNone) fit(type, {after, end});
    } else if (s_[name] == "static_cast") {
      if (parts.size() == 1 && !one_of(s_[open - 2], {"*", "&"}))
        fit(type_word(s_, s_.inside(name + 1)), parts[0]);
    } else if (const Variable* v = variables_.find(name); v && v->name == name) {
      if (parts.size() == 1 && !v->reference) fit(type_word(s_, v->specifiers), parts[0]);
    } else if (declared_.functions.contains(s_[name])) {
      for (std::size_t n = 0; n < parts.size(); ++n) fit(parameter_type(s_[name], n), parts[n]);
    } else if (parts.size() == 1 && name + 1 == open) {
      fit(s_[name] == "unsigned" ? "uint" : s_[name], parts[0]);
    }
  }

  /// The integer type of parameter `n`, if every function of the name agrees on it.
  std::string_view parameter_type(std::string_view name, std::size_t n) const {
    std::string_view agreed;
    if (StandardLibrary::get().provides(name)) return {};
    for (auto [at, end] = declared_.functions.equal_range(name); at != end; ++at) {
      const std::vector<Range> parts = s_.split(s_.inside(at->second->parameters));
      const auto found = n < parts.size() ? variables_in(s_, parts[n]) : std::vector<Variable>();
      if (found.empty() || found[0].pointers || found[0].reference || found[0].extents) return {};
      const std::string_view type = type_word(s_, found[0].specifiers);
      if (!is_integer_type(type) || (!agreed.empty() && agreed != type)) return {};
      agreed = type;
    }
    return agreed;
  }

  void assignment(Index i) {
    if (s_[i - 1] == "operator" || s_[i - 1] == "[") return;
    Index name = start_of_object(s_, i);
    if (!s_.is_word(name)) return;
    const Variable* v = variables_.find(name);
    if (v && v->name == name && (v->reference || v->pointers || v->extents)) return;
    if (v && v->pointers && name + 1 == i && s_[name - 1] != "*") return;
    for (Index j = name; j < i; j = s_.next(j)) {
      if (s_[j] == "(") return;
      if (!one_of(s_[j], {".", "->"})) continue;
      if (!is_swizzle(s_[j + 1]) || declared_.types.contains(s_[j + 1])) name = j + 1, v = nullptr;
    }
    const auto known = declared_.types.find(s_[name]);
    std::string_view type = v ? type_word(s_, v->specifiers) : "";
    if (!v && known != declared_.types.end() && is_integer_type(known->second))
      type = known->second;
    const Range value{i + 1, end_of_expression(s_, i + 1)};
    if (s_[i] == "=") return fit(type, value);
    if (is_integer_type(type) && builtin_type(type)->lanes == 1) fit(type, value, "mc_fit_result");
  }

  const Syntax& s_;
  Draft& draft_;
  const Declared& declared_;
  const Declaration& function_;
  const Variables variables_;
  std::unordered_set<Index> fitted_;
  std::unordered_map<std::string_view, bool> types_here_;
};

}  // namespace

void rewrite_conversions(Lowering& lowering) {
  const Declared declared(lowering);
  for_each_function(lowering.declarations, [&](const Declaration& d, const Declaration*) {
    if (!lowering.draft.is_erased(d.body)) Fitter(lowering, declared, d).run();
  });
}

}  // namespace metalcore::msl
