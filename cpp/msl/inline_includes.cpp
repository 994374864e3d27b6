// Which branches are active is known only to the final compiler, so a file is spliced in wherever
// it is included, except where its include guard is certain to be defined already.
#include "msl/inline_includes.h"

#include <algorithm>
#include <set>

#include "msl/includes.h"
#include "msl/macros.h"
#include "msl/preprocessor.h"

namespace metalcore::msl {
namespace {

struct Directive {
  std::size_t begin = 0, end = 0;  ///< From the `#` to past the newline.
  Lexeme name;
  std::optional<HeaderName> header;
  std::vector<Lexeme> operands;
  Location next_line;
  std::size_t depth = 0;  ///< Conditionals open around it.
  std::size_t endif = 0;  ///< Of an `#if` with no other branch: the index of its `#endif`.

  bool is_pragma_once() const {
    return name.is("pragma") && !operands.empty() && operands[0].is("once");
  }
};

struct Directives {
  std::vector<Directive> directives;
  std::vector<std::string> names;  ///< By `Location::file`: the file's own, then those of `#line`.
  std::string once_macro;          ///< Stands in for `#pragma once`; empty if that is not needed.
  bool always_once = false;        ///< The pragma is in no conditional.
  std::optional<SourceError> error;
};

void apply_line_directive(const Directive& directive, Lexer& lexer, Directives& outline) {
  const std::vector<Lexeme>& operands = directive.operands;
  const auto number = evaluate_integer(std::vector<Token>{operands[0]});
  if (!number) return;
  std::uint32_t file = directive.name.location.file;
  if (operands.size() > 1 && operands[1].kind == Token::Kind::string) {
    file = static_cast<std::uint32_t>(outline.names.size());
    outline.names.push_back(unquote(operands[1].text));
  }
  lexer.renumber(static_cast<std::uint32_t>(*number), file);
}

/// Throws SourceError.
void find_directives(const SourceFile& file, Directives& outline) {
  std::vector<Directive>& all = outline.directives;
  std::vector<std::pair<std::size_t, bool>> open;  // Each `#if`, and whether it has an `#else`.
  Lexer lexer(file.clean, 0);
  for (Lexeme hash; lexer.next(hash);) {
    Directive directive{lexer.offset() - 1};
    Lexeme& name = directive.name;
    if (!hash.starts_line || !hash.is("#") || !lexer.next_in_line(name)) continue;
    if (name.is("include") || name.is("import")) directive.header = lexer.header_name();
    directive.operands = lexer.rest_of_line();
    if (name.is("line") && !directive.operands.empty()) {
      apply_line_directive(directive, lexer, outline);
    }
    directive.end = lexer.offset() + 1;
    directive.next_line = lexer.location();
    ++directive.next_line.line;
    directive.depth = open.size();
    if (opens_conditional(name)) {
      open.emplace_back(all.size(), false);
    } else if (open.empty() && (continues_conditional(name) || name.is("endif"))) {
      throw SourceError{name.location, "#" + std::string(name.text) + " without #if"};
    } else if (continues_conditional(name)) {
      open.back().second = true;
    } else if (name.is("endif")) {
      if (!open.back().second) all[open.back().first].endif = all.size();
      open.pop_back();
    }
    all.push_back(std::move(directive));
  }
  if (!open.empty()) throw SourceError{all[open.back().first].name.location, "#if has no #endif"};
}

/// `G`, if the directive at `index` opens `#ifndef G`, `#define G`, ..., `#endif`.
std::string_view guard_at(const std::vector<Directive>& directives, std::size_t index) {
  const Directive& test = directives[index];
  if (test.endif == 0) return {};
  const Directive& next = directives[index + 1];
  if (!next.name.is("define") || next.operands.empty()) return {};
  const std::string macro(next.operands[0].text);
  std::string condition;
  for (const Lexeme& token : test.operands) condition += token.text;
  const bool guards =
      test.name.is("if") ? condition == "!defined" + macro || condition == "!defined(" + macro + ")"
                         : test.name.is("ifndef") && condition == macro;
  return guards ? next.operands[0].text : std::string_view();
}

class Inliner {
 public:
  explicit Inliner(const Source& source) : source_(source), files_(source) {}

  Inlined run() {
    out_ = define_directives(source_.options.defines);
    for (const auto& [name, value] : source_.options.defines) untrusted_.insert(name);
    const Directives& main = outline(files_.main(), false);
    if (main.error) {
      Preprocessed{.files = main.names}.fail(main.error->location, main.error->message);
    }
    splice(files_.main(), main, 0);
    // Apple's library names its template parameters T and the like, so it must not see the defines.
    if (uses_library_ && !source_.options.defines.empty())
      out_.insert(0, "#include <metal_stdlib>\n");
    std::ranges::replace_if(out_, [](char c) { return c == '\f' || c == '\v'; }, ' ');
    Inlined result{printable(out_), files_.take_dependencies()};
    if (preprocessed_) {
      std::ranges::move(preprocessed_->dependencies, std::back_inserter(result.dependencies));
    }
    return result;
  }

