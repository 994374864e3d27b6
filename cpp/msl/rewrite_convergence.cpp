// A target that runs lanes one after another must know which of them a GPU would have at a SIMD
// call together, and which are further behind. So each function that leads to such a call keeps its
// position: MC_FRAME opens a function or a loop, MC_ITERATION a loop's body, and MC_AT marks a
// statement. Functions are matched by name; one that is missed only makes positions less exact.
#include "msl/rewrite.h"
#include "msl/standard_library.h"

namespace metalcore::msl {
namespace {

class Marker {
 public:
  Marker(Lowering& lowering, const Names& callees, Index body)
      : s_(lowering.s), draft_(lowering.draft), body_(body) {
    for (Index i = body; i < s_.partner(body); ++i) {
      if ((s_.is_word(i) && callees.contains(s_[i])) || lowering.meetings.contains(i))
        calls_.push_back(i);
    }
  }

  bool has_calls() const { return !calls_.empty(); }

  void mark() {
    block(body_, 0);
    draft_.append(body_, " MC_FRAME ");
  }

 private:
  bool has_calls(Index begin, Index end) const {
    const auto call = std::ranges::lower_bound(calls_, begin);
    return call != calls_.end() && *call < end;
  }

  std::string at(Index i, bool before) const {
    return " MC_AT(" + std::to_string(2 * (i - body_) + before) + ") ";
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
    Range inner{s_[i] == "do" ? i + 1 : after_condition(i), 0};
    Index end = inner.end = loop || branch ? body(inner.begin) : after_semicolon(i);
    if (s_[i] == "do") end = after_semicolon(end);
    for (bool open = s_[i] == "if"; open && s_[end] == "else";) {
      open = s_[end + 1] == "if";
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

  const Syntax& s_;
  Draft& draft_;
  const Index body_;
  std::vector<Index> calls_;
};

void collect_functions(const Lowering& lowering, const Declaration& d,
                       std::vector<const Declaration*>& out) {
  for (const Declaration& member : d.members) collect_functions(lowering, member, out);
  if (d.kind == Declaration::Kind::function && d.body != kNone &&
      !lowering.draft.is_erased(d.body) &&
      lowering.s.find({d.range.begin, d.name}, "constexpr") == d.name) {
    out.push_back(&d);
  }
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
  std::vector<const Declaration*> functions;
  for (const Declaration* d : lowering.declarations) collect_functions(lowering, *d, functions);
  // Callees mostly come first, and what a few passes miss is not worth quadratic time.
  for (int pass = 0; pass < 3; ++pass) {
    for (const Declaration* d : functions) {
      if (lowering.s[d->name] != "operator" && Marker(lowering, callees, d->body).has_calls()) {
        callees.insert(lowering.s[d->name]);
      }
    }
  }
  for (const Declaration* d : functions) {
    if (Marker marker(lowering, callees, d->body); marker.has_calls()) marker.mark();
  }
  lowering.draft.names.insert("MC_FRAME");
}

}  // namespace metalcore::msl
