#include "msl/draft.h"

#include "msl/source.h"

namespace metalcore::msl {
namespace {
constexpr std::uint32_t kMaxPaddedColumn = 200;
}

void Draft::erase(Range range) {
  for (Index i = range.begin; i < range.end; ++i) replace(i, "");
}

void Draft::discard(Range range) {
  for (Index i = range.begin; i < range.end; ++i) edit(i) = {.text = ""};
}

void Draft::wrap(Range range, const std::string& before, const std::string& after, bool tight) {
  const auto add = [&](auto& wraps, const std::string& text) {
    const auto outer =
        std::ranges::find_if(wraps, [&](auto& w) { return w.first + tight > range.size(); });
    wraps.emplace(outer, range.size(), text);
  };
  add(edit(range.begin).opened, before);
  add(edit(range.end - 1).closed, after);
}

void Draft::move(Range range, Index after) {
  edit(range.begin).moved_until = range.end;
  edit(after).moved_here.push_back(range);
}

bool Draft::is_erased(Index i) const {
  const auto found = edits_.find(i);
  return found != edits_.end() && found->second.text && found->second.text->empty();
}

std::string Draft::bare_text(Index i) const {
  const auto found = edits_.find(i);
  return found != edits_.end() && found->second.text ? *found->second.text : std::string(s[i]);
}

std::string Draft::library(std::string_view name) {
  names.insert(name);
  return " " + kLibrary + std::string(name);
}

std::string Draft::text(Index i) const {
  const auto found = edits_.find(i);
  if (found == edits_.end()) return std::string(s[i]);
  const Edit& edit = found->second;
  std::string text = edit.before;
  for (auto wrap = edit.opened.rbegin(); wrap != edit.opened.rend(); ++wrap) text += wrap->second;
  text += edit.text.value_or(std::string(s[i]));
  for (const auto& wrap : edit.closed) text += wrap.second;
  return text + edit.after;
}

std::string Draft::text(Range range) const {
  std::string all;
  for (Index i = range.begin; i < range.end; ++i) all += text(i) + ' ';
  return all;
}

std::string Draft::line_of(Index i) const {
  const Location at = s.token(i).location;
  return "\n#line " + std::to_string(std::max(at.line, 1u)) + ' ' +
         string_literal(s.source().files[at.file]) + '\n';
}

void Draft::print(Range range, std::string& out) {
  Location previous{kNone, 0, 0};
  for (Index i = range.begin; i < range.end; ++i) {
    const auto edit = edits_.find(i);
    if (edit != edits_.end() && edit->second.moved_until && i > range.begin) {
      i = edit->second.moved_until - 1;
      continue;
    }
    const std::string piece = text(i);
    if (piece.empty()) continue;
    const Location at = s.token(i).location;
    // The tokens of a macro's body share one place, and simply follow one another.
    const bool placed =
        at.column <= kMaxPaddedColumn && (at.line != previous.line || at.column > previous.column);
    if (at.file != at_.file || at.line < at_.line || at.line > at_.line + 8) {
      out += line_of(i);
      at_ = {at.file, at.line, 1};
    } else if (at.line > at_.line) {
      out.append(at.line - at_.line, '\n');
      at_ = {at.file, at.line, 1};
    } else if (placed && at_.column > at.column && s.is_word(i)) {
      out += "\n#line " + std::to_string(std::max(at.line, 1u)) + '\n';
      at_.column = 1;
    }
    const Token& before = s.token(i - 1);
    const bool adjacent =
        at_.column == 1 ||
        (before.location.line == at.line && piece == s[i] &&
         before.location.column + before.text.size() == at.column &&
         before.text.data() + before.text.size() == s[i].data() && out.ends_with(before.text));
    const std::uint32_t gap = placed && at.column > at_.column ? at.column - at_.column : !adjacent;
    out.append(gap, ' ') += piece;
    at_.column += gap + static_cast<std::uint32_t>(piece.size());
    previous = at;
    if (edit == edits_.end()) continue;
    for (const Range moved : edit->second.moved_here) print(moved, out);
  }
}

}  // namespace metalcore::msl