 private:
  struct Branch {
    std::size_t certain = 0;  ///< The size of `certain_` on entry.
    std::size_t edits = 0;    ///< `edits_` on entry.
    bool is_guard = false;    ///< It is passed over only if it has been read before.
  };

  const Directives& outline(const SourceFile& file, bool imported) {
    const auto [entry, is_new] = outlines_.try_emplace(&file);
    Directives& result = entry->second;
    bool once = imported;
    if (is_new) {
      result.names = {file.name};
      try {
        find_directives(file, result);
      } catch (const SourceError& error) {
        result.error = error;
      }
      for (const Directive& directive : result.directives) {
        once |= directive.is_pragma_once();
        result.always_once |= directive.is_pragma_once() && directive.depth == 0;
      }
    }
    result.always_once |= imported;
    if (once && result.once_macro.empty()) {
      result.once_macro = "METALCORE_ONCE_" + std::to_string(once_macros_++);
    }
    return result;
  }

  bool is_certain(std::string_view guard) const {
    return !untrusted_.contains(guard) && std::ranges::find(certain_, guard) != certain_.end();
  }

  void write(std::string_view text) {
    out_ += text;
    if (out_.size() > kMaxSourceBytes) refuse_large_source(source_.name);
  }

  /// Copies a part of the file with its line splices put back, so that it keeps its line count.
  void copy(const CleanText& clean, std::size_t begin, std::size_t end) {
    const std::string_view text = clean.text;
    auto splice = std::ranges::lower_bound(clean.splices, begin);
    for (; splice != clean.splices.end() && *splice < end; begin = *splice++) {
      write(text.substr(begin, *splice - begin));
      write("\\\n");
    }
    write(text.substr(begin, end - begin));
  }

  void resume_at(const Directives& outline, Location at) {
    write("#line " + std::to_string(at.line) + " " + string_literal(outline.names[at.file]) + "\n");
    ++edits_;
  }

  void write_error(const Directives& outline, Location at, const std::string& message) {
    resume_at(outline, at);
    write("#error " + string_literal(printable(message)) + "\n");
  }

  void splice(const SourceFile& file, const Directives& outline, int depth) {
    if (outline.error) return write_error(outline, outline.error->location, outline.error->message);
    const std::string once = outline.once_macro;
    const std::size_t certain_before = certain_.size();
    if (!once.empty()) {
      if (is_certain(once)) return;
      write("#ifndef " + once + "\n");
    }
    if (outline.always_once) {
      write("#define " + once + "\n");
      certain_.push_back(once);
    }
    const bool conditional = !once.empty() && !outline.always_once;
    resume_at(outline, {0, 1});
    splice_body(file, outline, depth);
    if (!once.empty()) write("#endif\n");
    if (conditional) certain_.resize(certain_before);
  }

  void splice_body(const SourceFile& file, const Directives& outline, int depth) {
    const std::vector<Directive>& directives = outline.directives;
    std::vector<Branch> branches;
    std::size_t copied = 0;
    const auto copy_to = [&](std::size_t end, std::size_t resume) {
      copy(file.clean, copied, end);
      copied = resume;
    };
    for (std::size_t i = 0; i < directives.size(); ++i) {
      const Directive& directive = directives[i];
      const Lexeme& name = directive.name;
      const std::string_view guard = guard_at(directives, i);
      if (!guard.empty() && is_certain(guard)) {
        i = directive.endif;
        copy_to(directive.begin, directives[i].end);
        write("\n");
        resume_at(outline, directives[i].next_line);
      } else if (name.is("include") || name.is("import")) {
        copy_to(directive.begin, directive.end);
        if (include(file, outline, directive, depth)) {
          resume_at(outline, directive.next_line);
        } else {
          copied = directive.begin;
        }
      } else if (directive.is_pragma_once()) {
        copy_to(directive.begin, directive.end);
        write("#define " + outline.once_macro + "\n");
        resume_at(outline, directive.next_line);
      } else if ((name.is("define") || name.is("undef")) && !directive.operands.empty()) {
        const std::string_view macro = directive.operands[0].text;
        const Directive* first = first_mention_.try_emplace(macro, &directive).first->second;
        if (first != &directive) untrusted_.emplace(macro);
      } else if (opens_conditional(name) || continues_conditional(name) || name.is("endif")) {
        const std::optional<std::string> rewritten = answer_has_include(file, directive);
        copy_to(rewritten ? directive.begin : directive.end, directive.end);
        if (rewritten) write(*rewritten);
        // A `#line` in a branch that is passed over has no effect, so each branch needs its own.
        if (enter_branch(branches, directives, i) || rewritten) {
          resume_at(outline, directive.next_line);
        }
      }
    }
    copy_to(file.clean.text.size(), 0);
  }

