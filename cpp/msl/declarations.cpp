#include "msl/declarations.h"

namespace metalcore::msl {
namespace {

using Kind = Declaration::Kind;

bool is_specifier(std::string_view word) {
  return is_address_space(word) ||
         one_of(word, {"const", "volatile", "static", "inline", "constexpr", "extern", "typedef",
                       "typename", "template", "struct", "class", "union", "enum", "mutable",
                       "__restrict", "__restrict__", "restrict", "coherent", "friend"});
}

bool is_type_keyword(std::string_view word) {
  return one_of(word, {"unsigned", "signed", "int", "short", "long", "char", "float", "double",
                       "bool", "void", "auto", "decltype"});
}

class Splitter {
 public:
  explicit Splitter(const Syntax& syntax) : s_(syntax) {}

  void split(Range range, const std::string& scope, std::vector<Declaration>& out) const {
    for (Index i = range.begin; i < range.end;) {
      if (s_[i] == ";" || s_.is(i, Token::Kind::pragma)) {
        ++i;
      } else if (one_of(s_[i], {"public", "private", "protected"}) && s_[i + 1] == ":") {
        out.push_back({.kind = Kind::structure, .range = {i, i + 2}});
        i += 2;
      } else if (const Index open = block_at({i, range.end}); open != kNone) {
        const Index name = s_.find({i, open}, "namespace") + 1;
        out.push_back({.kind = Kind::structure, .range = {i, open + 1}});
        split(s_.inside(open), name < open ? scope + s_.spell({name, open}) + "::" : scope, out);
        i = s_.next(open);
        out.push_back({.kind = Kind::structure, .range = {i - 1, i}});
      } else {
        out.push_back(declaration({i, range.end}));
        out.back().scope = scope;
        i = out.back().range.end;
      }
    }
  }

 private:
  /// The `{` of a namespace or an `extern "C"` block that starts the range.
  Index block_at(Range range) const {
    Index i = range.begin + (s_[range.begin] == "inline");
    if (s_[i] == "extern" && s_.is(i + 1, Token::Kind::string)) {
      return s_[i + 2] == "{" ? i + 2 : kNone;
    }
    if (s_[i] != "namespace") return kNone;
    while (s_.is_word(i) || s_[i] == "::") ++i;
    return s_[i] == "{" ? i : kNone;
  }

  Declaration declaration(Range within) const {
    Declaration d;
    Index i = within.begin;
    while (s_[i] == "template" && s_[i + 1] == "<") {
      if (!s_.opens(i + 1)) s_.fail(i + 1, "this template's parameter list has no '>'");
      d.head = {i, s_.next(i + 1)};
      i = d.head.end;
    }
    const Index start = i;
    d.range = {within.begin, find_end(d, {start, within.end})};
    const Range rest{start, d.range.end - 1};
    if (s_[start] == "static_assert") {
      d.kind = Kind::assertion;
    } else if (s_[start] == "namespace" || (s_[start] == "using" && s_[start + 1] == "namespace")) {
      d.kind = Kind::structure;
    } else if (s_[start] == "using") {
      d.kind = Kind::type;
      add_name(d, s_.find(rest, "=") < rest.end ? start + 1 : rest.end - 1);
    } else if (d.parameters != kNone) {
      d.kind = s_.find({start, d.name}, "typedef") < d.name ? Kind::type : Kind::function;
      name_function(d);
    } else {
      name_objects(d, rest);
    }
    if (s_[start] == "template" || (s_[start] == "extern" && s_[start + 1] == "template")) {
      d.kind = Kind::instantiation;
    }
    return d;
  }

  /// Also finds a function's name, parameters and body.
  Index find_end(Declaration& d, Range within) const {
    bool has_value = false, in_initializers = false;
    for (Index i = within.begin; i < within.end;) {
      const std::string_view text = s_[i];
      if (const Index end = s_.skip_attribute(i); end != i) {
        i = end;
        continue;
      }
      if (text == ";") return i + 1;
      const bool seeking = d.parameters == kNone && !has_value;
      if (text == "operator" && seeking && s_[within.begin] != "using") {
        d.name = i;
        d.parameters = i = s_.find({i + 2, within.end}, "(");
        if (i >= within.end) s_.fail(d.name, "expected the operator's parameters");
      } else if (text == "(" && seeking && (d.name = function_name(i, within.begin)) != kNone) {
        d.parameters = i;
      } else if (text == "=") {
        has_value = true;
      } else if (text == ":" && d.parameters != kNone) {
        in_initializers = true;
      } else if (text == "{" && d.parameters != kNone && !has_value &&
                 (!in_initializers || one_of(s_[i - 1], {")", "}", "..."}))) {
        d.body = i;
        return s_.next(i);
      } else if (text == "kernel" && i > within.begin && s_[i - 1] == "}") {
        s_.fail(i - 1, "expected ';' after this '}'");
      }
      i = s_.next(i);
    }
    s_.fail(within.end - 1, "expected ';' at the end of the declaration");
  }

