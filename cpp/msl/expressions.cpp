#include "msl/expressions.h"

#include "msl/type_names.h"

namespace metalcore::msl {
namespace {

bool is_control(std::string_view word) {
  return one_of(word, {"if", "while", "for", "switch", "constexpr"});
}

/// Whether an expression cannot reach back over the token at `i`.
bool bounds_expression(const Syntax& s, Index i) {
  if (s[i] == ")") return is_control(s[s.partner(i) - 1]);
  if (s[i] == "}") return opens_statements(s, s.partner(i));
  return i >= s.size() || s.opens(i) || is_assignment(s[i]) ||
         one_of(s[i], {";", ",", "?", ":", "return", "else", "do", "case", "#pragma"});
}

bool ends_operand(const Syntax& s, Index i) {
  while (one_of(s[i], {"++", "--"})) --i;
  if (bounds_expression(s, i)) return false;
  if (s[i] == ")") {
    const Index open = s.partner(i);
    const bool call = callee_of(s, open) != kNone || s[open - 1] == "sizeof";
    const bool one_word = open + 2 == i || s[i - 2] == "const";
    return call ||
           !(one_of(s[i - 1], {"*", "&", "unsigned"}) || (one_word && builtin_type(s[i - 1])));
  }
  if (s.is_word(i)) return !precedes_expression(s[i]) && !one_of(s[i], {"operator", "sizeof"});
  return s.closes(i) || !s.is(i, Token::Kind::punctuation);
}

/// Walks back from `i` over operands, and operators that bind at least as tightly as `least`.
Index reach_back(const Syntax& s, Index i, int least) {
  while (!bounds_expression(s, i - 1)) {
    if (const int binds = precedence(s, i - 1); binds && binds < least) break;
    i = s.closes(i - 1) ? s.partner(i - 1) : i - 1;
  }
  return i;
}

bool ends_expression(const Syntax& s, Index i) {
  return i >= s.size() || s.closes(i) || one_of(s[i], {";", ",", ":", "..."});
}

}  // namespace

Index end_of_operand(const Syntax& s, Index i) {
  for (;;) {
    while (one_of(s[i], {"-", "+", "!", "~", "*", "&", "++", "--", "sizeof", "typename"})) ++i;
    if (s[i] != "(") break;
    // Parentheses are a cast if an operand follows; before a sign, only if they hold a known type.
    const Index after = s.next(i);
    const bool operand =
        s.is_word(after) || s.is(after, Token::Kind::number) || one_of(s[after], {"!", "~", "::"});
    if (!operand && one_of(s[after], {"-", "+", "*", "&"}) && s[i - 1] != "sizeof") {
      const Index last = after - 2;
      if (one_of(s[last], {"*", "&", "unsigned"}) || builtin_type(s[last])) {
        i = after;
        continue;
      }
      if (last == i + 1 && s.is_word(last)) return kNone;
    }
    if (!operand) break;
    i = after;
  }
  if (s[i] == "::") ++i;
  if (!s.is_word(i) && s[i] != "(") return kNone;
  for (i = s.next(i);;) {
    if (one_of(s[i], {".", "->", "::"})) {
      i += s[i + 1] == "template" ? 3 : 2;
    } else if (s[i] == "<" && s.opens(i)) {
      if (!one_of(s[s.next(i)], {"(", "::", "{"})) return kNone;
      i = s.next(i);
    } else if (s.opens(i) || s[i] == "++" || s[i] == "--") {
      i = s.next(i);
    } else {
      return i;
    }
  }
}

int precedence(const Syntax& s, Index i) {
  if (!s.is(i, Token::Kind::punctuation) || s.partner(i) != kNone) return 0;
  constexpr std::pair<std::string_view, int> kOperators[] = {
      {"||", 1}, {"&&", 2}, {"|", 3}, {"^", 4},  {"&", 5},  {"==", 6},
      {"!=", 6}, {"<", 7},  {">", 7}, {"<=", 7}, {">=", 7}, {"<<", 8},
      {">>", 8}, {"+", 9},  {"-", 9}, {"*", 10}, {"/", 10}, {"%", 10}};
  for (const auto& [text, binds] : kOperators) {
    if (text == s[i]) return ends_operand(s, i - 1) ? binds : 0;
  }
  return 0;
}

Index start_of_expression(const Syntax& s, Index i) { return reach_back(s, i, 1); }

Index end_of_expression(const Syntax& s, Index i) {
  for (int open = 0;; i = s.next(i)) {
    if (s[i] == "?") ++open;
    if (open && s[i] == ":") {
      --open;
    } else if (ends_expression(s, i) && !(open && s[i] == ",")) {
      return i;
    }
  }
}

Range left_operand(const Syntax& s, Index i) { return {reach_back(s, i, precedence(s, i)), i}; }

Range right_operand(const Syntax& s, Index i) {
  const int own = precedence(s, i);
  Index end = i + 1;
  for (; !ends_expression(s, end) && s[end] != "?" && !is_assignment(s[end]); end = s.next(end)) {
    if (const int binds = precedence(s, end); binds && binds <= own) break;
  }
  return {i + 1, end};
}

Index colon_of(const Syntax& s, Index question) {
  int open = 0;
  for (Index i = question; i < s.size() && !s.closes(i) && s[i] != ";"; i = s.next(i)) {
    open += (s[i] == "?") - (s[i] == ":");
    if (!open) return i;
  }
  return kNone;
}

Index callee_of(const Syntax& s, Index open) {
  const bool arguments = s.closes(open - 1) && s[open - 1].starts_with('>');
  const Index name = arguments ? s.partner(open - 1) - 1 : open - 1;
  const bool plain = s.is_word(name) && !precedes_expression(s[name]) && !is_control(s[name]) &&
                     !one_of(s[name], {"sizeof", "decltype", "alignof", "alignas", "noexcept",
                                       "static_assert", "__attribute__", "operator"});
  return plain ? name : kNone;
}

bool opens_statements(const Syntax& s, Index i) {
  if (s[i] != "{") return false;
  Index key = i - 1;
  while (key < i && i - key < 8 && (s.is_word(key) || s[key] == ":")) {
    if (one_of(s[key--], {"struct", "class", "union", "enum"})) return false;
  }
  // Initialisers may end in nested braces too, but hold no `;`.
  Index last = s.partner(i) - 1;
  while (s[last] == "}") --last;
  return s[last] == ";" || (s[last] == "{" && one_of(s[i - 1], {")", "else", "do", ";", "}"}));
}

bool may_change(const Syntax& s, Index i) {
  Index begin = i, end = i + 1;
  for (;;) {
    if (s[end] == ".") {
      end += 2;
    } else if (s[begin - 1] == "(" && s[end] == ")" && callee_of(s, begin - 1) == kNone &&
               !is_control(s[begin - 2])) {
      --begin, ++end;
    } else {
      break;
    }
  }
  if (one_of(s[end], {"++", "--"})) return true;
  if (s[end] == "[") return false;
  return (is_assignment(s[end]) && s[begin - 1] != "*") || one_of(s[begin - 1], {"++", "--"}) ||
         (s[begin - 1] == "&" && !precedence(s, begin - 1));
}

void for_each_function(std::span<const Declaration* const> declarations,
                       const std::function<void(const Declaration&, const Declaration*)>& visit) {
  const auto walk = [&](const auto& self, const Declaration& d, const Declaration* owner) -> void {
    if (d.kind == Declaration::Kind::function && d.body != kNone) visit(d, owner);
    for (const Declaration& member : d.members) self(self, member, &d);
  };
  for (const Declaration* d : declarations) walk(walk, *d, nullptr);
}

}  // namespace metalcore::msl