  /// Keeps `certain_` true across a conditional directive. True if lines were added or removed
  /// since its `#if`.
  bool enter_branch(std::vector<Branch>& branches, const std::vector<Directive>& directives,
                    std::size_t index) {
    const Lexeme& name = directives[index].name;
    if (opens_conditional(name)) {
      const std::string_view guard = guard_at(directives, index);
      const auto first = first_mention_.find(guard);
      const bool is_guard =
          !guard.empty() && !untrusted_.contains(guard) &&
          (first == first_mention_.end() || first->second == &directives[index + 1]);
      branches.push_back({certain_.size(), edits_, is_guard});
      if (!guard.empty()) certain_.emplace_back(guard);
      return false;
    }
    const Branch branch = branches.back();
    if (!branch.is_guard) certain_.resize(branch.certain);
    if (name.is("endif")) branches.pop_back();
    return edits_ != branch.edits;
  }

  /// The directive with `__has_include` answered for the files that only we can find.
  std::optional<std::string> answer_has_include(const SourceFile& file,
                                                const Directive& directive) {
    std::vector<Lexeme> line{directive.name};
    bool changed = false;
    const std::vector<Lexeme>& tokens = directive.operands;
    for (auto token = tokens.begin(); token != tokens.end(); ++token) {
      line.push_back(*token);
      if (!token->is("__has_include") || tokens.end() - token < 4 || !token[1].is("(")) continue;
      const auto close = std::find_if(token + 2, tokens.end(), [](auto& t) { return t.is(")"); });
      if (close == tokens.end()) break;
      const std::optional<HeaderName> header = Lexer(spell({token + 2, close})).header_name();
      if (!header || is_metal_header(*header)) continue;
      const bool found = files_.find(*header, file);
      if (!found && header->angled) continue;
      line.back().text = found ? "1" : "0";
      token = close;
      changed = true;
    }
    if (!changed) return std::nullopt;
    return std::string("#").append(spell(line)).append("\n");
  }

  /// What `#include MACRO` names under our own preprocessor, if that is always the same.
  std::optional<HeaderName> computed_header(const Directives& outline, Location at) {
    if (!preprocessed_) preprocessed_ = preprocess(source_, {});
    std::optional<HeaderName> header;
    for (const ComputedInclude& seen : preprocessed_->computed_includes) {
      const std::string& file = preprocessed_->files[seen.location.file];
      if (seen.location.line != at.line || file != outline.names[at.file]) continue;
      if (header && header->path != seen.path) return std::nullopt;
      header = {seen.path, seen.angled};
    }
    return header;
  }

  /// False if the directive is left for the compiler.
  bool include(const SourceFile& from, const Directives& includer, const Directive& directive,
               int depth) {
    const Location at = directive.name.location;
    const auto header = directive.header ? directive.header : computed_header(includer, at);
    uses_library_ |= header && header->path == "metal_stdlib";
    if (header && is_metal_header(*header)) return false;
    const SourceFile* file = header ? files_.find(*header, from) : nullptr;
    if (header && header->angled && !file) return false;  // Apple's compiler may have it.
    write("\n");
    if (!header) {
      write_error(includer, at, "on Metal, an #include by macro must always name the same file");
    } else if (!file) {
      write_error(includer, at, describe_missing(*header));
    } else if (depth == kMaxIncludeDepth) {
      write_error(includer, at, describe_too_deep(*file));
    } else {
      splice(*file, outline(*file, directive.name.is("import")), depth + 1);
    }
    return true;
  }

  const Source& source_;
  IncludeResolver files_;
  std::map<const SourceFile*, Directives> outlines_;
  std::optional<Preprocessed> preprocessed_;
  std::string out_;
  bool uses_library_ = false;
  std::size_t edits_ = 0;
  std::size_t once_macros_ = 0;
  std::vector<std::string> certain_;  ///< Guards that are defined here, if this text is active.
  std::map<std::string_view, const Directive*> first_mention_;  ///< In a `#define` or `#undef`.
  std::set<std::string, std::less<>> untrusted_;  ///< Macros that more than one place sets.
};

}  // namespace

Inlined inline_includes(const Source& source) { return Inliner(source).run(); }

}  // namespace metalcore::msl
