// Text files that the build compiles into the library.
#pragma once

#include <span>
#include <string_view>

namespace metalcore::msl {

struct EmbeddedFile {
  std::string_view path;  ///< Relative to cpp/, such as `shaders/image/blur.metal`.
  std::string_view text;
};

/// Everything under shaders/, msl/stdlib/ and drivers/*/kernel/, sorted by path.
std::span<const EmbeddedFile> embedded_files();

/// Null if there is no such file.
inline const EmbeddedFile* find_embedded(std::string_view path) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.path == path) return &file;
  }
  return nullptr;
}

}  // namespace metalcore::msl
