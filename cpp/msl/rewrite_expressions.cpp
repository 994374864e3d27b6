#include "msl/expressions.h"
#include "msl/lexer.h"
#include "msl/rewrite.h"
#include "msl/standard_library.h"
#include "msl/type_names.h"
#include "msl/variables.h"

namespace metalcore::msl {
namespace {

bool is_access(std::string_view text) { return text == "." || text == "->"; }

/// The lanes that a name such as `zyx` or `rg` selects; empty if it is no such name.
std::string lanes_of(std::string_view name) {
  for (const std::string_view letters : {"xyzw", "rgba"}) {
    if (name.size() > 4 || name.find_first_not_of(letters) != name.npos) continue;
    std::string lanes;
    for (const char letter : name) lanes += static_cast<char>('0' + letters.find(letter));
    return lanes;
  }
  return {};
}

bool is_written(const Syntax& s, Index access, Index after) {
  while (s[after] == ")" && !s.is_word(s.partner(after) - 1)) ++after;
  if (s[after] == "[") after = s.next(after);
  return is_assignment(s[after]) || one_of(s[after], {"++", "--"}) ||
         one_of(s[start_of_object(s, access) - 1], {"++", "--"});
}

class Rewriter {
 public:
  explicit Rewriter(Lowering& lowering)
      : lowering_(lowering), s_(lowering.s), draft_(lowering.draft) {}

  void run(Range range) {
    for (Index i = range.begin; i < range.end; ++i) {
      const std::string_view text = s_[i];
      if (s_.is(i, Token::Kind::punctuation)) {
        if (one_of(text, {"/", "%", "/=", "%="}) && s_[i - 1] != "operator") divisor(i, range.end);
        if (one_of(text, {"<<", ">>", "<<=", ">>="}) && !s_.closes(i)) shift(i, range.end);
        if (text == "*") field_read(i);
      } else if (!s_.is_word(i) || draft_.is_erased(i)) {
        continue;
      } else if (s_[i + 1] != "(") {
        if (is_access(s_[i - 1])) swizzle(i);
      } else if (StandardLibrary::get().takes_site(text)) {
        site(i);
      } else if (text == "is_function_constant_defined") {
        constant_test(i);
      } else if (text.starts_with("__metal_")) {
        builtin(i);
      } else if (is_access(s_[i - 1]) && s_.is(i + 2, Token::Kind::string) &&
                 one_of(text, {"log", "log_debug", "log_info", "log_error", "log_fault"})) {
        log(i);
      }
    }
  }

 private:
  void divisor(Index i, Index limit) {
    if (draft_.is_erased(i)) return;
    Index end = end_of_operand(s_, i + 1);
    if (s_[i].size() == 2 && !one_of(s_[end], {";", ")", ","})) return;
    if (end > limit) return;
    draft_.wrap({i + 1, end}, draft_.library("mc_divisor") + "(", ")");
  }

  void shift(Index i, Index limit) {
    if (draft_.is_erased(i) || s_[i - 1] == "operator" || lowering_.outline.shifts_by_anything)
      return;
    if (s_[i].size() == 3 && lowering_.bit_fields.contains(s_[i - 1])) return;
    Index end = i;
    bool variable = false;
    do {
      const Index begin = end + 1;
      end = s_.is(begin, Token::Kind::number) ? begin + 1 : end_of_operand(s_, begin);
      if (end > limit) return;
      for (Index j = begin; j < end; ++j) variable |= s_.is_word(j);
    } while (one_of(s_[end], {"+", "-", "*", "/", "%"}));
    if (!variable) {
      const auto amount =
          evaluate_integer(std::span(s_.source().tokens).subspan(i + 1, end - i - 1));
      if (!amount || (*amount >= 0 && *amount < 32)) return;
    }
    if (s_[i].size() == 3 && !one_of(s_[end], {";", ")", ","})) return;
    draft_.wrap({i + 1, end}, draft_.library("mc_shift") + "(", ")");
  }

