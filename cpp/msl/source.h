// Source text, and the files that it includes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "metalcore/types.h"

namespace metalcore::msl {

inline constexpr std::size_t kMaxSourceBytes = std::size_t{16} << 20;  ///< Of one file.
inline constexpr int kMaxIncludeDepth = 64;

/// A translation unit as the user gave it: it may hold a BOM, CRLF or any bytes.
struct Source {
  std::string text;
  std::string name;                 ///< For messages: a path, or `<source>`.
  std::filesystem::path directory;  ///< Searched first for `#include "..."`; may be empty.
  CompileOptions options;
};

/// A path that an `#include` tried, with its bytes then; none if there was no such file.
struct Dependency {
  std::filesystem::path path;
  std::optional<std::string> contents;
};

/// The bytes of a regular file, or nothing if there is none. Throws CompileError for one that is
/// unreadable or over kMaxSourceBytes.
std::optional<std::string> read_source_file(const std::filesystem::path& path);

}  // namespace metalcore::msl
