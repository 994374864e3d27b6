#include "msl/rewrite.h"
#include "msl/unsupported.h"

namespace metalcore::msl {
namespace {

void rewrite_number(Draft& draft, Index i) {
  std::string_view text = draft.s[i];
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  if (text.find_first_of(hex ? "pP" : ".eEhH") == text.npos) return;
  const auto take = [&](std::string_view lower, std::string_view upper) {
    const bool found = text.ends_with(lower) || text.ends_with(upper);
    if (found) text.remove_suffix(lower.size());
    return found;
  };
  if (take("l", "L")) return draft.replace(i, std::string(text));
  const std::string_view type = take("bf", "BF") ? "bfloat" : take("h", "H") ? "half" : "";
  if (!type.empty()) {
    draft.replace(i, "(" + draft.library(type) + "(" + std::string(text) + "))");
  } else if (!take("f", "F")) {
    draft.replace(i, std::string(text) + "f");
  }
}

void rewrite_pragma(Draft& draft, Index i) {
  const Syntax& s = draft.s;
  std::string text(s.token(i).text);
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t' || c == '(' || c == ')'; });
  draft.erase({i, i + 1});
  if (!one_of(s[i + 1], {"for", "while", "do"})) return;
  if (text.starts_with("clangloop")) text.erase(0, 9);
  if (text.starts_with("GCC")) text.erase(0, 3);
  if (text == "vectorizeassume_safety") return draft.replace(i, "MC_INDEPENDENT");
  if (text == "nounroll" || text == "unrolldisable") text = "unroll1";
  if (!text.starts_with("unroll")) return;
  const std::string count = text.substr(text.starts_with("unroll_count") ? 12 : 6);
  const bool literal = !count.empty() && count.size() <= 4 && count[0] != '0' &&
                       count.find_first_not_of("0123456789") == count.npos;
  draft.replace(i, literal ? "MC_UNROLL_BY(" + count + ")" : "MC_UNROLL");
}

/// Whether the specifiers around `i` already make the type const.
bool is_const_already(const Syntax& s, Index i) {
  const auto is_const = [&](Index j) { return one_of(s[j], {"const", "constexpr"}); };
  const auto in_type = [&](Index j) { return s.is_word(j) || s[j] == "::"; };
  bool constant_expression = false, qualified = false;
  const auto note = [&](Index j) {
    if (is_const(j)) (s[j] == "const" ? qualified : constant_expression) = true;
  };
  for (Index j = i - 1, n = 0; n < 32 && (in_type(j) || (s.closes(j) && s[j].starts_with('>')));
       ++n) {
    note(j);
    j = (s.closes(j) ? s.partner(j) : j) - 1;
  }
  Index j = i + 1;
  for (; j < i + 256 && (in_type(j) || (s.opens(j) && s[j] == "<")); j = s.next(j)) note(j);
  return qualified || (constant_expression && !one_of(s[j], {"*", "&"}));
}

// `typedef T name __attribute__((ext_vector_type(N)));` with the attribute anywhere, or by `using`.
void rewrite_vector_type(Draft& draft, Range attribute, Index word) {
  const Syntax& s = draft.s;
  Index first = attribute.begin;
  while (first && !one_of(s[first - 1], {";", "{", "}"}) &&
         !one_of(s[first], {"typedef", "using"})) {
    --first;
  }
  const Index end = s.find({first, s.size()}, ";");
  const Range length = s.inside(word + 1);
  const auto lanes =
      evaluate_integer(std::span(s.source().tokens).subspan(length.begin, length.size()));
  if (!one_of(s[first], {"typedef", "using"}) || attribute.size() != length.size() + 8 ||
      s.find({first, end}, ",") < end || s.find({first, end}, "*") < end ||
      (lanes && (*lanes < 2 || *lanes > 4))) {
    s.fail(word, "'" + std::string(s[word]) +
                     "' is supported only alone in an alias of a vector of 2, 3 or 4 scalars");
  }
  const bool alias = s[first] == "using";
  draft.append(alias ? s.find({first, end}, "=") : first, draft.library("vec") + "<");
  draft.prepend(
      alias ? end : declared_name(s, {first, end}, true),
      ", (" + s.spell(length) + (s[word].find("packed") == s[word].npos ? ")> " : "), true> "));
  draft.erase(attribute);
}

void rewrite_attribute(Draft& draft, Range attribute) {
  const Syntax& s = draft.s;
  if (s[attribute.begin] == "alignas") return;
  for (Index i = attribute.begin; i < attribute.end; ++i) {
    std::string_view name = s[i];
    if (name.size() > 4 && name.starts_with("__") && name.ends_with("__")) {
      name = name.substr(2, name.size() - 4);
    }
    if (s[i + 1] == "(" && one_of(name, {"ext_vector_type", "packed_vector_type"})) {
      return rewrite_vector_type(draft, attribute, i);
    }
    const bool is_name = one_of(s[i - 1], {"[", ",", "::"}) || i == attribute.begin + 3;
    if (is_name && one_of(name, {"vector_size", "matrix_type", "mode", "address_space", "cleanup",
                                 "transparent_union", "enable_if", "no_unique_address", "alias"})) {
      s.fail(i, "the attribute '" + std::string(name) + "' is not supported on this device");
    }
  }
  for (Index i = attribute.begin; i < attribute.end; ++i) {
    if (one_of(s[i], {"aligned", "packed", "__aligned__", "__packed__", "noinline"})) return;
  }
  // A forced inline stays, where C++ compilers all accept it.
  const bool forces_inline = s[attribute.begin + 3] == "always_inline" && attribute.size() == 6 &&
                             (s[attribute.begin - 1] == "inline" || s[attribute.end] == "inline");
  if (!forces_inline) draft.erase(attribute);
}

// `(T){a, b}` is C's, and NVRTC lacks it.
void rewrite_compound_literal(Draft& draft, Index open) {
  const Syntax& s = draft.s;
  const bool follows_name = s.is_word(open - 1) ? !precedes_expression(s[open - 1])
                                                : s.closes(open - 1) || s[open - 2] == "operator";
  if (follows_name || draft.is_erased(open) || s[s.partner(open) - 1] == "]") return;
  draft.replace(open, draft.library("mc_plain") + "<");
  draft.replace(s.partner(open), ">");
}

void refuse_unsupported(const Lowering& lowering, Index i) {
  const Syntax& s = lowering.s;
  if (s[i] == "bicubic" && s[i - 1] == "::" && s[i - 2].ends_with("filter")) {
    s.fail(i, "'bicubic' is not supported: this device filters by nearest or linear");
  }
  const bool as_type = s.is_word(i + 1) || s[i + 1] == "::" || (s[i + 1] == "<" && s.opens(i + 1));
  if (!as_type || one_of(s[i - 1], {".", "->"})) return;
  const std::string_view feature = unsupported_feature(s[i]);
  if (feature.empty() || lowering.outline.declares(s[i]) || s[i - 1] == "namespace") return;
  s.fail(i, "'" + std::string(s[i]) + "' is not supported: this device does not run " +
                std::string(feature));
}

}  // namespace

void rewrite_tokens(Lowering& lowering, Range range) {
  const Syntax& s = lowering.s;
  Draft& draft = lowering.draft;
  for (Index i = range.begin; i < range.end; ++i) {
    const std::string_view text = s[i];
    if (s.is(i, Token::Kind::number)) {
      if (!draft.is_erased(i)) rewrite_number(draft, i);
    } else if (s.is(i, Token::Kind::pragma)) {
      rewrite_pragma(draft, i);
    } else if (const Index end = s.skip_attribute(i); end != i) {
      rewrite_attribute(draft, {i, end});
    } else if (text == "." && one_of(s[i - 1], {"{", ","})) {
      lowering.result.designates = true;
    } else if (text == "(" && s[s.next(i)] == "{") {
      rewrite_compound_literal(draft, i);
    } else if (text == "::") {
      if (starts_name(s, i) && !draft.is_erased(i)) draft.replace(i, " " + kGlobal);
    } else if (s.is_word(i)) {
      draft.names.insert(text);
      if (draft.is_erased(i)) continue;
      if (text == "simd" && (s[i + 1] == "::" || s[i - 1] == "namespace"))
        draft.names.insert("mc_simd_namespace");
      refuse_unsupported(lowering, i);
      if (text == "constant" && !is_const_already(s, i)) {
        draft.replace(i, "const");
      } else if (is_address_space(text) || one_of(text, {"kernel", "__extension__"})) {
        draft.erase({i, i + 1});
      } else if (text == "coherent" && s[i + 1] == "(" &&
                 one_of(s[i + 2], {"device", "threadgroup", "system"})) {
        draft.erase({i, s.next(i + 1)});
      } else if (text == "coherent" && is_address_space(s[i + 1])) {
        draft.erase({i, i + 1});
      } else if (text == "restrict" && one_of(s[i - 1], {"*", "&"})) {
        draft.replace(i, "__restrict");
      }
    }
  }
}

}  // namespace metalcore::msl