  /// The function whose parameters the `(` at `open` starts; kNone if it starts something else.
  Index function_name(Index open, Index first) const {
    if (open == first || one_of(s_[open + 1], {"*", "&", "-"}) || s_[s_.next(open)] == "(" ||
        s_.is(open + 1, Token::Kind::number) || s_.is(open + 1, Token::Kind::string)) {
      return kNone;
    }
    Index name = open - 1;
    if (s_[name] == ")" && s_.partner(name) == name - 2) --name;
    if (s_[name] == "]" && s_.skip_attribute(s_.partner(name)) == open) name = s_.partner(name) - 1;
    if (s_.closes(name) && s_[name].starts_with('>')) name = s_.partner(name) - 1;
    const bool plain = name >= first && s_.is_word(name) && !is_specifier(s_[name]) &&
                       !is_type_keyword(s_[name]) && s_[name] != "static_assert";
    // `constant T name(values)` is a variable, unless the space is that of a returned pointer.
    const Range before{first, name};
    if (!plain || (s_.find(before, "constant") < name && s_.find(before, "*") == name &&
                   s_.find(before, "&") == name)) {
      return kNone;
    }
    return name;
  }

  void add_name(Declaration& d, Index name) const {
    if (!s_.is_word(name)) return;
    if (d.name == kNone) d.name = name;
    d.names.push_back(s_[name]);
    // A member that is defined outside its class comes with the class.
    if (s_[name - 1] != "::" || d.kind == Kind::type || starts_name(s_, name - 1)) return;
    const Index owner = s_.closes(name - 2) ? s_.partner(name - 2) - 1 : name - 2;
    if (s_.is_word(owner)) d.names.push_back(s_[owner]);
  }

  void name_function(Declaration& d) const {
    add_name(d, d.name);
    if (s_[d.name] == "operator") d.names.erase(d.names.begin());
  }

  void name_objects(Declaration& d, Range rest) const {
    const Index value = s_.find(rest, "=");
    Index key = rest.begin;
    while (key < value && !one_of(s_[key], {"struct", "class", "union", "enum"}))
      key = s_.next(key);
    bool has_type = true;
    if (key < value) {
      const Index open = s_.find({key, value}, "{");
      Index name = key + 1 + one_of(s_[key + 1], {"class", "struct"});
      while (s_.skip_attribute(name) != name) name = s_.skip_attribute(name);
      while (s_[name + 1] == "::") name += 2;
      const Index after = s_[name + 1] == "<" ? s_.next(name + 1) : name + 1;
      if (open < value || after >= rest.end || s_[after] == ":") {
        d.kind = Kind::type;
        add_name(d, name);
        if (open >= value) return;
        d.body = open;
        add_members(d, s_[key] == "enum");
        has_type = false;
      }
    }
    if (s_.find(rest, "typedef") < rest.end) d.kind = Kind::type;
    if (!has_type) rest.begin = s_.next(d.body);
    for (const Range part : s_.split(rest)) {
      add_name(d, declared_name(s_, part, has_type));
      has_type = false;
    }
  }

  void add_members(Declaration& d, bool enumeration) const {
    if (!enumeration) return split(s_.inside(d.body), "", d.members);
    for (const Range part : s_.split(s_.inside(d.body))) add_name(d, part.begin);
  }

  const Syntax& s_;
};

}  // namespace

Index declared_name(const Syntax& s, Range declarator, bool has_type) {
  Index name = kNone;
  bool typed = !has_type;
  for (Index i = declarator.begin; i < declarator.end;) {
    const std::string_view text = s[i];
    if (const Index end = s.skip_attribute(i); end != i) {
      i = end;
      continue;
    }
    if (text == "(" && one_of(s[i + 1], {"*", "&"}) && s[i - 1] != "decltype") {
      return declared_name(s, s.inside(i), false);
    }
    if (one_of(text, {"=", "[", "{", ":"}) || (text == "(" && name != kNone)) break;
    if (is_type_keyword(text)) {
      typed = true;
    } else if (s.is_word(i) && !is_specifier(text) &&
               s[s[i + 1] == "<" ? s.next(i + 1) : i + 1] != "::") {
      if (typed) name = i;
      typed = true;
    }
    i = s.next(i);
  }
  return name;
}

std::vector<Declaration> split_declarations(const Syntax& syntax) {
  std::vector<Declaration> declarations;
  Splitter(syntax).split({0, syntax.size()}, "", declarations);
  return declarations;
}

}  // namespace metalcore::msl
