#pragma once

#include <cstdint>
#include <string_view>

namespace metalcore::msl {

struct Location {
  std::uint32_t file = 0;  ///< An index into `Preprocessed::files`.
  std::uint32_t line = 0;
  std::uint32_t column = 0;
};

struct Token {
  enum class Kind : std::uint8_t {
    identifier,  ///< Keywords too.
    number,      ///< A preprocessing number, suffix included.
    string,
    character,
    punctuation,  ///< Longest match, so `>>` is one token and `[[` is two.
    pragma,       ///< A whole `#pragma` or `_Pragma`; the text is what follows the word.
  };

  Kind kind = Kind::punctuation;
  bool space_before = false;
  std::string_view text;
  Location location;  ///< For a token from a macro's body, where the outermost macro was used.
};

}  // namespace metalcore::msl
