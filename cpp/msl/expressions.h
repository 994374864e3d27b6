// The structure of statements and expressions, as far as tokens tell it without types.
#pragma once

#include <functional>

#include "msl/declarations.h"

namespace metalcore::msl {

/// The end of the cast or unary expression that starts at `i`; kNone where only types could tell.
Index end_of_operand(const Syntax& s, Index i);

/// Whether the token at `i` is a binary operator, and how tightly it binds: 1 for `||`, up to 10
/// for `*`. 0 for anything else, assignments included.
int precedence(const Syntax& s, Index i);

/// Where the conditional or simpler expression that has the operator at `i` starts, and ends.
Index start_of_expression(const Syntax& s, Index i);
Index end_of_expression(const Syntax& s, Index i);

/// The operands of the binary operator at `i`.
Range left_operand(const Syntax& s, Index i);
Range right_operand(const Syntax& s, Index i);

/// The `:` of the `?` at `i`; kNone if it has none.
Index colon_of(const Syntax& s, Index question);

/// The word that the `(` at `open` calls or constructs, before any template arguments; else kNone.
Index callee_of(const Syntax& s, Index open);

/// Whether the `{` at `i` holds statements, and not initialisers or members.
bool opens_statements(const Syntax& s, Index i);

/// Whether the word at `i` is assigned to, stepped, or has its address taken.
bool may_change(const Syntax& s, Index i);

/// Visits each function with a body among `declarations` and their members, with its class.
void for_each_function(
    std::span<const Declaration* const> declarations,
    const std::function<void(const Declaration& function, const Declaration* owner)>& visit);

}  // namespace metalcore::msl
