#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "msl/source.h"
#include "msl/token.h"

namespace metalcore::msl {

inline constexpr std::size_t kMaxTokens = std::size_t{4} << 20;  ///< After macro expansion.

/// An `#include MACRO`, and the header that it came to.
struct ComputedInclude {
  Location location;
  std::string path;
  bool angled = false;
};

struct Preprocessed {
  std::vector<Token> tokens;
  std::vector<std::string> files;  ///< Names for messages; 0 is the main source.
  std::vector<Dependency> dependencies;
  std::vector<std::string> warnings;  ///< One message for each `#warning`.
  std::vector<ComputedInclude> computed_includes;
  bool includes_metal_header = false;
  std::shared_ptr<const void> storage;  ///< Owns the text that the tokens point into.

  /// Throws CompileError: `file:line:column: error: message`.
  [[noreturn]] void fail(Location location, const std::string& message) const;
};

/// Runs the C++ preprocessor. `target_macros` are the driver's own, and the source's defines come
/// after them. `<metalcore/NAME>` is the embedded `shaders/NAME`. Metal's own headers add no
/// tokens, only the macros of the embedded `msl/stdlib/macros.h`. Throws CompileError, and quickly,
/// on any input that has no end.
Preprocessed preprocess(const Source& source,
                        const std::map<std::string, std::string>& target_macros);

/// The value of an integer constant expression made of literals; nothing if it is not one.
std::optional<std::int64_t> evaluate_integer(std::span<const Token> tokens);

}  // namespace metalcore::msl
