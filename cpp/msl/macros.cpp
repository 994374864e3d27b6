#include "msl/macros.h"

#include <unordered_map>

#include "metalcore/error.h"
#include "msl/source.h"

namespace metalcore::msl {
namespace {

using Parameters = std::unordered_map<std::string_view, int>;

/// Reads the list that opens at `tokens[1]`, and returns the index of the token after it.
std::size_t parse_parameters(std::span<const Lexeme> tokens, Macro& macro, Parameters& parameters) {
  std::size_t at = 2;
  const auto accept = [&](std::string_view text) {
    return at < tokens.size() && tokens[at].is(text) && ++at;
  };
  const auto error = [&](const std::string& message) {
    return SourceError{tokens[std::min(at, tokens.size() - 1)].location,
                       message + " in the parameters of macro " + in_quotes(tokens[0].text)};
  };
  if (accept(")")) return at;
  do {
    const bool named = at < tokens.size() && tokens[at].kind == Token::Kind::identifier;
    const std::string_view name = named ? tokens[at++].text : "__VA_ARGS__";
    macro.variadic = accept("...");
    if (!named && !macro.variadic) throw error("expected a name");
    if (!parameters.emplace(name, static_cast<int>(macro.parameter_count++)).second) {
      throw error(in_quotes(name) + " appears twice");
    }
  } while (!macro.variadic && accept(","));
  if (!accept(")")) throw error("expected ')'");
  return at;
}

void check_operators(const Macro& macro, std::span<const Macro::Part> body, bool in_optional) {
  for (std::size_t i = 0; i < body.size(); ++i) {
    const Location at = body[i].location;
    const bool last = i + 1 == body.size();
    if (body[i].is("##") && (i == 0 || last || body[i + 1].is("##"))) {
      throw SourceError{at, "'##' needs a token on each side"};
    }
    if (body[i].is("#") && macro.kind == Macro::Kind::function &&
        (last ||
         (body[i + 1].parameter < 0 && !(macro.variadic && body[i + 1].is("__VA_OPT__"))))) {
      throw SourceError{at, "'#' is not followed by a macro parameter"};
    }
    if (macro.variadic && body[i].is("__VA_OPT__")) {
      if (in_optional) throw SourceError{at, "__VA_OPT__ cannot be nested"};
      const std::size_t close = closing_parenthesis(body, i + 1);
      if (close == body.size()) throw SourceError{at, "expected '(...)' after __VA_OPT__"};
      check_operators(macro, body.subspan(i + 2, close - i - 2), true);
      i = close;
    }
  }
}

/// Lexes `text` onto one line. Throws SourceError.
std::string one_line(const std::string& text) {
  const CleanText clean(text);
  Lexer lexer(clean, 0);
  std::string line;
  for (Lexeme token; lexer.next(token); line += token.text) {
    if (token.malformed || token.text.find('\n') != std::string_view::npos) {
      throw SourceError{{}, in_quotes(token.text) + " is not a valid token"};
    }
    if (token.space_before && !line.empty()) line += ' ';
  }
  return line;
}

/// Throws SourceError.
std::string definition(const std::string& key, const std::string& value) {
  std::string line = one_line(key);
  const std::vector<Lexeme> head = Lexer(line).rest_of_line();
  if (head.empty() || head[0].kind != Token::Kind::identifier || !parse_macro(head).body.empty()) {
    throw SourceError{{}, "expected an identifier, optionally with parameters"};
  }
  line.append(" ").append(one_line(value));
  parse_macro(Lexer(line).rest_of_line());
  return line;
}

}  // namespace

std::size_t closing_parenthesis(std::span<const Macro::Part> body, std::size_t open) {
  if (open >= body.size() || !body[open].is("(")) return body.size();
  for (int depth = 0; open < body.size(); ++open) {
    depth += body[open].is("(") - body[open].is(")");
    if (depth == 0) break;
  }
  return open;
}

Macro parse_macro(std::span<const Lexeme> tokens) {
  if (tokens[0].kind != Token::Kind::identifier || tokens[0].is("defined")) {
    throw SourceError{tokens[0].location, in_quotes(tokens[0].text) + " cannot name a macro"};
  }
  Macro macro;
  Parameters parameters;
  std::size_t start = 1;
  if (tokens.size() > 1 && tokens[1].is("(") && !tokens[1].space_before) {
    macro.kind = Macro::Kind::function;
    start = parse_parameters(tokens, macro, parameters);
  }
  macro.body.reserve(tokens.size() - start);
  for (const Lexeme& token : tokens.subspan(start)) {
    const auto found = parameters.find(token.text);
    macro.body.push_back({token, found == parameters.end() ? -1 : found->second});
  }
  check_operators(macro, macro.body, false);
  return macro;
}

std::string define_directives(const std::map<std::string, std::string>& defines) {
  std::string text;
  for (const auto& [key, value] : defines) {
    if (text.size() + key.size() + value.size() > kMaxSourceBytes) refuse_large_source("<defines>");
    try {
      text.append("#define ").append(definition(key, value)).append("\n");
    } catch (const SourceError& error) {
      throw CompileError(
          printable("<defines>: error: cannot define " + in_quotes(key) + ": " + error.message));
    }
  }
  return text;
}

}  // namespace metalcore::msl
