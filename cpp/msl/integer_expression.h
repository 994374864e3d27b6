// The arithmetic of `#if`.
#pragma once

#include <cstdint>
#include <span>

#include "msl/token.h"

namespace metalcore::msl {

/// What a name other than `true` and `false` means in an expression.
enum class Identifiers : std::uint8_t { are_zero, are_errors };

/// Evaluates in 64 bits, as `#if` does. Throws SourceError, at `where` if no token is to blame.
std::int64_t evaluate_expression(std::span<const Token> tokens, Identifiers names, Location where);

}  // namespace metalcore::msl
