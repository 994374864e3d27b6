// Directives: conditionals, the stack of included files, `#line` and pragmas.
#include "msl/preprocessor.h"

#include <charconv>
#include <deque>
#include <unordered_map>
#include <utility>

#include "metalcore/error.h"
#include "msl/expander.h"
#include "msl/includes.h"
#include "msl/integer_expression.h"
#include "msl/predefined.h"

namespace metalcore::msl {
namespace {

/// A file counts each time that it is entered, and for no less than kSmallestFile.
constexpr std::size_t kMaxBytesEntered = 4 * kMaxSourceBytes;
constexpr std::size_t kSmallestFile = 512;
constexpr std::size_t kMaxWarnings = 100;

struct Storage {
  explicit Storage(const Source& source) : files(source) {}

  IncludeResolver files;
  std::deque<std::string> made;
};

std::string describe(const Preprocessed& unit, Location at, const std::string& message) {
  const std::string file = at.file < unit.files.size() ? unit.files[at.file] : "<source>";
  return printable(file + ":" + std::to_string(at.line) + ":" + std::to_string(at.column) + ": " +
                   message);
}

std::string describe_malformed(const Lexeme& token) {
  if (token.kind == Token::Kind::string) return "missing terminating \" character";
  if (token.kind == Token::Kind::character) return "missing terminating ' character";
  return "stray " + in_quotes(token.text) + " in the source" +
         (token.text[0] == '\0' ? "; is the file saved as UTF-16 instead of UTF-8?" : "");
}

std::optional<HeaderName> header_from(std::span<const Lexeme> tokens) {
  if (tokens.size() == 1 && tokens[0].text.starts_with('"') && !tokens[0].malformed) {
    return HeaderName{std::string(tokens[0].text.substr(1, tokens[0].text.size() - 2)), false};
  }
  if (tokens.size() > 2 && tokens.front().is("<") && tokens.back().is(">")) {
    return HeaderName{spell(tokens.subspan(1, tokens.size() - 2)), true};
  }
  return std::nullopt;
}

class Preprocessor final : Expander::Host {
 public:
  Preprocessor(Storage& storage, Preprocessed& out) : storage_(storage), out_(out) {}

  void run(const std::string& definitions) {
    enter(storage_.files.main(), {});
    enter(storage_.files.add_text("<defines>", definitions), {});
    for (Lexeme token; expander_.next(token);) {
      if (token.is("_Pragma") && token.kind == Token::Kind::identifier && !pragma_operator(token)) {
        continue;
      }
      if (token.malformed) throw SourceError{token.location, describe_malformed(token)};
      if (out_.tokens.size() == kMaxTokens) {
        throw SourceError{token.location, "the source expands to more than the limit of " +
                                              std::to_string(kMaxTokens) + " tokens"};
      }
      out_.tokens.push_back(token);
    }
  }

 private:
  struct Conditional {
    Location location;
    bool taken = false;
    bool after_else = false;
  };
  struct OpenFile {
    const SourceFile* file;
    Lexer lexer;
    std::vector<Conditional> conditionals;
    std::size_t outer_items = 0;  ///< Tokens and directives met outside any conditional.
    std::string_view guard;       ///< The macro of an opening `#ifndef` that has no other branch.
  };
  struct History {
    bool entered = false;
    bool once = false;
    std::string_view guard;  ///< While this macro is defined, the file adds nothing.
  };

  OpenFile& top() { return stack_.back(); }
  Lexer& lexer() { return top().lexer; }

  bool read(Lexeme& token) override {
    while (!stack_.empty()) {
      if (!lexer().next(token)) {
        leave();
        continue;
      }
      top().outer_items += top().conditionals.empty();
      if (token.starts_line && token.is("#") && !directive(token)) continue;
      if (top().file != metal_macros_) return true;
    }
    return false;
  }

  const std::string& file_name(Location location) const override {
    return out_.files[location.file];
  }

  bool answer(const Lexeme& query, std::span<const Lexeme> operand) override {
    if (!query.is("__has_include")) return has_capability(query.text, spell(operand));
    const HeaderName header = header_operand(operand, query.location);
    if (is_metal_header(header)) return header.path.find("tensor") == std::string::npos;
    return storage_.files.find(header, stack_.empty() ? storage_.files.main() : *top().file);
  }

  std::string_view keep(std::string text) override {
    return storage_.made.emplace_back(std::move(text));
  }

  std::uint32_t file_index(const std::string& name) {
    const auto [entry, is_new] =
        file_indices_.try_emplace(name, static_cast<std::uint32_t>(out_.files.size()));
    if (is_new) out_.files.push_back(name);
    return entry->second;
  }

