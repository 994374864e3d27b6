#include "msl/standard_library.h"

#include <algorithm>
#include <array>

#include "msl/embedded.h"
#include "msl/type_names.h"

namespace metalcore::msl {
namespace {

constexpr std::string_view kMarker = "// provides:";

bool in_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

/// Takes the next word outside comments from `text`; empty at its end.
std::string_view take_word(std::string_view& text) {
  std::size_t begin = 0;
  while (begin < text.size() && !in_word(text[begin])) {
    const bool comment = text[begin] == '/' && text.substr(begin, 2) == "//";
    begin = comment ? std::min(text.find('\n', begin), text.size()) : begin + 1;
  }
  std::size_t end = begin;
  while (end < text.size() && in_word(text[end])) ++end;
  const std::string_view word = text.substr(begin, end - begin);
  text.remove_prefix(end);
  return word;
}

std::string_view take_until(std::string_view& text, std::size_t end) {
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

const StandardLibrary& StandardLibrary::get() {
  static const StandardLibrary library;
  return library;
}

StandardLibrary::StandardLibrary() {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.path.starts_with("msl/stdlib/")) cut(file.text);
  }
}

void StandardLibrary::cut(std::string_view text) {
  take_until(text, text.find(kMarker));
  while (!text.empty()) {
    std::vector<std::string_view> names;
    while (text.starts_with(kMarker)) {
      std::string_view line = take_until(text, text.find('\n') + 1).substr(kMarker.size());
      for (std::string_view name; !(name = take_word(line)).empty();) names.push_back(name);
    }
    std::string_view body = take_until(text, text.find(kMarker));
    if (names.at(0) != "each") {
      for (const std::string_view name : names) providers_[name] = pieces_.size();
      pieces_.push_back({body, body.find("::mc_target::simd_ballot") != std::string_view::npos ||
                                   body.find("_barrier(") != std::string_view::npos ||
                                   body.find("(at.id") != std::string_view::npos ||
                                   body.find("MC_TARGET_MATRIX") != std::string_view::npos});
      continue;
    }
    for (std::size_t end; (end = body.find(";\n")) != std::string_view::npos;) {
      const std::string_view statement = take_until(body, end + 2);
      std::string_view rest = statement.substr(statement.find('('));
      const std::string_view name = take_word(rest);
      providers_[name] = pieces_.size();
      const bool trait = statement.find("MC_TRAIT") != std::string_view::npos;
      if (trait || statement.find("MC_TRANSFORM") != std::string_view::npos) {
        providers_[shorthands_.emplace_back(std::string(name) + (trait ? "_v" : "_t"))] =
            pieces_.size();
      }
      pieces_.push_back({statement});
    }
  }
}

bool StandardLibrary::takes_site(std::string_view name) const {
  const bool across_lanes = name.starts_with("simd_") || name.starts_with("quad_");
  return (name.ends_with("group_barrier") || (across_lanes && !name.ends_with("_vote"))) &&
         provides(name);
}

bool StandardLibrary::computes_at_run_time(std::string_view name) const {
  const auto found = providers_.find(name);
  if (found == providers_.end()) return false;
  const std::string_view text = pieces_[found->second].text;
  return std::ranges::any_of(
      std::array{"MC_LIBM", "MC_REAL", "MC_HOT", "MC_TUNED", "MC_FORMULA", "MC_GEOMETRIC"},
      [&](const char* macro) { return text.find(macro) != text.npos; });
}

/// Emits each piece after those that it names.
class StandardLibrary::Walk {
 public:
  explicit Walk(const StandardLibrary& library)
      : library_(library), seen_(library.pieces_.size()) {}

  void need(std::string_view name) {
    const auto found = library_.providers_.find(name);
    if (found == library_.providers_.end() || seen_[found->second]) return;
    seen_[found->second] = true;
    const Piece& piece = library_.pieces_[found->second];
    // What is always there declares half, bfloat and vec without needing their definitions.
    if (name != "always") need_all_in(piece.text);
    selection.code += piece.text;
    selection.synchronizes |= piece.synchronizes;
    selection.uses_atomics |= name == "mc_atomic" || name == "mc_fenced";
  }

  void need_all_in(std::string_view text) {
    const char* const begin = text.data();
    for (std::string_view word; !(word = take_word(text)).empty();) {
      // A member, an instruction or a function of the target's, is not the piece of the same name.
      // Nor does `mc_types::vec` need more than its declaration.
      const std::string_view before(begin, word.data());
      if (word == "vec" && before.ends_with("mc_types::")) continue;
      if (!before.ends_with('.') && !before.ends_with('"') && !before.ends_with(" ::") &&
          !before.ends_with("(::") && !before.ends_with("mc_target::"))
        need(word);
    }
  }

  Selection selection;

 private:
  const StandardLibrary& library_;
  std::vector<bool> seen_;
};

StandardLibrary::Selection StandardLibrary::select(const std::set<std::string_view>& names) const {
  Walk walk(*this);
  std::string& code = walk.selection.code;
  code = "namespace metal {\n";
  walk.need("always");
  std::string globals;
  for (const std::string_view name : names) {
    walk.need(name);
    const std::optional<BuiltinType> type = builtin_type(name);
    if (type && !type->definition.empty()) {
      walk.need_all_in(type->definition);
      code += "using " + std::string(name) + " = " + type->definition + ";\n";
    }
    const bool named = provides(name) || (type && !type->definition.empty());
    if (named && ((type && type->global) || name == "as_type")) {
      globals += "using metal::" + std::string(name) + ";\n";
    }
  }
  code += "}\n" + globals;
  return std::move(walk.selection);
}

}  // namespace metalcore::msl
