#include "msl/includes.h"

#include "metalcore/error.h"
#include "msl/embedded.h"

namespace metalcore::msl {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOwnPrefix = "metalcore/";
constexpr std::string_view kShaders = "shaders/";
constexpr std::size_t kMaxBytesRead = 4 * kMaxSourceBytes;

bool is_standard_header(const std::string& path) {
  constexpr std::string_view names =
      " algorithm any array atomic bit bitset cassert cctype cfloat chrono climits cmath complex"
      " concepts cstddef cstdint cstdio cstdlib cstring ctime deque functional initializer_list"
      " iostream iterator limits list map memory mutex new numbers numeric optional random set span"
      " sstream stdexcept string string_view thread tuple type_traits unordered_map utility variant"
      " vector assert.h complex.h float.h inttypes.h limits.h math.h stdatomic.h stdbool.h stddef.h"
      " stdint.h stdio.h stdlib.h string.h ";
  return names.find(' ' + path + ' ') != names.npos;
}

std::string real_path(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return (error ? path : real).string();
}

}  // namespace

bool is_metal_header(const HeaderName& header) {
  const std::string& path = header.path;
  return (path.starts_with("metal_") && path.find_first_of("./") == path.npos) ||
         (header.angled &&
          (path.starts_with("simd/") || path.starts_with("MetalPerformancePrimitives/")));
}

std::string describe_missing(const HeaderName& header) {
  const std::string name = in_quotes(header.path);
  if (header.angled && is_standard_header(header.path)) {
    return name + " is a standard C or C++ header, which Metal does not have; use <metal_stdlib>";
  }
  if (header.path.starts_with(kOwnPrefix)) return name + " is not one of metalcore's headers";
  return name + " file not found; add its folder to the include directories";
}

std::string describe_too_deep(const SourceFile& file) {
  return "#include is nested deeper than the limit of " + std::to_string(kMaxIncludeDepth) +
         "; is " + in_quotes(file.name) + " in an include cycle with no guard?";
}

IncludeResolver::IncludeResolver(const Source& source)
    : include_dirs_(source.options.include_dirs) {
  if (source.text.size() > kMaxSourceBytes) refuse_large_source(source.name);
  files_.push_back({source.name, source.directory, false, CleanText(source.text)});
}

const SourceFile& IncludeResolver::add_text(std::string name, std::string_view text) {
  files_.push_back({std::move(name), {}, false, CleanText(text)});
  return files_.back();
}

const SourceFile* IncludeResolver::find(const HeaderName& header, const SourceFile& includer) {
  const auto [entry, is_new] = answers_.try_emplace({&includer, header.angled, header.path});
  if (is_new) entry->second = search(header, includer);
  return entry->second;
}

const SourceFile* IncludeResolver::search(const HeaderName& header, const SourceFile& includer) {
  const SourceFile* file = nullptr;
  if (!header.angled && includer.embedded) {
    file = embedded(includer.directory / header.path);
    if (!file) file = embedded(fs::path(kShaders) / header.path);
  } else if (fs::path(header.path).is_absolute()) {
    return on_disk(header.path);
  } else if (!header.angled && !includer.directory.empty()) {
    file = on_disk(includer.directory / header.path);
  }
  if (!file && header.path.starts_with(kOwnPrefix)) {
    const std::string path =
        (fs::path(kShaders) / header.path.substr(kOwnPrefix.size())).lexically_normal().string();
    if (path.starts_with(kShaders)) file = embedded(path);
  }
  for (std::size_t i = 0; !file && i < include_dirs_.size(); ++i) {
    file = on_disk(include_dirs_[i] / header.path);
  }
  return file;
}

const SourceFile* IncludeResolver::embedded(const fs::path& path) {
  const fs::path normal = path.lexically_normal();
  const auto [entry, is_new] = embedded_.try_emplace(normal.string());
  const EmbeddedFile* file = is_new ? find_embedded(entry->first) : nullptr;
  if (file) {
    std::string name(kOwnPrefix);
    name += file->path.substr(file->path.starts_with(kShaders) ? kShaders.size() : 0);
    files_.push_back({std::move(name), normal.parent_path(), true, CleanText(file->text)});
    entry->second = &files_.back();
  }
  return entry->second;
}

const SourceFile* IncludeResolver::on_disk(const fs::path& path) {
  const auto [entry, is_new] = tried_.try_emplace(path.string());
  if (!is_new) return entry->second;
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  dependencies_.push_back({error ? path : absolute, read_source_file(path)});
  const std::optional<std::string>& contents = dependencies_.back().contents;
  if (!contents) return nullptr;
  if ((bytes_read_ += contents->size()) > kMaxBytesRead) {
    throw CompileError(printable(path.string()) +
                       ": error: the included files exceed the limit of " +
                       std::to_string(kMaxBytesRead >> 20) + " MiB");
  }
  const SourceFile*& file = by_real_path_[real_path(path)];
  if (!file) {
    files_.push_back({path.lexically_normal().string(),
                      path.has_parent_path() ? path.parent_path() : fs::path("."), false,
                      CleanText(*contents)});
    file = &files_.back();
  }
  return entry->second = file;
}

}  // namespace metalcore::msl
