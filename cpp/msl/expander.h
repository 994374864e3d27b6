// Macro expansion.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "msl/lexer.h"
#include "msl/macros.h"

namespace metalcore::msl {

inline constexpr int kMaxMacroNesting = 200;  ///< Of calls inside arguments.
inline constexpr std::size_t kMaxExpansionTokens = std::size_t{8} << 20;  ///< Made or copied.
inline constexpr std::size_t kMaxExpansionBytes = std::size_t{64} << 20;  ///< Of those tokens.

/// Expands the macros in a stream of tokens. Every method throws SourceError.
class Expander {
 public:
  class Host {
   public:
    /// The next token of the source, once the directives before it are obeyed.
    virtual bool read(Lexeme& token) = 0;
    virtual const std::string& file_name(Location location) const = 0;
    /// The value of `__has_include(operand)` or its like.
    virtual bool answer(const Lexeme& query, std::span<const Lexeme> operand) = 0;
    /// Keeps `text` for as long as any token.
    virtual std::string_view keep(std::string text) = 0;

   protected:
    ~Host() = default;
  };

  explicit Expander(Host& host);

  void define(std::string_view name, Macro macro);
  void undefine(std::string_view name) { macros_.erase(name); }
  bool is_defined(std::string_view name) const { return macros_.contains(name); }
  void push_definition(std::string_view name);  ///< `#pragma push_macro`
  void pop_definition(std::string_view name);

  /// The next fully expanded token; false at the end.
  bool next(Lexeme& token);
  /// Expands `tokens` as if they were the whole source.
  std::vector<Lexeme> expand(std::vector<Lexeme> tokens);
  /// The same, and replaces each `defined X` by its value.
  std::vector<Lexeme> expand_condition(std::vector<Lexeme> tokens);

 private:
  using Tokens = std::vector<Lexeme>;

  /// Tokens to read before going back to the source.
  struct Context {
    Tokens tokens;
    Macro* macro = nullptr;  ///< Cannot expand until these tokens are passed.
    bool is_last = false;    ///< Nothing may be read after these tokens.
    std::size_t at = 0;
  };
  struct Call {
    const Macro& macro;
    const Lexeme& name;
    std::vector<Tokens> arguments;
    std::vector<std::optional<Tokens>> expanded;  ///< Each argument, once it is needed.
    bool omits_variadic = false;
  };

  bool read(Lexeme& token);
  bool accept_parenthesis();
  Macro* find(Lexeme& token);
  void replace_defined(Lexeme& token);
  void replace_builtin(const Macro& macro, Lexeme& token);
  void begin_expansion(Macro& macro, const Lexeme& name);
  void read_arguments(Call& call);
  const Tokens& expanded_argument(Call& call, std::size_t index);
  void substitute(Call& call, std::span<const Macro::Part> body, Tokens& out);
  std::size_t append_operand(Call& call, std::span<const Macro::Part> rest, bool raw, Tokens& out);
  void stringize(Tokens& out, std::size_t start, Location location);
  void paste(Tokens& out, std::size_t right);
  void charge(const Lexeme& token);

  Host& host_;
  std::deque<Macro> definitions_;  ///< Never erased: a macro may be undefined while it is in use.
  std::unordered_map<std::string_view, Macro*> macros_;
  std::unordered_map<std::string_view, std::vector<Macro*>> pushed_;
  std::vector<Context> contexts_;
  int nesting_ = 0;
  bool in_condition_ = false;
  bool owes_space_ = false;  ///< A macro with a space before it was just expanded.
  std::size_t counter_ = 0;
  std::size_t tokens_made_ = 0;
  std::size_t bytes_made_ = 0;
};

}  // namespace metalcore::msl
