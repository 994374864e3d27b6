#include "msl/lexer.h"

#include <algorithm>

namespace metalcore::msl {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
constexpr auto npos = std::string_view::npos;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\f' || c == '\v'; }
constexpr bool is_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c) || c == '$' ||
         static_cast<unsigned char>(c) >= 0x80;
}

bool is_encoding_prefix(std::string_view word) {
  return word.empty() || word == "u8" || word == "u" || word == "U" || word == "L";
}

std::size_t line_ending_length(std::string_view bytes, std::size_t at) {
  if (at >= bytes.size()) return 0;
  if (bytes[at] == '\r') return bytes.substr(at, 2) == "\r\n" ? 2 : 1;
  return bytes[at] == '\n';
}

}  // namespace

CleanText::CleanText(std::string_view bytes) {
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  text.reserve(bytes.size() + 1);
  std::size_t copied = 0;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    if (bytes[at] != '\r' && bytes[at] != '\\') continue;
    std::size_t end = at;
    if (bytes[at] == '\\') {
      do ++end;
      while (end < bytes.size() && is_blank(bytes[end]));
    }
    const std::size_t ending = line_ending_length(bytes, end);
    if (ending == 0) continue;
    text += bytes.substr(copied, at - copied);
    if (bytes[at] == '\\') {
      splices.push_back(static_cast<std::uint32_t>(text.size()));
    } else {
      text += '\n';
    }
    copied = end + ending;
    at = copied - 1;
  }
  text += bytes.substr(copied);
  if (!text.ends_with('\n')) text += '\n';
}

Lexer::Lexer(const CleanText& clean, std::uint32_t file)
    : text_(clean.text), splices_(clean.splices), file_(file) {}

Location Lexer::location() {
  for (; !splices_.empty() && splices_.front() <= at_; splices_ = splices_.subspan(1)) {
    ++line_;
    line_start_ = std::max<std::size_t>(line_start_, splices_.front());
  }
  return {file_, line_, static_cast<std::uint32_t>(at_ - line_start_ + 1)};
}

void Lexer::renumber(std::uint32_t next_line, std::uint32_t file) {
  location();
  line_ = next_line - 1;
  file_ = file;
}

void Lexer::advance_over_lines(std::size_t end) {
  for (; at_ < end; ++at_) {
    if (text_[at_] != '\n') continue;
    ++line_;
    line_start_ = at_ + 1;
  }
}

void Lexer::skip_blanks() {
  for (;; space_ = true) {
    const char c = peek();
    if (is_blank(c)) {
      ++at_;
    } else if (c == '/' && peek(1) == '/') {
      at_ = std::min(text_.find('\n', at_), text_.size());
    } else if (c == '/' && peek(1) == '*') {
      const std::size_t end = text_.find("*/", at_ + 2);
      if (end == npos) throw SourceError{location(), "unterminated /* comment"};
      advance_over_lines(end + 2);
    } else if (c == kNoBreakSpace[0] && peek(1) == kNoBreakSpace[1]) {
      at_ += kNoBreakSpace.size();
    } else if (c == kByteOrderMark[0] && text_.substr(at_).starts_with(kByteOrderMark)) {
      at_ += kByteOrderMark.size();  // Left behind when files were concatenated.
    } else {
      return;
    }
  }
}

bool Lexer::next(Lexeme& token) {
  while (!next_in_line(token)) {
    if (at_ == text_.size()) return false;
    advance_over_lines(at_ + 1);
    starts_line_ = space_ = true;
  }
  return true;
}

bool Lexer::next_in_line(Lexeme& token) {
  skip_blanks();
  if (at_ == text_.size() || text_[at_] == '\n') return false;
  token = {};
  token.location = location();
  token.space_before = space_;
  token.starts_line = starts_line_;
  space_ = starts_line_ = false;

  const std::size_t start = at_;
  const char c = text_[at_];
  if (is_digit(c) || (c == '.' && is_digit(peek(1)))) {
    token.kind = Token::Kind::number;
    scan_number();
  } else if (is_word(c)) {
    scan_word(token);
  } else if (c == '"' || c == '\'') {
    scan_quoted(token);
  } else {
    scan_punctuation(token);
  }
  token.text = text_.substr(start, at_ - start);
  return true;
}

void Lexer::scan_word(Lexeme& token) {
  const std::size_t start = at_;
  token.kind = Token::Kind::identifier;
  while (is_word(peek()) && !(peek() == kNoBreakSpace[0] && peek(1) == kNoBreakSpace[1])) ++at_;
  if (peek() != '"' && peek() != '\'') return;
  const std::string_view word = text_.substr(start, at_ - start);
  if (is_encoding_prefix(word)) {
    scan_quoted(token);
  } else if (peek() == '"' && word.back() == 'R' &&
             is_encoding_prefix(word.substr(0, word.size() - 1))) {
    scan_raw_string(token);
  }
}

