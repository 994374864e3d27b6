// A source as a list of declarations, each with the names that it brings into being.
#pragma once

#include "msl/syntax.h"

namespace metalcore::msl {

struct Declaration {
  enum class Kind : std::uint8_t {
    structure,  ///< Always kept: either end of a namespace, `using namespace`, an access label.
    assertion,
    function,
    instantiation,  ///< Explicit: `template` with no head.
    type,
    variable,
  };

  Kind kind = Kind::variable;
  Range range;
  Range head;                ///< `template <...>`, if it is one.
  Index name = kNone;        ///< The first that it declares; the keyword, for an operator.
  Index parameters = kNone;  ///< A function's `(`.
  Index body = kNone;        ///< The `{` of a function, a class or an enumeration.
  std::string scope;         ///< The enclosing namespaces, as `a::b::`.
  std::vector<std::string_view> names;
  std::vector<Declaration> members;  ///< Of a class.
};

/// Throws CompileError.
std::vector<Declaration> split_declarations(const Syntax& syntax);

/// The name in one declarator, such as a parameter or the `*b[2] = ...` of `int a, *b[2] = ...`.
/// `has_type` says that the range starts with the type. kNone if it has no name.
Index declared_name(const Syntax& syntax, Range declarator, bool has_type);

}  // namespace metalcore::msl
