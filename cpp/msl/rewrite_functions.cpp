// What Metal's compiler allows in a function, and others refuse, miscompile or take minutes over.
#include <charconv>

#include "msl/expressions.h"
#include "msl/rewrite.h"
#include "msl/type_names.h"

namespace metalcore::msl {
namespace {

/// In tokens after unrolling. Past it a loop stays a loop, or a function is called, not inlined.
constexpr double kUnrollBudget = 100'000;
constexpr double kLikelyTurns = 4;
constexpr double kFewCopies = 4;

/// The tokens of the declared result, on one line. Empty for `void`, or if they are not to be had.
std::string result_of(const Lowering& lowering, const Declaration& d) {
  const Syntax& s = lowering.s;
  Range range{d.head.empty() ? d.range.begin : d.head.end, d.name};
  if (s[d.name - 1] == "~") return {};
  while (s[range.end - 1] == "::" && range.size() > 1) {
    range.end = s.closes(range.end - 2) ? s.partner(range.end - 2) - 1 : range.end - 2;
  }
  if (const Index arrow = s.find({d.parameters, d.body}, "->"); arrow < d.body) {
    range = {arrow + 1, d.body};
  }
  std::string text;
  for (Index i = range.begin; i < range.end; i = std::max(i + 1, s.skip_attribute(i))) {
    if (one_of(s[i], {"auto", "?"}) || (s[i] == "void" && i + 1 == range.end)) return {};
    if (s.skip_attribute(i) != i || is_address_space(s[i]) ||
        one_of(s[i], {"static", "inline", "constexpr", "friend", "explicit", "extern"})) {
      if (s[i] == "constant") text += "const ";
      continue;
    }
    for (Index j = d.parameters; s.is_word(i) && j < d.body; ++j) {
      if (s[j] == s[i] && one_of(s[j + 1], {",", ")"}) && s.is_word(j - 1)) return {};
    }
    text += lowering.draft.bare_text(i) + ' ';
  }
  return text.find_first_not_of(' ') == text.npos ? "" : text;
}

// To run off the end of a function gives some value on a GPU. C++ compilers delete the path.
void end_with_return(Lowering& lowering, const Declaration& d) {
  const Syntax& s = lowering.s;
  Index last = d.body + 1;
  for (Index i = last; i + 1 < s.partner(d.body); i = s.next(i)) {
    const bool ends = s[i] == ";" || opens_statements(s, i);
    if (ends && s.next(i) < s.partner(d.body)) last = s.next(i);
  }
  if (s[last] == "return") return;
  const std::string result = result_of(lowering, d);
  if (result.empty()) return;
  lowering.draft.append(d.body, " using mc_result = " + result + "; {");
  lowering.draft.prepend_inside(
      s.partner(d.body), "} return" + lowering.draft.library("mc_no_result") + "<mc_result>(); ");
}

// Metal's compiler takes a constexpr function that no call could evaluate. The others look for that
// only in code that is certain to run.
void hide_from_constexpr_check(Lowering& lowering, const Declaration& d, const Declaration* owner) {
  const Syntax& s = lowering.s;
  const Index keyword = s.find({d.range.begin, d.name}, "constexpr");
  if (keyword == d.name || !d.head.empty() || (owner && !owner->head.empty()) ||
      s.inside(d.body).empty() || lowering.draft.bare_text(keyword) != "constexpr") {
    return;
  }
  lowering.draft.append(d.body, " MC_PERHAPS {");
  lowering.draft.prepend_inside(s.partner(d.body), "}");
  lowering.draft.names.insert("MC_PERHAPS");
}

double number_in(std::string_view text) {
  const std::size_t digit = std::min(text.find_first_of("0123456789"), text.size());
  unsigned value = 0;
  std::from_chars(text.data() + digit, text.data() + text.size(), value);
  return value;
}

/// Counts what unrolling makes of each function, and how often its callers would inline it.
class UnrollBudget {
 public:
  explicit UnrollBudget(Lowering& lowering) : lowering_(lowering), s_(lowering.s) {}

  void run() {
    struct Function {
      const Declaration* d;
      double size;
      Calls calls;
    };
    std::vector<Function> functions;
    for_each_function(lowering_.declarations, [&](const Declaration& d, const Declaration*) {
      if (lowering_.draft.is_erased(d.body)) return;
      Function& function = functions.emplace_back(Function{&d});
      function.size = unrolled(s_.inside(d.body), function.calls, 0);
    });
    // Callers follow what they call.
    Calls copies;
    for (auto f = functions.rbegin(); f != functions.rend(); ++f) {
      const Declaration& d = *f->d;
      double own = std::max(copies[s_[d.name]], 1.0);
      const bool grows = f->size > 8 * s_.inside(d.body).size();
      if (grows && own > kFewCopies && own * f->size > kUnrollBudget && !is_forced_inline(d)) {
        lowering_.draft.prepend(d.head.empty() ? d.range.begin : d.head.end, "MC_CALLED ");
        lowering_.draft.names.insert("MC_CALLED");
        own = 1;
      }
      for (const auto& [name, count] : f->calls) copies[name] += own * count;
    }
  }

 private:
  using Calls = std::unordered_map<std::string_view, double>;

  bool is_forced_inline(const Declaration& d) const {
    for (Index i = d.range.begin; i < d.body; ++i) {
      if (s_[i] == "always_inline" && !lowering_.draft.is_erased(i)) return true;
    }
    return lowering_.outline.is_kernel(d);
  }

  double turns(Index pragma) const {
    const double asked = number_in(s_.token(pragma).text);
    const Index header = pragma + 2;
    const Index second = s_.find({s_.find(s_.inside(header), ";") + 1, s_.partner(header)}, ";");
    const double bound = s_.is(second - 1, Token::Kind::number) ? number_in(s_[second - 1]) : 0;
    if (asked && bound) return std::min(asked, bound);
    return asked ? asked : bound ? std::min(bound, 16.0) : kLikelyTurns;
  }

  Index end_of_statement(Index i, Index limit) const {
    while (i < limit && s_[i] != ";" && !opens_statements(s_, i)) i = s_.next(i);
    return std::min(s_.next(i), limit);
  }

  double unrolled(Range range, Calls& calls, std::size_t depth) {
    double size = 0;
    for (Index i = range.begin; i < range.end; ++i, ++size) {
      if (s_[i] == "(" && callee_of(s_, i) != kNone) ++calls[s_[callee_of(s_, i)]];
      if (!s_.is(i, Token::Kind::pragma) || s_[i + 1] != "for" || s_[i + 2] != "(" ||
          lowering_.draft.is_erased(i) || depth > kMaxNesting) {
        continue;
      }
      const Range body{s_.next(i + 2), end_of_statement(s_.next(i + 2), range.end)};
      Calls inner;
      const double once = unrolled(body, inner, depth + 1);
      double count = turns(i);
      if (once > 2 * body.size() && once * count > kUnrollBudget) {
        lowering_.draft.replace(i, "MC_UNROLL_BY(1)");
        count = 1;
      }
      for (const auto& [name, times] : inner) calls[name] += count * times;
      size += count * once;
      i = std::max(i, body.end - 1);
    }
    return size;
  }

  Lowering& lowering_;
  const Syntax& s_;
};

}  // namespace

void rewrite_functions(Lowering& lowering) {
  for_each_function(lowering.declarations, [&](const Declaration& d, const Declaration* owner) {
    if (lowering.draft.is_erased(d.body)) return;
    end_with_return(lowering, d);
    hide_from_constexpr_check(lowering, d, owner);
  });
  UnrollBudget(lowering).run();
}

}  // namespace metalcore::msl
