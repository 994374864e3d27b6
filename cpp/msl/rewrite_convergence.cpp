// A target that runs lanes one after another must know which of them a GPU would have at a SIMD
// call together, and which are further behind. So each function that leads to such a call keeps its
// position: MC_FRAME opens a function or a loop, MC_ITERATION a loop's body, MC_AT marks a
// statement, MC_ARM the second arm of `?:`, and MC_REJOIN the end of an expression that branches.
// Between marks, lanes make the same calls, and the target counts them.
//
// Functions are matched by name, and an operator by its sign. Once something that is called by no
// name of its own leads to a SIMD call, such as a lambda, every `(` is taken to.
#include "msl/expressions.h"
#include "msl/rewrite.h"
#include "msl/standard_library.h"

namespace metalcore::msl {
namespace {

/// Stands, among the names that lead to a SIMD call, for any token at all.
constexpr std::string_view kAnyToken = "";

class Marker {
 public:
  Marker(Lowering& lowering, const Names& callees, Index body)
      : lowering_(lowering),
        s_(lowering.s),
        draft_(lowering.draft),
        callees_(callees),
        body_(body) {
    for (Index i = body; i < s_.partner(body); ++i) {
      if (callees.contains(s_[i]) || callees.contains(kAnyToken) || lowering.meetings.contains(i))
        calls_.push_back(i);
    }
  }

  void mark(std::size_t depth = 0) {
    if (calls_.empty()) return;
    block(body_, depth);
    draft_.append(body_, " MC_FRAME ");
  }

 private:
  bool has_calls(Index begin, Index end) const {
    const auto call = std::ranges::lower_bound(calls_, begin);
    return call != calls_.end() && *call < end;
  }

  std::string at(Index i, bool before, const std::string& macro = "MC_AT") const {
    return " " + macro + "(" + std::to_string(2 * (i - body_) + before) + ") ";
  }

  /// Marks the branches in a statement or a condition, and the lambdas and classes in it.
  void expressions(Range range, std::size_t depth) {
    if (!has_calls(range.begin, range.end)) return;
    for (Index i = range.begin; i < range.end; ++i) {
      if (one_of(s_[i], {"constexpr", "static_assert", "using", "typedef"})) return;
      if (opens_statements(s_, i)) {
        Marker(lowering_, callees_, i).mark(depth + 1);
        i = s_.partner(i);
      } else if (one_of(s_[i - 1], {"decltype", "sizeof"}) || (s_[i] == "<" && s_.opens(i)) ||
                 (s_[i] == "[" && s_.is_word(i - 1) && s_.is_word(i - 2) &&
                  !precedes_expression(s_[i - 2]))) {
        i = s_.next(i) - 1;  // Constant, or never evaluated.
      } else if (s_[i] == "?" && colon_of(s_, i) != kNone) {
        const Index colon = colon_of(s_, i), end = end_of_expression(s_, i);
        if (!has_calls(i, end) || s_[end] == "...") continue;
        if (has_calls(colon, end)) {
          draft_.wrap({colon + 1, end}, "(" + at(colon, true, "MC_ARM"), ")");
        }
        rejoin({start_of_expression(s_, i), end});
      } else if (const int binds = precedence(s_, i); binds == 1 || binds == 2) {
        const Range right = right_operand(s_, i);
        const bool declares = s_[right.end] == "=" || s_[right.end] == ":";
        if (has_calls(right.begin, right.end) && !(declares && right.size() == 1) &&
            s_[right.end] != "...") {
          rejoin({left_operand(s_, i).begin, right.end});
        }
      }
    }
  }

  void rejoin(Range range) {
    draft_.wrap(range, "((", ")" + at(range.end, false, "MC_REJOIN") + ")");
  }

  void wrap(Index begin, Index end, const std::string& before, const std::string& after) {
    if (begin >= end) return;
    draft_.prepend(begin, before);
    draft_.append(end - 1, after);
  }

  void block(Index open, std::size_t depth) {
    const Range inside = s_.inside(open);
    if (!has_calls(inside.begin, inside.end)) return;
    for (Index i = inside.begin; i < inside.end;) i = statement({i, inside.end}, depth, false);
  }

