#include "msl/expander.h"

#include <utility>

#include "msl/source.h"

namespace metalcore::msl {
namespace {

/// An operand with no tokens leaves a token with no text, until pasting is over.
bool is_placemarker(const Lexeme& token) { return token.text.empty(); }

void become_number(Lexeme& token, std::string_view text) {
  token.kind = Token::Kind::number;
  token.text = text;
}

[[noreturn]] void fail(const Lexeme& token, const char* before, const char* after) {
  throw SourceError{token.location, before + in_quotes(token.text) + after};
}

[[noreturn]] void fail_limit(Location location, const char* what, std::size_t limit) {
  throw SourceError{location,
                    "macro expansion exceeds the limit of " + std::to_string(limit) + " " + what};
}

}  // namespace

Expander::Expander(Host& host) : host_(host) {
  define("__LINE__", {Macro::Kind::line});
  define("__FILE__", {Macro::Kind::file});
  define("__COUNTER__", {Macro::Kind::counter});
  for (const char* name : {"__has_include", "__has_attribute", "__has_cpp_attribute",
                           "__has_builtin", "__has_feature", "__has_extension", "__has_warning"}) {
    define(name, {Macro::Kind::query});
  }
}

void Expander::define(std::string_view name, Macro macro) {
  for (const Lexeme& token : macro.body) charge(token);
  macros_[name] = &definitions_.emplace_back(std::move(macro));
}

void Expander::push_definition(std::string_view name) {
  pushed_[name].push_back(is_defined(name) ? macros_[name] : nullptr);
}

void Expander::pop_definition(std::string_view name) {
  std::vector<Macro*>& stack = pushed_[name];
  if (stack.empty()) return;
  undefine(name);
  if (stack.back()) macros_[name] = stack.back();
  stack.pop_back();
}

void Expander::charge(const Lexeme& token) {
  bytes_made_ += token.text.size();
  if (++tokens_made_ > kMaxExpansionTokens) {
    fail_limit(token.location, "tokens", kMaxExpansionTokens);
  }
  if (bytes_made_ > kMaxExpansionBytes) fail_limit(token.location, "bytes", kMaxExpansionBytes);
}

bool Expander::read(Lexeme& token) {
  for (; !contexts_.empty(); contexts_.pop_back()) {
    Context& context = contexts_.back();
    if (context.at < context.tokens.size()) {
      token = context.tokens[context.at++];
      return true;
    }
    if (context.is_last) return false;
    if (context.macro) context.macro->expanding = false;
  }
  return host_.read(token);
}

bool Expander::accept_parenthesis() {
  Lexeme token;
  if (!read(token)) return false;
  if (token.is("(")) return true;
  if (contexts_.empty()) {
    contexts_.push_back({{token}});
  } else {
    --contexts_.back().at;
  }
  return false;
}

Macro* Expander::find(Lexeme& token) {
  if (token.kind != Token::Kind::identifier || token.painted) return nullptr;
  const auto found = macros_.find(token.text);
  if (found == macros_.end()) return nullptr;
  token.painted = found->second->expanding;
  return token.painted ? nullptr : found->second;
}

bool Expander::next(Lexeme& token) {
  while (read(token)) {
    token.space_before |= std::exchange(owes_space_, false);
    if (in_condition_ && token.is("defined")) replace_defined(token);
    Macro* const macro = find(token);
    if (!macro || (macro->kind == Macro::Kind::function && !accept_parenthesis())) return true;
    if (macro->kind != Macro::Kind::object && macro->kind != Macro::Kind::function) {
      replace_builtin(*macro, token);
      return true;
    }
    begin_expansion(*macro, token);
  }
  return false;
}

std::vector<Lexeme> Expander::expand(Tokens tokens) {
  if (tokens.empty()) return tokens;
  if (++nesting_ > kMaxMacroNesting) {
    fail_limit(tokens[0].location, "nested calls", kMaxMacroNesting);
  }
  Tokens result;
  result.reserve(tokens.size());
  contexts_.push_back({std::move(tokens), nullptr, true});
  const bool owed_space = std::exchange(owes_space_, false);
  for (Lexeme token; next(token);) result.push_back(token);
  owes_space_ = owed_space;
  contexts_.pop_back();
  --nesting_;
  return result;
}

std::vector<Lexeme> Expander::expand_condition(Tokens tokens) {
  in_condition_ = true;
  tokens = expand(std::move(tokens));
  in_condition_ = false;
  return tokens;
}

void Expander::replace_defined(Lexeme& token) {
  const bool parenthesised = accept_parenthesis();
  Lexeme name, close;
  if (!read(name) || name.kind != Token::Kind::identifier ||
      (parenthesised && !(read(close) && close.is(")")))) {
    fail(token, "expected a macro name after ", "");
  }
  become_number(token, is_defined(name.text) ? "1" : "0");
}

void Expander::replace_builtin(const Macro& macro, Lexeme& token) {
  if (macro.kind == Macro::Kind::file) {
    token.kind = Token::Kind::string;
    token.text = host_.keep(string_literal(host_.file_name(token.location)));
  } else if (macro.kind == Macro::Kind::query) {
    if (!accept_parenthesis()) fail(token, "expected '(' after ", "");
    Macro one_parameter{.variadic = true, .parameter_count = 1};
    Call call{one_parameter, token};
    read_arguments(call);
    become_number(token, host_.answer(token, call.arguments[0]) ? "1" : "0");
  } else {
    const std::size_t value = macro.kind == Macro::Kind::line ? token.location.line : counter_++;
    become_number(token, host_.keep(std::to_string(value)));
  }
  charge(token);
}

void Expander::begin_expansion(Macro& macro, const Lexeme& name) {
  Call call{macro, name};
  if (macro.kind == Macro::Kind::function) read_arguments(call);
  Tokens tokens;
  tokens.reserve(macro.body.size());
  substitute(call, macro.body, tokens);

  bool space = false;
  std::size_t kept = 0;
  for (Lexeme& token : tokens) {
    space = &token != tokens.data() && (space || token.space_before);
    if (is_placemarker(token)) continue;
    token.space_before = std::exchange(space, false);
    tokens[kept++] = token;
  }
  tokens.resize(kept);

  owes_space_ = name.space_before;
  macro.expanding = true;
  contexts_.push_back({std::move(tokens), &macro});
}

void Expander::read_arguments(Call& call) {
  const Macro& macro = call.macro;
  std::vector<Tokens>& arguments = call.arguments;
  arguments.emplace_back();
  Lexeme token;
  for (int depth = 0;;) {
    if (!read(token)) fail(call.name, "unterminated call of macro ", "");
    if (token.is(")") && depth == 0) break;
    charge(token);
    depth += token.is("(") - token.is(")");
    if (token.is(",") && depth == 0 &&
        !(macro.variadic && arguments.size() == macro.parameter_count)) {
      arguments.emplace_back();
    } else {
      find(token);  // Paints the name while the macro that it came from is still known.
      arguments.back().push_back(token);
    }
  }
  const bool none = arguments.size() == 1 && arguments[0].empty();
  if (none && macro.parameter_count <= std::size_t{macro.variadic}) arguments.clear();
  call.omits_variadic = macro.variadic && arguments.size() + 1 == macro.parameter_count;
  if (call.omits_variadic) arguments.emplace_back();
  if (arguments.size() != macro.parameter_count) {
    throw SourceError{call.name.location,
                      "macro " + in_quotes(call.name.text) + " takes " +
                          (macro.variadic ? "at least " : "") +
                          std::to_string(macro.parameter_count - macro.variadic) +
                          " argument(s), got " + std::to_string(arguments.size())};
  }
  call.expanded.resize(arguments.size());
}

const Expander::Tokens& Expander::expanded_argument(Call& call, std::size_t index) {
  if (!call.expanded[index]) call.expanded[index] = expand(call.arguments[index]);
  return *call.expanded[index];
}

void Expander::substitute(Call& call, std::span<const Macro::Part> body, Tokens& out) {
  const Macro& macro = call.macro;
  for (std::size_t at = 0; at < body.size();) {
    bool pasted = body[at].is("##");
    at += pasted;
    const bool space = body[at].space_before && !pasted;
    const bool stringized = macro.kind == Macro::Kind::function && body[at].is("#");
    at += stringized;
    const bool raw = pasted || stringized || (at + 1 < body.size() && body[at + 1].is("##"));

    // GNU's `, ## __VA_ARGS__` pastes nothing, and drops the comma if the arguments are omitted.
    if (pasted && !stringized && macro.variadic && body[at - 2].is(",") &&
        body[at].parameter + 1 == static_cast<int>(macro.parameter_count)) {
      pasted = false;
      if (call.omits_variadic) out.back().text = {};
    }

    const std::size_t start = out.size();
    at += append_operand(call, body.subspan(at), raw, out);
    if (stringized) stringize(out, start, call.name.location);
    if (out.size() == start) out.emplace_back().location = call.name.location;
    out[start].space_before = space;
    for (std::size_t i = start; i < out.size(); ++i) charge(out[i]);
    if (pasted) paste(out, start);
  }
}

/// Appends what the start of `rest` stands for, and returns how many of its tokens that took.
std::size_t Expander::append_operand(Call& call, std::span<const Macro::Part> rest, bool raw,
                                     Tokens& out) {
  const Macro::Part& part = rest[0];
  if (part.parameter >= 0) {
    const auto index = static_cast<std::size_t>(part.parameter);
    const Tokens& argument = raw ? call.arguments[index] : expanded_argument(call, index);
    out.insert(out.end(), argument.begin(), argument.end());
  } else if (call.macro.variadic && part.is("__VA_OPT__")) {
    const std::size_t close = closing_parenthesis(rest, 1);
    if (expanded_argument(call, call.arguments.size() - 1).empty()) {
      for (const Lexeme& skipped : rest.first(close)) charge(skipped);
    } else {
      substitute(call, rest.subspan(2, close - 2), out);
    }
    return close + 1;
  } else {
    out.emplace_back(part).location = call.name.location;
  }
  return 1;
}

void Expander::stringize(Tokens& out, std::size_t start, Location location) {
  std::string text = "\"";
  bool space = false;
  for (const Lexeme& token : std::span(out).subspan(start)) {
    charge(token);
    space |= token.space_before;
    if (is_placemarker(token)) continue;
    if (std::exchange(space, false) && text.size() > 1) text += ' ';
    const bool literal = token.kind == Token::Kind::string || token.kind == Token::Kind::character;
    for (const char c : token.text) {
      if (literal && (c == '"' || c == '\\' || c == '\n')) text += '\\';
      text += c == '\n' ? 'n' : c;
    }
  }
  out.resize(start);
  Lexeme& result = out.emplace_back();
  const std::string_view literal = host_.keep(text + '"');
  Lexer(literal).next(result);
  result.malformed |= result.text != literal;
  result.location = location;
}

/// Joins `out[right]` to the token before it.
void Expander::paste(Tokens& out, std::size_t right) {
  Lexeme& left = out[right - 1];
  Lexeme joined = is_placemarker(left) ? out[right] : left;
  if (!is_placemarker(left) && !is_placemarker(out[right])) {
    const std::string_view text = host_.keep(std::string(left.text).append(out[right].text));
    bool valid = false;
    try {
      valid = Lexer(text).next(joined) && joined.text == text;
    } catch (const SourceError&) {
      // The two opened a comment or a raw string.
    }
    joined.location = left.location;
    joined.text = text;
    if (!valid) fail(joined, "pasting forms ", ", which is not a token");
    charge(joined);
  }
  joined.space_before = left.space_before;
  left = joined;
  out.erase(out.begin() + static_cast<std::ptrdiff_t>(right));
}

}  // namespace metalcore::msl
