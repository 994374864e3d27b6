// Which address space an expression lies in or points into, read from the declarations that it
// names.
#pragma once

#include "msl/rewrite.h"
#include "msl/variables.h"

namespace metalcore::msl {

/// The address space among `specifiers`, or that of an alias among them; else empty.
std::string_view space_in(const Lowering& lowering, Range specifiers);
/// The address space of a member function's `this`.
std::string_view space_of_this(const Syntax& syntax, const Declaration& function);
/// The number that stands for a space in mc_takes and mc_gives; "0" for none.
std::string code_of_space(std::string_view space);

/// For the expressions of one function.
class AddressSpaces {
 public:
  /// A function that is `told` has a template parameter, mc_given, for its caller's mc_gives.
  AddressSpaces(const Lowering& lowering, const Declaration& function, bool told);

  /// A constant expression for the space's number, which is 0 where it cannot be told.
  std::string of(Range expression) const { return place_of(expression, 0).code; }

 private:
  struct Place {
    std::string code = "0";
    int levels = 0;  ///< Of pointers and arrays that are left to go through.
  };

  Place place_of(Range expression, int depth) const;
  Place primary(Index& at, int depth) const;
  Place variable(const Variable& variable, int depth) const;
  /// A member of an object in `outer`, or what is declared at program scope; maybe a call.
  Place declared(std::string_view name, const Place& outer) const;

  const Lowering& lowering_;
  const Syntax& s_;
  const Declaration& function_;
  const Variables variables_;
  const bool told_;
};

}  // namespace metalcore::msl
