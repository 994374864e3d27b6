// Macro definitions: those of `#define`, and those that come with the options.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "msl/lexer.h"

namespace metalcore::msl {

struct Macro {
  enum class Kind : std::uint8_t {
    object,
    function,
    line,     ///< `__LINE__`
    file,     ///< `__FILE__`
    counter,  ///< `__COUNTER__`
    query,    ///< `__has_include` and its like.
  };
  struct Part : Lexeme {
    int parameter = -1;  ///< The index of the parameter that this token names, if any.
  };

  Kind kind = Kind::object;
  bool variadic = false;  ///< The last parameter takes the remaining arguments.
  bool expanding = false;
  std::size_t parameter_count = 0;
  std::vector<Part> body;
};

/// `tokens` start with the macro's name. Throws SourceError.
Macro parse_macro(std::span<const Lexeme> tokens);

/// The index of the `)` that closes the `(` at `open`; the size of `body` if there is none.
std::size_t closing_parenthesis(std::span<const Macro::Part> body, std::size_t open);

/// One `#define` line for each entry. A key is `NAME` or `NAME(parameters)`. Line breaks and
/// comments in a value are white space, so no value reaches past its line. Throws CompileError.
std::string define_directives(const std::map<std::string, std::string>& defines);

}  // namespace metalcore::msl
