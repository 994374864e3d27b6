#include "msl/indexing.h"

#include "msl/expressions.h"
#include "msl/standard_library.h"
#include "msl/type_names.h"
#include "msl/variables.h"

namespace metalcore::msl {
namespace {

class IndexFinder {
 public:
  IndexFinder(const Syntax& s, const Outline& outline, const Declaration& kernel)
      : s_(s), outline_(outline), kernel_(kernel), variables_(s, kernel) {}

  std::map<std::string_view, int> run() {
    for (const Range part : s_.split(s_.inside(kernel_.parameters))) {
      const Variable* v = variables_.find(declared_name(s_, part, true));
      const auto attributes = s_.attributes(part);
      if (v && std::ranges::count(attributes, "thread_position_in_grid", &Attribute::name)) {
        add_position(*v, kWhole);
      }
    }
    if (!positions_.empty()) scan(s_.inside(kernel_.body));
    std::map<std::string_view, int> found;
    const bool guarded = !accesses_.empty() && is_guarded();
    for (const auto& [name, axis, writes] : accesses_) {
      // A read whose value a later guard throws away does no harm on a Mac.
      if (writes || !guarded) found.emplace(name, axis);
    }
    return found;
  }

 private:
  static constexpr int kWhole = 3;

  struct Access {
    std::string_view name;
    int axis;
    bool writes;
  };

  /// Whether the token at `begin` starts a whole argument that a function could take by reference.
  bool is_handed_over(Index begin, Index end) const {
    if (s_[begin - 1] == "=" && s_[begin - 3] == "&") return true;
    if (!one_of(s_[begin - 1], {"(", ",", "{"}) || !one_of(s_[end], {")", ",", "}"})) return false;
    while (!s_.closes(end)) end = s_.next(end);
    const Index callee = s_[end] == ")" ? callee_of(s_, s_.partner(end)) : kNone;
    if (callee == kNone) return s_[end] == "}";
    return outline_.declares(s_[callee]) || s_[callee] == "select" ||
           !(builtin_type(s_[callee]) || s_[callee] == "static_cast" ||
             StandardLibrary::get().provides(s_[callee]));
  }

  bool is_steady(const Variable& v) {
    const auto [known, fresh] = steady_.emplace(&v, false);
    if (fresh) known->second = never_changes(v);
    return known->second;
  }

  bool never_changes(const Variable& v) const {
    if (s_.find(v.specifiers, "const") < v.specifiers.end && !v.pointers) return true;
    for (Index i = std::max(kernel_.body, v.name + 1); i < kernel_.range.end; ++i) {
      if (s_[i] != s_[v.name] || variables_.find(i) != &v || one_of(s_[i - 1], {".", "->"}))
        continue;
      const Index end = i + 1 + 2 * (s_[i + 1] == ".");
      if (may_change(s_, i) || is_handed_over(i, end) || (!v.pointers && s_[i + 1] == "["))
        return false;
    }
    return true;
  }

  void add_position(const Variable& v, int axis) {
    std::optional<BuiltinType> type;
    for (Index i = v.specifiers.begin; i < v.specifiers.end && !type; ++i) {
      type = builtin_type(s_[i] == "unsigned" && !builtin_type(s_[i + 1]) ? "uint" : s_[i]);
    }
    const bool wide = type && type->scalar >= Scalar::int32 && type->scalar <= Scalar::uint64;
    if (!wide || v.pointers || v.extents || (axis != kWhole && type->lanes > 1) || !is_steady(v))
      return;
    positions_[&v] = axis == kWhole && type->lanes == 1 ? 0 : axis;
  }

  /// The axis whose position the expression is; else negative.
  int axis_of(Range expression) const {
    const auto found = positions_.find(variables_.find(expression.begin));
    if (expression.empty() || found == positions_.end()) return -1;
    if (found->second != kWhole) return expression.size() == 1 ? found->second : -1;
    if (expression.size() != 3 || s_[expression.begin + 1] != ".") return -1;
    const std::string_view lane = s_[expression.begin + 2];
    return lane == "x" ? 0 : lane == "y" ? 1 : lane == "z" ? 2 : -1;
  }

  bool is_guarded() const {
    for (Index i = kernel_.body; i < kernel_.range.end; ++i) {
      if (const int binds = precedence(s_, i); binds != 6 && binds != 7) continue;
      for (Index j = left_operand(s_, i).begin; j < right_operand(s_, i).end; ++j) {
        if (s_[j] == "[") j = s_.partner(j);
        if (positions_.contains(variables_.find(j))) return true;
      }
    }
    return false;
  }

  /// Goes through what is certain to run. False once nothing more is.
  bool scan(Range range) {
    for (Index i = range.begin; i < range.end; ++i) {
      Index skipped = i;
      if (one_of(s_[i], {"if", "else", "for", "while", "do", "switch"})) {
        while (skipped < range.end && s_[skipped] != ";" && !opens_statements(s_, skipped)) {
          skipped = s_.next(skipped);
        }
        skipped = s_.next(skipped);
      } else if (s_[i] == "?" || precedence(s_, i) == 1 || precedence(s_, i) == 2 ||
                 one_of(s_[i], {"sizeof", "decltype", "and", "or", "struct", "class"}) ||
                 (s_[i] == "[" && !s_.is_word(i - 1) && !s_.closes(i - 1))) {
        skipped = end_of_expression(s_, i);
      } else if (one_of(s_[i], {"return", "goto"})) {
        return false;
      } else if (s_.is_word(i) && !one_of(s_[i - 1], {".", "->"})) {
        word(i);
      }
      for (; i + 1 < skipped; ++i) {
        if (one_of(s_[i + 1], {"return", "goto"})) return false;
      }
    }
    return true;
  }

  void word(Index i) {
    const Variable* v = variables_.find(i);
    if (!v) return;
    if (v->name == i) {
      if (const int axis = axis_of(v->initializer); axis >= 0) add_position(*v, axis);
      return;
    }
    if (v->name > kernel_.body || v->pointers != 1 || v->extents || s_[i + 1] != "[") return;
    const int axis = axis_of(s_.inside(i + 1));
    Index end = s_.next(i + 1);
    while (s_[end] == "." || s_[end] == "[") end = s_[end] == "." ? end + 2 : s_.next(end);
    const bool address = s_[i - 1] == "&" && !precedence(s_, i - 1);
    const bool atomic = address && s_[i - 2] == "(" && s_[i - 3].starts_with("atomic_");
    if (axis < 0 || s_[end] == "(" || (!atomic && (address || is_handed_over(i, end))) ||
        !is_steady(*v)) {
      return;
    }
    const bool writes = atomic || is_assignment(s_[end]) || one_of(s_[end], {"++", "--"});
    accesses_.push_back({s_[i], axis, writes});
  }

  const Syntax& s_;
  const Outline& outline_;
  const Declaration& kernel_;
  const Variables variables_;
  std::map<const Variable*, int> positions_;  ///< An axis, or `kWhole` for a vector of them.
  std::map<const Variable*, bool> steady_;
  std::vector<Access> accesses_;
};

}  // namespace

std::map<std::string_view, int> indexed_by_position(const Syntax& s, const Outline& outline,
                                                    const Declaration& kernel) {
  return IndexFinder(s, outline, kernel).run();
}

}  // namespace metalcore::msl
