// Changes to a source's tokens, and the C++ text that results.
#pragma once

#include <set>
#include <unordered_map>

#include "msl/syntax.h"

namespace metalcore::msl {

/// The namespace that plays the source's global one, and the standard library inside it.
inline const std::string kGlobal = "::mc_source::";
inline const std::string kLibrary = "::mc_source::metal::";

class Draft {
 public:
  explicit Draft(const Syntax& syntax) : s(syntax) {}

  void replace(Index i, std::string text) { edit(i).text = std::move(text); }
  /// Keeps what was put before and after the tokens; `discard` drops that too.
  void erase(Range range);
  void discard(Range range);
  void prepend(Index i, const std::string& text) { edit(i).before.insert(0, text); }
  /// After all that was put before the token, so that it nests inside that.
  void prepend_inside(Index i, const std::string& text) { edit(i).before += text; }
  void append(Index i, const std::string& text) { edit(i).after += text; }
  /// Wraps nest by their ranges, and inside all that is prepended or appended. Of two with one
  /// range, the later is outside, unless it is `tight`.
  void wrap(Range range, const std::string& before, const std::string& after, bool tight = false);
  /// Prints the range after token `after`, not where it stands.
  void move(Range range, Index after);
  bool is_erased(Index i) const;

  /// The qualified name of something in the standard library, which will now be included.
  std::string library(std::string_view name);

  /// What token `i` has become.
  std::string text(Index i) const;
  /// The same, without what was put before and after it.
  std::string bare_text(Index i) const;
  /// The range on one line.
  std::string text(Range range) const;
  /// Adds the range to `out`, each token at its own file, line and column.
  void print(Range range, std::string& out);
  /// A `#line` for token `i`, on a line of its own.
  std::string line_of(Index i) const;

  const Syntax& s;
  std::set<std::string_view> names;  ///< Every word that the standard library may have to supply.

 private:
  struct Edit {
    std::string before, after;
    std::optional<std::string> text;
    std::vector<std::pair<Index, std::string>> opened, closed;  ///< By size, the innermost first.
    Index moved_until = 0;
    std::vector<Range> moved_here;
  };
  Edit& edit(Index i) { return edits_[i]; }

  std::unordered_map<Index, Edit> edits_;
  Location at_{kNone, 0, 0};
};

}  // namespace metalcore::msl
