// Source text, and the files that it includes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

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
/// unreadable, UTF-16 or over kMaxSourceBytes.
std::optional<std::string> read_source_file(const std::filesystem::path& path);

/// Throws the CompileError for a source over kMaxSourceBytes.
[[noreturn]] void refuse_large_source(const std::string& name);

/// `text` fit for a message: control characters and bytes that are not UTF-8 become `\xNN`.
std::string printable(std::string_view text);

/// `text` as a C++ string literal, such as the file name of a `#line`.
std::string string_literal(std::string_view text);

}  // namespace metalcore::msl
