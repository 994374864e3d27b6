#include "msl/integer_expression.h"

#include <charconv>
#include <utility>

#include "msl/lexer.h"

namespace metalcore::msl {
namespace {

constexpr int kMaxExpressionDepth = 256;

struct Value {
  std::uint64_t bits = 0;
  bool is_unsigned = false;

  std::int64_t as_signed() const { return static_cast<std::int64_t>(bits); }
};

std::string_view primary_spelling(std::string_view text) {
  constexpr std::pair<std::string_view, std::string_view> alternatives[] = {
      {"and", "&&"},  {"or", "||"},    {"not", "!"}, {"not_eq", "!="},
      {"bitor", "|"}, {"bitand", "&"}, {"xor", "^"}, {"compl", "~"}};
  for (const auto& [word, symbol] : alternatives) {
    if (word == text) return symbol;
  }
  return text;
}

/// 0 for anything but a binary operator.
int precedence(std::string_view op) {
  constexpr std::pair<std::string_view, int> table[] = {
      {"?", 1},  {"||", 2}, {"&&", 3}, {"|", 4},  {"^", 5},  {"&", 6},  {"==", 7},
      {"!=", 7}, {"<", 8},  {">", 8},  {"<=", 8}, {">=", 8}, {"<<", 9}, {">>", 9},
      {"+", 10}, {"-", 10}, {"*", 11}, {"/", 11}, {"%", 11}};
  for (const auto& [symbol, level] : table) {
    if (symbol == op) return level;
  }
  return 0;
}

Value parse_number(const Token& token) {
  std::string digits(token.text);
  std::erase(digits, '\'');
  const int marker = digits.size() > 1 && digits[0] == '0' ? digits[1] | 0x20 : 0;
  const int base = marker == 'x' ? 16 : marker == 'b' ? 2 : digits[0] == '0' ? 8 : 10;
  const char* const end = digits.data() + digits.size();
  Value value;
  const auto [rest, error] =
      std::from_chars(digits.data() + (base == 16 || base == 2 ? 2 : 0), end, value.bits, base);
  const std::string_view suffix(rest, static_cast<std::size_t>(end - rest));
  if (error != std::errc() || suffix.size() > 3 ||
      suffix.find_first_not_of("uUlL") != suffix.npos) {
    throw SourceError{token.location, in_quotes(token.text) + " is not a 64-bit integer"};
  }
  value.is_unsigned = suffix.find_first_of("uU") != suffix.npos || value.as_signed() < 0;
  return value;
}

Value shift(Value left, Value right, bool leftwards) {
  if (!right.is_unsigned && right.as_signed() < 0) {
    leftwards = !leftwards;
    right.bits = -right.bits;
  }
  const std::uint64_t fill = !leftwards && !left.is_unsigned && left.as_signed() < 0 ? ~0ull : 0;
  if (right.bits >= 64) return {fill, left.is_unsigned};
  return {leftwards ? left.bits << right.bits : ((left.bits ^ fill) >> right.bits) ^ fill,
          left.is_unsigned};
}

/// Division by zero gives zero: the caller has ruled it out wherever the value matters.
Value apply(std::string_view op, Value left, Value right) {
  const bool is_unsigned = left.is_unsigned || right.is_unsigned;
  const std::uint64_t a = left.bits, b = right.bits;
  const bool less = is_unsigned ? a < b : left.as_signed() < right.as_signed();
  if (op == "||") return {a || b};
  if (op == "&&") return {a && b};
  if (op == "==") return {a == b};
  if (op == "!=") return {a != b};
  if (op == "<") return {less};
  if (op == ">=") return {!less};
  if (op == "<=") return {less || a == b};
  if (op == ">") return {!less && a != b};
  if (op == "<<" || op == ">>") return shift(left, right, op == "<<");
  if (op == "|") return {a | b, is_unsigned};
  if (op == "^") return {a ^ b, is_unsigned};
  if (op == "&") return {a & b, is_unsigned};
  if (op == "+") return {a + b, is_unsigned};
  if (op == "-") return {a - b, is_unsigned};
  if (op == "*") return {a * b, is_unsigned};
  if (b == 0) return {0, is_unsigned};
  const std::uint64_t quotient =
      is_unsigned               ? a / b
      : right.as_signed() == -1 ? -a
                                : static_cast<std::uint64_t>(left.as_signed() / right.as_signed());
  return {op == "/" ? quotient : a - quotient * b, is_unsigned};
}

/// In each method, `live` is false inside an operand that `&&`, `||` or `?:` passes over.
class Evaluator {
 public:
  Evaluator(std::span<const Token> tokens, Identifiers names, Location where)
      : rest_(tokens), names_(names), where_(where) {}