  // `*(device const T*)a.b` and `*((device const T*)a->b)`, for a scalar T.
  void field_read(Index i) {
    const bool unary = s_.is_word(i - 1)
                           ? precedes_expression(s_[i - 1])
                           : !s_.closes(i - 1) && !s_.is(i - 1, Token::Kind::number) &&
                                 !one_of(s_[i - 1], {"&", "++", "--"});
    const Index cast = i + 1 + (s_[i + 2] == "(");
    if (!unary || s_[i + 1] != "(" || s_.partner(cast) != cast + 5 || s_[cast + 4] != "*") return;
    const auto type = builtin_type(s_[cast + 3]);
    const std::string qualifiers = s_.spell({cast + 1, cast + 3});
    const Index end = end_of_operand(s_, cast + 6);
    if (!one_of(qualifiers, {"device const", "const device"}) || !type || !type->global ||
        type->lanes != 1 || end == kNone || !is_access(s_[end - 2]) || !s_.is_word(cast + 6) ||
        (cast > i + 1 && (end != s_.partner(i + 1) || one_of(s_[end + 1], {"++", "--", "["})))) {
      return;
    }
    draft_.erase({i, i + 1});
    draft_.replace(cast, draft_.library("mc_read_as") + "<");
    draft_.replace(cast + 4, ">");
    draft_.replace(cast + 5, "(");
    draft_.wrap({i, end}, "", ")");
  }

  /// Whether the object before the `.` at `access` is a variable of a vector type, or part of one.
  bool is_vector(Index access) {
    const Index root = start_of_object(s_, access);
    std::string_view type = s_[root];
    for_each_function(lowering_.declarations, [&](const Declaration& d, const Declaration*) {
      if (root < d.body || root >= d.range.end) return;
      if (scope_ != &d) variables_.emplace(s_, *(scope_ = &d));
      const Variable* v = variables_->find(root);
      for (Index i = v ? v->specifiers.begin : 0; v && i < v->specifiers.end; i = s_.next(i)) {
        if (builtin_type(s_[i]) || s_[i] == "vec") type = s_[i];
      }
    });
    return type == "vec" || builtin_type(type).value_or(BuiltinType{}).lanes > 1;
  }

  // `.lo`, `.hi`, `.even` and `.odd`. Many a class has members of these names.
  void half_of_vector(Index i) {
    if (one_of(s_[i - 2], {"{", ","})) return;
    if (lowering_.member_names.contains(s_[i]) && !is_vector(i - 1)) return;
    Index after = i + 1;
    while (s_[after] == ".") after += 2;
    const bool written = is_written(s_, i - 1, after);
    if (written) draft_.names.insert("mc_swizzle_writes");
    const std::string lanes = s_[i] == "lo"     ? "0, 1"
                              : s_[i] == "hi"   ? "2, 3"
                              : s_[i] == "even" ? "0, 2"
                                                : "1, 3";
    through_accessor(
        i, written,
        draft_.library(written ? "mc_write_half" : "mc_read_half") + "<" + lanes + ">(s)");
  }

  void swizzle(Index i) {
    if (one_of(s_[i], {"lo", "hi", "even", "odd"})) return half_of_vector(i);
    std::string lanes = lanes_of(s_[i]);
    if (lanes.size() == 1 && std::string_view("rgba").find(s_[i]) != std::string_view::npos) {
      draft_.names.insert("MC_COLOURS");
    }
    if (lanes.size() < 2 || one_of(s_[i - 2], {"{", ","})) return;
    if (lowering_.member_names.contains(s_[i])) return member_or_swizzle(i, lanes);
    Index last = i;
    for (std::string more; s_[last + 1] == "." && !(more = lanes_of(s_[last + 2])).empty();
         last += 2) {
      for (char& lane : more) {
        if (std::size_t(lane - '0') >= lanes.size())
          s_.fail(last + 2, "the vector has no such component");
        lane = lanes[lane - '0'];
      }
      lanes = more;
    }
    draft_.erase({i + 1, last + 1});
    draft_.replace(i, lanes.size() == 1 ? std::string(1, "xyzw"[lanes[0] - '0'])
                                        : selection(lanes, is_written(s_, i - 1, last + 1)));
  }

