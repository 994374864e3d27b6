#include "msl/syntax.h"

#include "msl/standard_library.h"
#include "msl/type_names.h"
#include "msl/unsupported.h"

namespace metalcore::msl {

bool is_address_space(std::string_view text) {
  return one_of(text, {"device", "constant", "threadgroup", "thread"});
}

bool is_assignment(std::string_view text) {
  return text.ends_with('=') && text.size() <= 3 && !one_of(text, {"==", "!=", "<=", ">="});
}

bool precedes_expression(std::string_view text) {
  return one_of(text, {"return", "else", "do", "case", "not", "and", "or"});
}

Syntax::Syntax(Preprocessed source) : source_(std::move(source)), partners_(size(), kNone) {
  pair_brackets();
  pair_angles();
}

void Syntax::pair_brackets() {
  constexpr std::string_view kOpen = "([{", kClose = ")]}";
  std::vector<Index> open;
  for (Index i = 0; i < size(); ++i) {
    const std::string_view text = (*this)[i];
    if (text.size() != 1 || !is(i, Token::Kind::punctuation)) continue;
    if (kOpen.find(text[0]) != kOpen.npos) {
      if (open.size() == kMaxNesting) {
        fail(i, "brackets nest more than " + std::to_string(kMaxNesting) + " deep");
      }
      open.push_back(i);
    } else if (kClose.find(text[0]) != kClose.npos) {
      if (open.empty()) fail(i, "'" + std::string(text) + "' closes nothing");
      const char expected = kClose[kOpen.find((*this)[open.back()][0])];
      if (text[0] != expected) {
        fail(open.back(), "this '" + std::string((*this)[open.back()]) + "' has no '" + expected +
                              "' before the '" + text[0] + "' on line " +
                              std::to_string(token(i).location.line));
      }
      partners_[i] = open.back();
      partners_[open.back()] = i;
      open.pop_back();
    }
  }
  if (!open.empty()) {
    fail(open.back(), "this '" + std::string((*this)[open.back()]) + "' is never closed");
  }
}

// A superset: every word between a template's head and its parameters, body or value.
Names Syntax::template_names() const {
  Names names = {"template", "static_cast", "reinterpret_cast", "const_cast"};
  for (Index i = 0; i < size(); ++i) {
    if ((*this)[i] != "template" || (*this)[i + 1] != "<") continue;
    int depth = 0;
    for (++i; i < size();) {
      const std::string_view text = (*this)[i];
      if (const Index end = skip_attribute(i); end != i) {
        i = end;
        continue;
      }
      if (one_of(text, {";", "}", ")", "]"})) break;
      if (depth <= 0 && one_of(text, {"{", "=", ":", "("}) && (*this)[i - 1] != "decltype") break;
      if (text == "<" && is_word(i - 1) &&
          (depth == 0 || !is(i + 1, Token::Kind::number) ||
           one_of((*this)[i + 2], {",", ">", ">>"}))) {
        ++depth;
      }
      if (text == ">" || text == ">>") depth = std::max(0, depth - static_cast<int>(text.size()));
      if (depth == 0 && is_word(i)) names.insert(text);
      i = next(i);
    }
  }
  return names;
}

void Syntax::pair_angles() {
  const Names templates = template_names();
  const auto takes_arguments = [&](Index i) {
    const std::string_view name = (*this)[i];
    return is_word(i) &&
           (templates.contains(name) || (*this)[i - 1] == "template" ||
            StandardLibrary::get().provides(name) || !unsupported_feature(name).empty());
  };
  std::vector<Index> open;
  const auto in_angle = [&] { return !open.empty() && (*this)[open.back()] == "<"; };
  for (Index i = 0; i < size(); ++i) {
    if (!is(i, Token::Kind::punctuation)) continue;
    const std::string_view text = (*this)[i];
    if (opens(i) || (text == "<" && takes_arguments(i - 1))) {
      if (open.size() == 2 * kMaxNesting) fail(i, "template arguments nest too deeply");
      open.push_back(i);
    } else if (closes(i) || text == ";") {
      while (in_angle()) open.pop_back();
      if (text != ";") open.pop_back();
    } else if (text == ">" || text == ">>") {
      for (std::size_t n = 0; n < text.size() && in_angle(); ++n, open.pop_back()) {
        partners_[i] = open.back();
        partners_[open.back()] = i;
      }
    }
  }
}

Index Syntax::find(Range range, std::string_view text) const {
  for (Index i = range.begin; i < range.end; i = next(i)) {
    if ((*this)[i] == text) return i;
  }
  return range.end;
}

std::vector<Range> Syntax::split(Range range) const {
  std::vector<Range> parts;
  while (!range.empty()) {
    const Index comma = find(range, ",");
    parts.push_back({range.begin, comma});
    range.begin = comma + 1;
  }
  return parts;
}

Index Syntax::skip_attribute(Index i) const {
  const std::string_view text = (*this)[i];
  if (text == "[" && (*this)[i + 1] == "[" && partner(i + 1) + 1 == partner(i)) return next(i);
  if (one_of(text, {"__attribute__", "alignas"}) && (*this)[i + 1] == "(") return next(i + 1);
  return i;
}

std::vector<Attribute> Syntax::attributes(Range range) const {
  std::vector<Attribute> found;
  for (Index i = range.begin; i < range.end; i = next(i)) {
    if ((*this)[i] != "[" || skip_attribute(i) == i) continue;
    for (const Range part : split(inside(i + 1))) {
      const Index open = find(part, "(");
      if (open == part.begin) continue;
      found.push_back({(*this)[open - 1], open - 1, open < part.end ? inside(open) : Range{}});
    }
  }
  return found;
}

std::string Syntax::spell(Range range) const {
  std::string text;
  for (Index i = range.begin; i < range.end; ++i) {
    if (i > range.begin && (token(i).space_before || (is_word(i) && is_word(i - 1)))) text += ' ';
    text += (*this)[i];
  }
  return text;
}

void Syntax::fail(Index at, const std::string& message) const {
  source_.fail(size() ? token(std::min(at, size() - 1)).location : Location{0, 1, 1}, message);
}

Index start_of_object(const Syntax& s, Index end) {
  for (Index i = end - 1; i < end; --i) {
    if (s.closes(i)) {
      i = s.partner(i);
      const bool called = s.is_word(i - 1) && !precedes_expression(s[i - 1]);
      const bool chained = s.closes(i - 1) && s[i - 1] != "}" && (s[i] != "(" || s[i - 1] != ")");
      if (!called && !chained) return i;
    } else if (one_of(s[i - 1], {".", "->", "::"})) {
      --i;
    } else {
      return i;
    }
  }
  return end;
}

bool starts_name(const Syntax& s, Index i) {
  if (s.closes(i - 1) && s[i - 1].starts_with('>')) return s[s.partner(i - 1) - 1] == "template";
  if (s[i - 1] == ")") return s[s.partner(i - 1) - 1] != "decltype";
  const auto builtin = builtin_type(s[i - 1]);
  return !s.is_word(i - 1) || precedes_expression(s[i - 1]) || is_address_space(s[i - 1]) ||
         (builtin && builtin->global) ||
         one_of(s[i - 1],
                {"const", "constexpr", "using", "namespace", "typename", "static", "inline",
                 "typedef", "public", "volatile", "void", "kernel", "template", "operator"});
}

}  // namespace metalcore::msl
