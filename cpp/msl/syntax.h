// Preprocessed tokens with their brackets paired: what every later stage reads.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "msl/preprocessor.h"

namespace metalcore::msl {

using Index = std::uint32_t;
inline constexpr Index kNone = ~Index{0};
inline constexpr std::size_t kMaxNesting = 256;

using Names = std::unordered_set<std::string_view>;

struct Range {
  Index begin = 0, end = 0;
  bool empty() const { return begin >= end; }
  Index size() const { return end - begin; }
};

struct Attribute {
  std::string_view name;
  Index at = 0;
  Range arguments;
};

inline bool one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}
bool is_address_space(std::string_view text);
bool is_assignment(std::string_view text);
/// A keyword after which an expression starts, such as `return`.
bool precedes_expression(std::string_view text);

/// Any index may be asked about: one outside the source is an empty token.
class Syntax {
 public:
  /// Throws CompileError for brackets that do not pair or that nest too deeply.
  explicit Syntax(Preprocessed source);

  const Preprocessed& source() const { return source_; }
  Index size() const { return static_cast<Index>(source_.tokens.size()); }
  const Token& token(Index i) const { return i < size() ? source_.tokens[i] : nothing_; }
  std::string_view operator[](Index i) const {
    return token(i).kind == Token::Kind::pragma ? "#pragma" : token(i).text;
  }
  bool is(Index i, Token::Kind kind) const { return i < size() && token(i).kind == kind; }
  bool is_word(Index i) const { return is(i, Token::Kind::identifier); }

  /// The other bracket of a pair, else kNone. `<` pairs only after the name of a template, and a
  /// `>>` that closes two lists belongs to the outer one.
  Index partner(Index i) const { return i < size() ? partners_[i] : kNone; }
  bool opens(Index i) const { return partner(i) != kNone && partner(i) > i; }
  bool closes(Index i) const { return partner(i) < i; }
  /// The token after `i`, or after the group that `i` opens.
  Index next(Index i) const { return opens(i) ? partner(i) + 1 : i + 1; }
  Range inside(Index open) const { return {open + 1, partner(open)}; }

  /// The first `text` outside any brackets; `range.end` if there is none.
  Index find(Range range, std::string_view text) const;
  /// The parts between commas; none for an empty range.
  std::vector<Range> split(Range range) const;
  /// The end of the `[[...]]`, `__attribute__((...))` or `alignas(...)` at `i`; else `i`.
  Index skip_attribute(Index i) const;
  /// Those in `[[...]]`, outside any other brackets.
  std::vector<Attribute> attributes(Range range) const;
  /// The tokens, spaced as they were written.
  std::string spell(Range range) const;

  [[noreturn]] void fail(Index at, const std::string& message) const;

 private:
  void pair_brackets();
  Names template_names() const;
  void pair_angles();

  Preprocessed source_;
  std::vector<Index> partners_;
  Token nothing_;
};

/// The start of the postfix expression that ends before `end`.
Index start_of_object(const Syntax& s, Index end);
/// Whether the `::` at `i` starts a name, and so means the global namespace.
bool starts_name(const Syntax& s, Index i);

}  // namespace metalcore::msl