  void enter(const SourceFile& file, Location from) {
    if (stack_.size() > kMaxIncludeDepth) {
      throw SourceError{from, describe_too_deep(file)};
    }
    bytes_entered_ += std::max(file.clean.text.size(), kSmallestFile);
    if (bytes_entered_ > kMaxBytesEntered) {
      throw SourceError{from, "the text included exceeds the limit of " +
                                  std::to_string(kMaxBytesEntered >> 20) + " MiB"};
    }
    history_[&file].entered = true;
    stack_.push_back({&file, Lexer(file.clean, file_index(file.name))});
  }

  void leave() {
    if (!top().conditionals.empty()) {
      throw SourceError{top().conditionals.back().location, "#if has no #endif"};
    }
    if (top().outer_items == 1) history_[top().file].guard = top().guard;
    stack_.pop_back();
  }

  /// Obeys the directive that `hash` opens. True if it has put a pragma token in its place.
  bool directive(Lexeme& hash) {
    Lexeme name;
    if (!lexer().next_in_line(name)) return false;
    if (name.is("define")) {
      const std::vector<Lexeme> line = macro_operands(name);
      expander_.define(line[0].text, parse_macro(line));
    } else if (name.is("undef")) {
      expander_.undefine(macro_operands(name)[0].text);
    } else if (name.is("include") || name.is("import")) {
      include(name);
    } else if (opens_conditional(name)) {
      top().conditionals.push_back({name.location});
      if (!take_branch(name)) skip_branches();
    } else if (continues_conditional(name) || name.is("endif")) {
      if (top().conditionals.empty()) {
        throw SourceError{name.location, "#" + std::string(name.text) + " without #if"};
      }
      if (!next_branch(name)) skip_branches();
    } else if (name.is("pragma")) {
      return pragma(lexer().rest_of_line(), hash);
    } else if (name.is("line") || name.kind == Token::Kind::number) {
      renumber(name);
    } else if (name.is("error")) {
      throw SourceError{name.location, "#error " + spell(lexer().rest_of_line())};
    } else if (name.is("warning")) {
      const std::string message = "warning: " + spell(lexer().rest_of_line());
      if (out_.warnings.size() < kMaxWarnings) {
        out_.warnings.push_back(describe(out_, name.location, message));
      }
    } else {
      throw SourceError{name.location, "unknown directive " + in_quotes(name.text)};
    }
    return false;
  }

  /// The rest of a directive that must go on with a macro's name.
  std::vector<Lexeme> macro_operands(const Lexeme& name) {
    std::vector<Lexeme> line = lexer().rest_of_line();
    if (line.empty() || line[0].kind != Token::Kind::identifier) {
      throw SourceError{name.location, "expected a macro name after #" + std::string(name.text)};
    }
    return line;
  }

  /// Tests the condition of the branch that `name` opens.
  bool take_branch(const Lexeme& name) {
    bool value = true;
    if (name.text.ends_with("def")) {
      const std::string_view macro = macro_operands(name)[0].text;
      value = expander_.is_defined(macro) != name.text.ends_with("ndef");
      if (name.is("ifndef") && top().conditionals.size() == 1) top().guard = macro;
    } else if (name.is("else")) {
      lexer().rest_of_line();
    } else {
      const std::vector<Lexeme> line = expander_.expand_condition(lexer().rest_of_line());
      value = evaluate_expression(std::vector<Token>(line.begin(), line.end()),
                                  Identifiers::are_zero, name.location) != 0;
    }
    return top().conditionals.back().taken = value;
  }

  /// For `#elif`, `#else` and `#endif`. True if the lines after it are to be read.
  bool next_branch(const Lexeme& name) {
    if (name.is("endif")) {
      lexer().rest_of_line();
      top().conditionals.pop_back();
      return true;
    }
    Conditional& conditional = top().conditionals.back();
    if (conditional.after_else) {
      throw SourceError{name.location, "#" + std::string(name.text) + " after #else"};
    }
    conditional.after_else = name.is("else");
    if (top().conditionals.size() == 1) top().guard = {};
    return !conditional.taken && take_branch(name);
  }

  void skip_branches() {
    std::size_t depth = 0;
    for (Lexeme token; lexer().next(token);) {
      if (!token.starts_line || !token.is("#") || !lexer().next_in_line(token)) continue;
      if (opens_conditional(token)) {
        ++depth;
      } else if (depth > 0) {
        depth -= token.is("endif");
      } else if ((continues_conditional(token) || token.is("endif")) && next_branch(token)) {
        return;
      }
    }
  }

  HeaderName header_operand(std::span<const Lexeme> tokens, Location where) {
    std::optional<HeaderName> header = header_from(tokens);
    if (!header) header = header_from(expander_.expand({tokens.begin(), tokens.end()}));
    if (!header) throw SourceError{where, "expected \"FILE\" or <FILE>"};
    return *header;
  }

