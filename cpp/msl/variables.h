// The parameters and local variables of a function, as far as its tokens tell.
#pragma once

#include <unordered_map>

#include "msl/declarations.h"

namespace metalcore::msl {

struct Variable {
  Index name = kNone;
  Range specifiers;   ///< Up to the first name of its declaration.
  Range initializer;  ///< After any `=`.
  int pointers = 0, extents = 0;
  bool reference = false;
  Index scope_end = kNone;
};

/// Those that one declaration, such as `device float *a, *b[2] = {}`, brings into being.
std::vector<Variable> variables_in(const Syntax& syntax, Range declaration);

class Variables {
 public:
  Variables(const Syntax& syntax, const Declaration& function);

  /// The variable that the word at `use` names; null if it is none of these.
  const Variable* find(Index use) const;

 private:
  void add(Range declaration, Index scope_end);

  const Syntax& s_;
  std::unordered_multimap<std::string_view, Variable> by_name_;
};

}  // namespace metalcore::msl
