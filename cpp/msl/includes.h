// What `#include` finds.
#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "msl/lexer.h"
#include "msl/source.h"

namespace metalcore::msl {

/// One object for each distinct file, by whatever path it is reached.
struct SourceFile {
  std::string name;                 ///< For messages.
  std::filesystem::path directory;  ///< Searched first by its quoted includes; may be empty.
  bool embedded = false;            ///< `directory` is among the embedded files.
  CleanText clean;
};

/// `<metal_stdlib>`, `<simd/simd.h>` and the others that come with Apple's compiler.
bool is_metal_header(const HeaderName& header);

/// The error message for a header that was not found.
std::string describe_missing(const HeaderName& header);

/// The error message for a file that would be nested deeper than kMaxIncludeDepth.
std::string describe_too_deep(const SourceFile& file);

/// Finds and owns the files of one translation unit, reading each once. Throws CompileError for a
/// file that is unreadable or too large.
class IncludeResolver {
 public:
  explicit IncludeResolver(const Source& source);

  const SourceFile& main() const { return files_.front(); }
  /// Null if there is no such file. Metal's own headers are not files.
  const SourceFile* find(const HeaderName& header, const SourceFile& includer);
  /// `path` is that of an EmbeddedFile. Null if there is no such file.
  const SourceFile* embedded(const std::filesystem::path& path);
  const SourceFile& add_text(std::string name, std::string_view text);

  /// Every path on disk that was tried.
  std::vector<Dependency> take_dependencies() { return std::move(dependencies_); }

 private:
  const SourceFile* search(const HeaderName& header, const SourceFile& includer);
  const SourceFile* on_disk(const std::filesystem::path& path);

  std::vector<std::filesystem::path> include_dirs_;
  std::deque<SourceFile> files_;
  std::map<std::tuple<const SourceFile*, bool, std::string>, const SourceFile*> answers_;
  std::map<std::string, const SourceFile*> tried_, by_real_path_, embedded_;
  std::vector<Dependency> dependencies_;
  std::size_t bytes_read_ = 0;
};

}  // namespace metalcore::msl