  void include(const Lexeme& name) {
    const std::optional<HeaderName> written = lexer().header_name();
    const std::vector<Lexeme> rest = lexer().rest_of_line();
    const HeaderName header = written ? *written : header_operand(rest, name.location);
    if (!written) out_.computed_includes.push_back({name.location, header.path, header.angled});
    if (is_metal_header(header)) {
      if (std::exchange(out_.includes_metal_header, true)) return;
      metal_macros_ = storage_.files.embedded("msl/stdlib/macros.h");
      if (metal_macros_) enter(*metal_macros_, name.location);
      return;
    }
    const SourceFile* file = storage_.files.find(header, *top().file);
    if (!file) throw SourceError{name.location, describe_missing(header)};
    History& history = history_[file];
    history.once |= name.is("import");
    if ((history.once && history.entered) || expander_.is_defined(history.guard)) return;
    enter(*file, name.location);
  }

  /// `#line 12 "file"`, or a compiler's `# 12 "file" flags`.
  void renumber(const Lexeme& name) {
    constexpr std::size_t kLongestName = 4096;
    std::vector<Lexeme> line = expander_.expand(lexer().rest_of_line());
    if (!name.is("line")) line.insert(line.begin(), name);
    const std::string digits(line.empty() ? "" : line[0].text);
    std::int32_t number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    const bool named = line.size() > 1;
    if (error != std::errc() || *end != '\0' ||
        (named && (!line[1].text.starts_with('"') || line[1].malformed ||
                   line[1].text.size() > kLongestName))) {
      throw SourceError{name.location, "expected a line number and an optional \"file\" in #line"};
    }
    lexer().renumber(static_cast<std::uint32_t>(number),
                     named ? file_index(unquote(line[1].text)) : name.location.file);
  }

  bool pragma_operator(Lexeme& token) {
    Lexeme open, text, close;
    if (!expander_.next(open) || !open.is("(") || !expander_.next(text) ||
        text.kind != Token::Kind::string || text.malformed || !expander_.next(close) ||
        !close.is(")")) {
      throw SourceError{token.location, "_Pragma takes a string literal in parentheses"};
    }
    std::vector<Lexeme> words;
    try {
      words = Lexer(keep(unquote(text.text))).rest_of_line();
    } catch (const SourceError& error) {
      throw SourceError{token.location, error.message};
    }
    for (Lexeme& word : words) word.location = token.location;
    return pragma(std::move(words), token);
  }

  /// Obeys a pragma meant for the preprocessor; else makes `token` the pragma and returns true.
  bool pragma(std::vector<Lexeme> words, Lexeme& token) {
    if (words.empty() || words[0].kind != Token::Kind::identifier) return false;
    if (words[0].is("once")) {
      if (!stack_.empty()) history_[top().file].once = true;
      return false;
    }
    if (words.size() == 4 && words[2].kind == Token::Kind::string &&
        (words[0].is("push_macro") || words[0].is("pop_macro"))) {
      const std::string_view name = keep(unquote(words[2].text));
      words[0].is("push_macro") ? expander_.push_definition(name) : expander_.pop_definition(name);
      return false;
    }
    // Clang expands macros in the counts of loop hints, and no macro outlives this stage.
    if (words[0].is("unroll") ||
        (words.size() > 2 && words[0].is("clang") && words[1].is("loop"))) {
      const std::ptrdiff_t head = words[0].is("unroll") ? 1 : 3;
      const std::vector<Lexeme> rest = expander_.expand({words.begin() + head, words.end()});
      words.erase(words.begin() + head, words.end());
      words.insert(words.end(), rest.begin(), rest.end());
    }
    for (const Lexeme& word : words) {
      if (word.malformed) return false;  // Free text, as in `#pragma mark Don't`.
    }
    token.kind = Token::Kind::pragma;
    token.text = keep(spell(words));
    return true;
  }

  Storage& storage_;
  Preprocessed& out_;
  Expander expander_{*this};
  std::vector<OpenFile> stack_;
  std::unordered_map<const SourceFile*, History> history_;
  std::unordered_map<std::string, std::uint32_t> file_indices_;
  const SourceFile* metal_macros_ = nullptr;  ///< Set by the first of Metal's headers.
  std::size_t bytes_entered_ = 0;
};

}  // namespace

void Preprocessed::fail(Location location, const std::string& message) const {
  throw CompileError(describe(*this, location, "error: " + message));
}

Preprocessed preprocess(const Source& source,
                        const std::map<std::string, std::string>& target_macros) {
  const auto storage = std::make_shared<Storage>(source);
  Preprocessed result;
  try {
    Preprocessor(*storage, result)
        .run(predefined_macros(target_macros, source.options.fast_math) +
             define_directives(source.options.defines));
  } catch (const SourceError& error) {
    result.fail(error.location, error.message);
  }
  result.dependencies = storage->files.take_dependencies();
  result.storage = storage;
  return result;
}

std::optional<std::int64_t> evaluate_integer(std::span<const Token> tokens) {
  try {
    return evaluate_expression(tokens, Identifiers::are_errors, {});
  } catch (const SourceError&) {
    return std::nullopt;
  }
}

}  // namespace metalcore::msl