  std::string selection(const std::string& lanes, bool written) {
    std::string text = written ? "template mc_write<" : "template mc_read<";
    if (written) draft_.names.insert("mc_swizzle_writes");
    for (const char lane : lanes) (text += lane) += ',';
    text.back() = '>';
    return text + "()";
  }

  // A class of the source has a member of this name, so only the object's type can decide.
  void member_or_swizzle(Index i, const std::string& lanes) {
    const bool written = is_written(s_, i - 1, i + 1 + 2 * (s_[i + 1] == "."));
    through_accessor(i, written, "s." + selection(lanes, written));
  }

  void through_accessor(Index i, bool written, const std::string& of_vector) {
    const std::string name = (written ? "mc_set_" : "mc_get_") + std::string(s_[i]);
    lowering_.accessors[name] = "template <class S> MC_FN constexpr decltype(auto) " + name +
                                "(S&& s) { if constexpr (" + kLibrary + "mc_lanes<" + kLibrary +
                                "mc_plain<S>> > 1) return " + of_vector + "; else if constexpr (" +
                                kLibrary + "mc_same<S, S&>) return (s." + std::string(s_[i]) +
                                "); else return s." + std::string(s_[i]) + "; }\n";
    draft_.wrap({start_of_object(s_, i - 1), i + 1},
                " " + kGlobal + name + (s_[i - 1] == "." ? "(" : "(*"), "");
    draft_.replace(i - 1, ")");
    draft_.replace(i, "");
  }

  void site(Index i) {
    const Index close = s_.partner(i + 1);
    const std::string separator = close == i + 2 ? "" : ",";
    // Sites count within the kernel, so that other kernels of the source leave its code alone.
    const std::string value = lowering_.declared_functions.contains(i)
                                  ? ""
                                  : "{" + std::to_string(++lowering_.sites) + "}";
    draft_.prepend(close, separator + draft_.library("mc_site") + value);
  }

  // Apple's headers are written over these, and so are some libraries. Math ones end with a mode.
  void builtin(Index i) {
    const std::string_view name = s_[i].substr(std::string_view("__metal_").size());
    if (!StandardLibrary::get().provides(name)) return;
    draft_.replace(i, draft_.library(name));
    if (StandardLibrary::get().takes_site(name)) return site(i);
    const std::vector<Range> arguments = s_.split(s_.inside(i + 1));
    if (arguments.size() > 1 && !one_of(name, {"fma", "frexp", "nextafter"})) {
      draft_.erase({arguments.back().begin - 1, arguments.back().end});
    }
  }

  void constant_test(Index i) {
    const Index name = s_.partner(i + 1) - 1;
    if (!std::ranges::count(lowering_.outline.function_constants, s_[name],
                            &FunctionConstant::name)) {
      s_.fail(name, "'" + std::string(s_[name]) + "' is not a function constant");
    }
    draft_.erase({i, name + 2});
    draft_.replace(i, std::ranges::any_of(lowering_.constants,
                                          [&](const ConstantValue& value) {
                                            return value.constant.name == s_[name];
                                          })
                          ? "true"
                          : "false");
  }

  void log(Index i) {
    std::string format;
    Index end = i + 2;
    for (; s_.is(end, Token::Kind::string); ++end) format += unquote(s_[end]);
    std::vector<std::string>& formats = lowering_.result.log_formats;
    draft_.erase({i + 2, end});
    draft_.replace(i + 2, draft_.library("mc_format") + "{" + std::to_string(formats.size()) + "}");
    formats.push_back(std::move(format));
    lowering_.result.logs = true;
  }

  Lowering& lowering_;
  const Syntax& s_;
  Draft& draft_;
  const Declaration* scope_ = nullptr;  ///< The function of `variables_`.
  std::optional<Variables> variables_;
};

}  // namespace

void rewrite_expressions(Lowering& lowering, Range range) { Rewriter(lowering).run(range); }

}  // namespace metalcore::msl
