// Compiled kernels on disk, shared by the user's processes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace metalcore::driver::disk_cache {

/// $METALCORE_CACHE_DIR, else the platform's cache folder. It need not exist.
std::filesystem::path directory();

/// $METALCORE_CACHE_LIMIT bytes, else 1 GiB. The least recently used entries go first.
std::uint64_t limit();

/// A SHA-256, in hex, of everything that decides an entry: source, options, compiler and target.
std::string key(std::initializer_list<std::string_view> parts);

/// Nothing if the entry is absent or damaged, or if another user could have written it.
std::optional<std::string> load(const std::string& key);

/// Atomic. Does nothing where the folder cannot be written.
void store(const std::string& key, std::string_view bytes);

struct Usage {
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;
};
Usage usage();

}  // namespace metalcore::driver::disk_cache