void Lexer::scan_number() {
  for (++at_;; ++at_) {
    const char c = peek();
    const int before = text_[at_ - 1] | 0x20;
    const bool exponent_sign = (c == '+' || c == '-') && (before == 'e' || before == 'p');
    const bool separator = c == '\'' && is_word(peek(1));
    if (!(is_word(c) && c != kNoBreakSpace[0]) && c != '.' && !exponent_sign && !separator) return;
  }
}

void Lexer::scan_quoted(Lexeme& token) {
  const char quote = text_[at_++];
  token.kind = quote == '"' ? Token::Kind::string : Token::Kind::character;
  while (at_ < text_.size() && text_[at_] != '\n') {
    const char c = text_[at_++];
    if (c == quote) return;
    if (c == '\\' && at_ < text_.size() && text_[at_] != '\n') ++at_;
  }
  token.malformed = true;
}

void Lexer::scan_raw_string(Lexeme& token) {
  constexpr std::size_t kMaxDelimiter = 16;
  const std::string_view head = text_.substr(at_ + 1, kMaxDelimiter + 1);
  const std::size_t length = head.find_first_of("() \\\t\n");
  if (length == npos || head[length] != '(') {
    throw SourceError{token.location, "invalid delimiter in a raw string literal"};
  }
  std::string closing = ")";
  closing.append(head.substr(0, length)).push_back('"');
  const std::size_t end = text_.find(closing, at_ + length + 2);
  if (end == npos) throw SourceError{token.location, "unterminated raw string literal"};
  token.kind = Token::Kind::string;
  advance_over_lines(end + closing.size());
}

void Lexer::scan_punctuation(Lexeme& token) {
  const char c = peek(), second = peek(1), third = peek(2);
  std::size_t length = 1;
  switch (c) {
    case '<':
    case '>':
      length = second == c ? 2 + (third == '=') : 1 + (second == '=');
      break;
    case '-':
      length = second == '>' ? 2 + (third == '*') : 1 + (second == c || second == '=');
      break;
    case '+':
    case '&':
    case '|':
      length += second == c || second == '=';
      break;
    case '.':
      length = second == '.' && third == '.' ? 3 : 1 + (second == '*');
      break;
    case ':':
    case '#':
      length += second == c;
      break;
    case '*':
    case '/':
    case '%':
    case '^':
    case '!':
    case '=':
      length += second == '=';
      break;
    default:
      token.malformed = std::string_view("(){}[],;?~").find(c) == npos;
  }
  at_ += length;
}

std::vector<Lexeme> Lexer::rest_of_line() {
  constexpr std::size_t kMaxDirectiveTokens = std::size_t{1} << 20;
  std::vector<Lexeme> tokens;
  for (Lexeme token; next_in_line(token);) {
    if (tokens.size() == kMaxDirectiveTokens) {
      throw SourceError{token.location, "the directive is longer than the limit of " +
                                            std::to_string(kMaxDirectiveTokens) + " tokens"};
    }
    tokens.push_back(token);
  }
  return tokens;
}

std::optional<HeaderName> Lexer::header_name() {
  skip_blanks();
  const bool angled = peek() == '<';
  if (!angled && peek() != '"') return std::nullopt;
  const std::size_t end = text_.find_first_of(angled ? ">\n" : "\"\n", at_ + 1);
  if (end == npos || text_[end] == '\n') return std::nullopt;
  HeaderName name{std::string(text_.substr(at_ + 1, end - at_ - 1)), angled};
  at_ = end + 1;
  return name;
}

std::string spell(std::span<const Lexeme> tokens) {
  std::string text;
  for (const Lexeme& token : tokens) {
    if (token.space_before && !text.empty()) text += ' ';
    text += token.text;
  }
  return text;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  std::string result = "'";
  return result.append(text.substr(0, kLongest)).append(text.size() > kLongest ? "...'" : "'");
}

std::string unquote(std::string_view literal) {
  std::string text;
  const std::size_t end = literal.size() - 1;
  for (std::size_t at = literal.find_first_of("\"'") + 1; at < end;) {
    char c = literal[at++];
    if (c == '\\' && at < end) {
      const bool hex = literal[at] == 'x';
      const std::string_view digits = hex ? "0123456789abcdef" : "01234567";
      const auto digit = [&] { return digits.find(static_cast<char>(literal[at] | 0x20)); };
      if (hex || digit() != npos) {
        unsigned value = 0;
        at += hex;
        for (int count = 0; at < end && count < 3 - hex && digit() != npos; ++count, ++at) {
          value = static_cast<unsigned>(value * digits.size() + digit());
        }
        c = static_cast<char>(value);
      } else {
        c = literal[at++];
        const std::size_t control = std::string_view("abfnrtv").find(c);
        if (control != npos) c = "\a\b\f\n\r\t\v"[control];
      }
    }
    text += c;
  }
  return text;
}

}  // namespace metalcore::msl
