// An entry is a file named by its key: the SHA-256 of key and contents, in hex, then the contents.
#include "drivers/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <vector>

#include "drivers/sha256.h"

namespace metalcore::driver::disk_cache {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kChecksumSize = 64;
constexpr std::string_view kExtension = ".kernel";
constexpr std::string_view kPartial = ".partial-";

struct File {
  explicit File(int descriptor) : descriptor(descriptor) {}
  File(const File&) = delete;
  ~File() {
    if (descriptor >= 0) close(descriptor);
  }

  const int descriptor;
};

fs::path path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value ? value : "";
}

fs::path path_of(const std::string& key) { return directory() / (key + std::string(kExtension)); }

std::string checksum(const std::string& key, std::string_view bytes) {
  return sha256(key + sha256(bytes));
}

/// Repeats `read` or `write` until all `size` bytes have moved.
template <class Transfer, class Byte>
bool transfer_all(Transfer transfer, const File& file, Byte* data, std::size_t size) {
  while (size) {
    const ssize_t moved = transfer(file.descriptor, data, size);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    data += moved, size -= static_cast<std::size_t>(moved);
  }
  return true;
}

struct Entry {
  fs::path path;
  std::uint64_t size;
  time_t used_at;
};

/// Only our own files: the user may have named a folder that holds others.
std::vector<Entry> list(bool partial) {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator it(directory(), error), end; !error && it != end;
       it.increment(error)) {
    const std::string name = it->path().filename();
    if (name.size() <= kChecksumSize) continue;
    const std::string_view rest = std::string_view(name).substr(kChecksumSize);
    struct stat status;
    if ((partial ? rest.starts_with(kPartial) : rest == kExtension) &&
        stat(it->path().c_str(), &status) == 0) {
      entries.push_back({it->path(), static_cast<std::uint64_t>(status.st_size), status.st_mtime});
    }
  }
  return entries;
}

void prune() {
  // Left by a process that was killed while it wrote.
  for (const Entry& entry : list(true)) {
    if (time(nullptr) - entry.used_at > 3600) unlink(entry.path.c_str());
  }
  std::vector<Entry> entries = list(false);
  std::ranges::sort(entries, std::greater<>(), &Entry::used_at);
  std::uint64_t kept = 0;
  const std::uint64_t most = limit() - limit() / 16;
  for (const Entry& entry : entries) {
    if ((kept += entry.size) > most) unlink(entry.path.c_str());
  }
}

/// Listing the folder is slow, so a process does it at its first store and then after each
/// sixteenth of the limit, which is the room that `prune` leaves.
bool prune_is_due(std::uint64_t stored) {
  static std::atomic<std::int64_t> room{0};
  if ((room -= static_cast<std::int64_t>(stored)) >= 0) return false;
  room = static_cast<std::int64_t>(limit() / 16);
  return true;
}

}  // namespace

fs::path directory() {
  if (fs::path chosen = path_in("METALCORE_CACHE_DIR"); !chosen.empty()) return chosen;
  if (fs::path base = path_in("XDG_CACHE_HOME"); base.is_absolute()) return base / "metalcore";
  const fs::path home = path_in("HOME");
  if (home.empty()) return "/tmp/metalcore-" + std::to_string(geteuid());
  std::error_code error;
  const fs::path mac = home / "Library" / "Caches";
  return (fs::is_directory(mac, error) ? mac : home / ".cache") / "metalcore";
}

std::uint64_t limit() {
  const char* value = std::getenv("METALCORE_CACHE_LIMIT");
  char* end = nullptr;
  const std::uint64_t parsed = value ? std::strtoull(value, &end, 10) : 0;
  return value && end != value && *end == '\0' ? parsed : std::uint64_t{1} << 30;
}

std::string key(std::initializer_list<std::string_view> parts) {
  std::string joined;
  for (const std::string_view part : parts) (joined += std::to_string(part.size()) + ':') += part;
  return sha256(joined);
}

std::optional<std::string> load(const std::string& key) {
  const File file(open(path_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status;
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) return {};
  // An entry is code that this process will run.
  if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
      (status.st_mode & (S_IWGRP | S_IWOTH))) {
    return {};
  }
  std::string bytes(static_cast<std::size_t>(status.st_size), '\0');
  if (bytes.size() < kChecksumSize || !transfer_all(read, file, bytes.data(), bytes.size()))
    return {};
  std::string contents = bytes.substr(kChecksumSize);
  if (!bytes.starts_with(checksum(key, contents))) return {};
  futimens(file.descriptor, nullptr);
  return contents;
}

void store(const std::string& key, std::string_view bytes) {
  const fs::path folder = directory();
  std::error_code error;
  if (fs::create_directories(folder, error)) chmod(folder.c_str(), S_IRWXU);

  std::string partial = folder / (key + std::string(kPartial) + "XXXXXX");
  const File file(mkostemp(partial.data(), O_CLOEXEC));
  if (file.descriptor < 0) return;
  const std::string entry = checksum(key, bytes) += bytes;
  if (!transfer_all(write, file, entry.data(), entry.size()) ||
      rename(partial.c_str(), path_of(key).c_str()) != 0) {
    unlink(partial.c_str());
  }
  if (prune_is_due(entry.size())) prune();
}

Usage usage() {
  Usage total;
  for (const Entry& entry : list(false)) ++total.entries, total.bytes += entry.size;
  return total;
}

}  // namespace metalcore::driver::disk_cache
