// half converts to float and back, so C++ cannot choose between the two in `?:`. Each arm is cast
// to mc_arm<its type, the other's>, which changes only such pairs.
#include "msl/rewrite.h"

namespace metalcore::msl {
namespace {

constexpr Index kMaxArmTokens = 512;

struct Conditional {
  Index question, colon, end;
};

std::optional<Conditional> conditional_at(const Syntax& s, Index question, Index limit) {
  Index colon = kNone, i = question + 1;
  int nested = 0;
  for (; i < limit && !s.closes(i) && s[i] != ";"; i = s.next(i)) {
    if (i - question > 2 * kMaxArmTokens) return std::nullopt;
    if (s[i] == "?") ++nested;
    const bool own_colon = s[i] == ":" && nested-- == 0;
    if (colon != kNone && (own_colon || s[i] == "..." || (s[i] == "," && nested == 0))) break;
    if (own_colon) colon = i, nested = 0;
  }
  if (colon == kNone || colon == question + 1 || i == colon + 1 ||
      i - question > 2 * kMaxArmTokens) {
    return std::nullopt;
  }
  return Conditional{question, colon, i};
}

/// Whether the arms may stand in `decltype`, and may be a half and something else.
bool needs_casts(const Draft& draft, const Conditional& c) {
  const Syntax& s = draft.s;
  bool named = false;
  for (Index i = c.question + 1; i < c.end; ++i) {
    const bool lambda = s[i] == "[" && !s.is_word(i - 1) && !s.closes(i - 1);
    if (lambda || one_of(s[i], {";", "nullptr"}) || s.is(i, Token::Kind::string)) return false;
    named |= s.is_word(i) || (s.is(i, Token::Kind::number) && draft.text(i).starts_with('('));
  }
  return named;
}

/// An expression with the type of `range`, in which no arm is written twice. It leaves conditions
/// out, since g++ fails on some of those in a template's `decltype`.
std::string typed_like(const Draft& draft, Range range, std::size_t depth = 0) {
  const Syntax& s = draft.s;
  std::string text;
  struct Level {
    Index bracket;
    std::size_t condition;  ///< Where one would start in `text`.
  };
  std::vector<Level> opened = {{kNone, 0}};
  for (Index i = range.begin; i < range.end; ++i) {
    const auto c = s[i] == "?" ? conditional_at(s, i, range.end) : std::nullopt;
    if (!c) {
      text += draft.text(i) + ' ';
      if (s.opens(i)) opened.push_back({i, text.size()});
      while (opened.size() > 1 && s.partner(opened.back().bracket) == i) opened.pop_back();
      if (s[i] == "," || is_assignment(s[i])) opened.back().condition = text.size();
      continue;
    }
    if (depth > kMaxNesting) s.fail(i, "conditional expressions nest too deeply");
    const std::string a = "(" + typed_like(draft, {i + 1, c->colon}, depth + 1) + ")";
    const std::string b = "(" + typed_like(draft, {c->colon + 1, c->end}, depth + 1) + ")";
    text.resize(opened.back().condition);
    text += needs_casts(draft, *c) ? kLibrary + "mc_either(" + a + ", " + b + ")"
                                   : "true ? " + a + " : " + b;
    i = c->end - 1;
  }
  return text;
}

}  // namespace

void rewrite_conditionals(Lowering& lowering, const Draft& plain, Range range) {
  Draft& draft = lowering.draft;
  for (Index i = range.begin; i < range.end; ++i) {
    if (lowering.s[i] != "?" || draft.is_erased(i)) continue;
    const auto c = conditional_at(lowering.s, i, range.end);
    if (!c || !needs_casts(draft, *c)) continue;
    const auto is_bit_field = [&](Index end) {
      return lowering.bit_fields.contains(lowering.s[end - 1]);
    };
    if (is_bit_field(c->colon) && is_bit_field(c->end)) continue;
    const std::string a = "decltype((" + typed_like(plain, {i + 1, c->colon}) + "))";
    const std::string b = "decltype((" + typed_like(plain, {c->colon + 1, c->end}) + "))";
    const std::string cast = "(" + draft.library("mc_arm") + "<";
    draft.wrap({i + 1, c->colon}, cast + a + ", " + b + ">)(", ")");
    draft.wrap({c->colon + 1, c->end}, cast + b + ", " + a + ">)(", ")");
    if ((lowering.copied_bytes += 2 * (a.size() + b.size())) > kMaxSourceBytes) {
      lowering.s.fail(i, "the kernel has too many nested conditional expressions");
    }
  }
}

}  // namespace metalcore::msl
