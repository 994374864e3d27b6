// Pieces of error messages.
#pragma once

#include <sstream>
#include <string>

#include "metalcore/types.h"

namespace metalcore::core {

inline std::ostream& operator<<(std::ostream& out, const Size3& size) {
  return out << '(' << size.x << ", " << size.y << ", " << size.z << ')';
}

inline std::ostream& operator<<(std::ostream& out, Scalar scalar) { return out << name_of(scalar); }

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

/// Out of line, so that a check costs its caller one branch.
template <class Exception, class... Parts>
[[noreturn, gnu::noinline, gnu::cold]] void fail(const Parts&... parts) {
  throw Exception(text(parts...));
}

/// `'a', 'b' and 3 more`, or `none`.
template <class Names>
std::string listed(const Names& names, std::size_t most = 20) {
  std::string result;
  std::size_t shown = 0;
  for (const auto& name : names) {
    if (shown == most) return text(result, " and ", std::size(names) - most, " more");
    result += text(shown++ ? ", '" : "'", name, "'");
  }
  return shown ? result : "none";
}

}  // namespace metalcore::core