  std::int64_t whole() {
    const Value value = binary(1, true, 0);
    if (!rest_.empty()) fail("expected an operator");
    return value.as_signed();
  }

 private:
  [[noreturn]] void fail(const char* expected) const {
    if (rest_.empty()) throw SourceError{where_, std::string(expected) + " in the expression"};
    throw SourceError{rest_[0].location, std::string(expected) + " in the expression, got " +
                                             in_quotes(rest_[0].text)};
  }

  std::string_view peek() const { return rest_.empty() ? "" : primary_spelling(rest_[0].text); }

  const Token& take() {
    const Token& token = rest_[0];
    rest_ = rest_.subspan(1);
    return token;
  }

  Value binary(int lowest, bool live, int depth) {
    Value left = unary(live, depth);
    while (precedence(peek()) >= lowest) {
      const std::string_view op = peek();
      const Location at = take().location;
      if (op == "?") {
        const Value yes = binary(1, live && left.bits, depth + 1);
        if (peek() != ":") fail("expected ':'");
        take();
        const Value no = binary(1, live && !left.bits, depth + 1);
        left = {left.bits ? yes.bits : no.bits, yes.is_unsigned || no.is_unsigned};
        continue;
      }
      const bool decided = (op == "&&" && !left.bits) || (op == "||" && left.bits);
      const Value right = binary(precedence(op) + 1, live && !decided, depth + 1);
      if (live && !right.bits && (op == "/" || op == "%")) {
        throw SourceError{at, "division by zero in the expression"};
      }
      left = apply(op, left, right);
    }
    return left;
  }

  Value unary(bool live, int depth) {
    if (depth > kMaxExpressionDepth) fail("nesting is deeper than the limit of 256");
    const std::string_view op = peek();
    if (op == "(") {
      take();
      const Value value = binary(1, live, depth + 1);
      if (peek() != ")") fail("expected ')'");
      take();
      return value;
    }
    if (op == "+" || op == "-" || op == "~" || op == "!") {
      take();
      const Value value = unary(live, depth + 1);
      if (op == "!") return {!value.bits};
      return {op == "+" ? value.bits : op == "-" ? -value.bits : ~value.bits, value.is_unsigned};
    }
    return literal();
  }

  Value literal() {
    const Token::Kind kind = rest_.empty() ? Token::Kind::punctuation : rest_[0].kind;
    if (kind == Token::Kind::number) return parse_number(take());
    if (kind == Token::Kind::character && unquote(peek()).size() == 1) {
      return {static_cast<std::uint64_t>(static_cast<signed char>(unquote(take().text)[0]))};
    }
    if (kind == Token::Kind::identifier &&
        (names_ == Identifiers::are_zero || peek() == "true" || peek() == "false")) {
      return {take().text == "true"};
    }
    fail("expected a value");
  }

  std::span<const Token> rest_;
  Identifiers names_;
  Location where_;
};

}  // namespace

std::int64_t evaluate_expression(std::span<const Token> tokens, Identifiers names, Location where) {
  return Evaluator(tokens, names, where).whole();
}

}  // namespace metalcore::msl
