// Translation phases 1 to 3: bytes in, preprocessing tokens out.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "msl/token.h"

namespace metalcore::msl {

/// A token with the marks that only the preprocessor needs.
struct Lexeme : Token {
  bool starts_line = false;
  bool malformed = false;  ///< A stray byte or an open quote: an error only if it is used.
  bool painted = false;    ///< A macro's name met inside its own expansion; never expands again.

  bool is(std::string_view spelling) const { return text == spelling; }
};

/// An error in the source. Whoever knows the names of the files turns it into a CompileError.
struct SourceError {
  Location location;
  std::string message;
};

/// A file with no BOM, with `\n` ending every line, and with its line splices removed.
struct CleanText {
  explicit CleanText(std::string_view bytes);

  std::string text;
  std::vector<std::uint32_t> splices;  ///< The offsets in `text` at which a splice was removed.
};

struct HeaderName {
  std::string path;
  bool angled = false;
};

/// Tokens point into the text, which must outlive them. Throws SourceError for a comment or a raw
/// string that has no end.
class Lexer {
 public:
  Lexer(const CleanText& clean, std::uint32_t file);
  /// For text that is known to hold no splice.
  explicit Lexer(std::string_view text) : text_(text) {}

  /// False at the end of the text.
  bool next(Lexeme& token);
  /// False at the end of the line, which is not passed.
  bool next_in_line(Lexeme& token);
  std::vector<Lexeme> rest_of_line();
  /// Reads `<path>` or `"path"` if one comes next on this line.
  std::optional<HeaderName> header_name();
  /// Has the effect of `#line` on the lines after this one.
  void renumber(std::uint32_t next_line, std::uint32_t file);

  std::size_t offset() const { return at_; }
  Location location();

 private:
  char peek(std::size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0';
  }
  void skip_blanks();
  void advance_over_lines(std::size_t end);
  void scan_word(Lexeme& token);
  void scan_number();
  void scan_quoted(Lexeme& token);
  void scan_raw_string(Lexeme& token);
  void scan_punctuation(Lexeme& token);

  std::string_view text_;
  std::span<const std::uint32_t> splices_;  ///< Those not yet counted in `line_`.
  std::size_t at_ = 0;
  std::size_t line_start_ = 0;
  std::uint32_t file_ = 0;
  std::uint32_t line_ = 1;
  bool starts_line_ = true;
  bool space_ = false;
};

/// For the word after a `#`.
inline bool opens_conditional(const Lexeme& name) {
  return name.is("if") || name.is("ifdef") || name.is("ifndef");
}
inline bool continues_conditional(const Lexeme& name) {
  return name.is("else") || name.is("elif") || name.is("elifdef") || name.is("elifndef");
}

/// The tokens on one line, with a space wherever there was white space between them.
std::string spell(std::span<const Lexeme> tokens);

/// `'text'` for a message, cut short if it is long.
std::string in_quotes(std::string_view text);

/// The characters that an ordinary string literal stands for.
std::string unquote(std::string_view literal);

}  // namespace metalcore::msl