  /// Marks the statement that starts `rest`, and returns its end. One that is `alone`, as the body
  /// of another, gets braces.
  Index statement(Range rest, std::size_t depth, bool alone) {
    if (depth > 2 * kMaxNesting) s_.fail(rest.begin, "statements nest too deeply");
    while (one_of(s_[rest.begin], {"case", "default"}) && !rest.empty()) {
      rest.begin = s_.find(rest, ":") + 1;
    }
    Index i = rest.begin;
    while (s_.is(i, Token::Kind::pragma) || s_.skip_attribute(i) != i) {
      i = std::max(i + 1, s_.skip_attribute(i));
    }
    if (i >= rest.end) return rest.end;
    if (s_[i] == "{") {
      block(i, depth + 1);
      return s_.next(i);
    }

    const bool loop = one_of(s_[i], {"for", "while", "do"});
    const bool branch = one_of(s_[i], {"if", "switch"});
    const auto body = [&](Index from) { return statement({from, rest.end}, depth + 1, true); };
    const auto after_condition = [&](Index word) {
      return s_.next(word + 1 + (s_[word + 1] == "constexpr"));
    };
    const auto after_semicolon = [&](Index from) {
      return std::min(s_.find({from, rest.end}, ";") + 1, rest.end);
    };
    if (s_[i] != "do") {
      expressions({i, loop || branch ? after_condition(i) : after_semicolon(i)}, depth);
    }
    Range inner{s_[i] == "do" ? i + 1 : after_condition(i), 0};
    Index end = inner.end = loop || branch ? body(inner.begin) : after_semicolon(i);
    if (s_[i] == "do") {
      end = after_semicolon(end);
      expressions({inner.end, end}, depth);
    }
    for (bool open = s_[i] == "if"; open && s_[end] == "else";) {
      open = s_[end + 1] == "if";
      if (open) expressions({end, after_condition(end + 1)}, depth);
      end = body(open ? after_condition(end + 1) : end + 1);
    }
    if (!has_calls(i, end)) return end;

    if (loop) {
      wrap(inner.begin, inner.end, "{ MC_ITERATION ", " }");
      wrap(rest.begin, end, "{ MC_FRAME ", " }");
    }
    wrap(rest.begin, end, at(i, true), loop || branch ? at(end, false) : "");
    if (alone) wrap(rest.begin, end, "{", "}");
    return end;
  }

  Lowering& lowering_;
  const Syntax& s_;
  Draft& draft_;
  const Names& callees_;
  const Index body_;
  std::vector<Index> calls_;
};

/// The token at which a function is called.
std::string_view called_at(const Syntax& s, const Declaration& d) {
  if (s[d.name - 1] == "~" || (s[d.name] == "operator" && s.is_word(d.name + 1))) return kAnyToken;
  return s[d.name + (s[d.name] == "operator")];
}

/// Adds the functions that lead to one of `callees`. False if there are no more.
bool add_callers(const Lowering& lowering, Names& callees) {
  const Syntax& s = lowering.s;
  const std::size_t before = callees.size();
  for_each_function(lowering.declarations, [&](const Declaration& d, const Declaration* owner) {
    Index lambda_end = 0;
    for (Index i = s.next(d.parameters); i < d.range.end; ++i) {
      if (s[i] == "[" && !s.is_word(i - 1) && !s.closes(i - 1) && s.skip_attribute(i) == i &&
          s[i - 1] != "[") {
        lambda_end = std::max(lambda_end, end_of_expression(s, i));
      }
      if (!callees.contains(s[i]) && !lowering.meetings.contains(i)) continue;
      if (lowering.outline.is_kernel(d) && i >= lambda_end && s[i + 1] == "(") continue;
      if (!lowering.outline.is_kernel(d)) callees.insert(called_at(s, d));
      const bool passed = s.is_word(i) &&
                          (s[i - 1] == "&" || one_of(s[i - 1], {"(", ",", "=", "<"})) &&
                          one_of(s[i + 1], {")", ",", ";", ">"}) && !lowering.meetings.contains(i);
      if (i < lambda_end || passed) callees.insert("(");
      // A constructor may run with no mention of its class, to convert an argument.
      if (owner && s[d.name] == s[owner->name]) callees.insert(kAnyToken);
    }
  });
  return callees.size() > before;
}

}  // namespace

void rewrite_convergence(Lowering& lowering) {
  Names callees;
  for (const std::string_view name : lowering.draft.names) {
    // Every thread must reach a threadgroup barrier, so it has nothing to tell apart.
    if (StandardLibrary::get().takes_site(name) && name != "threadgroup_barrier") {
      callees.insert(name);
    }
  }
  if (callees.empty() && lowering.meetings.empty()) return;
  // Callees mostly come first. Past a few passes it is cheaper to mark everything.
  for (int pass = 0; add_callers(lowering, callees); ++pass) {
    if (pass == 8) callees.insert(kAnyToken);
    if (callees.contains(kAnyToken)) break;
  }
  const Syntax& s = lowering.s;
  for_each_function(lowering.declarations, [&](const Declaration& d, const Declaration*) {
    if (lowering.draft.is_erased(d.body)) return;
    const Index keyword = s.find({d.range.begin, d.name}, "constexpr");
    if (keyword < d.name) {
      // A frame is no constant, but then nor is a SIMD call.
      bool direct = false;
      for (Index i = d.body; i < d.range.end; ++i)
        direct |= StandardLibrary::get().takes_site(s[i]);
      if (!direct) return;
      lowering.draft.replace(keyword,
                             s.find({d.range.begin, d.name}, "inline") < d.name ? "" : "inline");
    }
    Marker(lowering, callees, d.body).mark();
  });
  lowering.draft.names.insert("MC_FRAME");
}

}  // namespace metalcore::msl
