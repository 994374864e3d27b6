#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "metalcore/buffer.h"
#include "metalcore/completion.h"
#include "metalcore/graph.h"
#include "metalcore/library.h"
#include "metalcore/profile.h"

namespace metalcore {

struct BufferOptions {
  Storage storage = Storage::automatic;
  bool pooled = true;  ///< False gives an exact size that is freed, not cached: for weights.
  std::string label{};
};

/// In bytes of whole blocks. Wrapped memory is not counted.
struct MemoryStats {
  std::uint64_t active;  ///< Held by buffers, views or unfinished commands.
  std::uint64_t cached;  ///< Free, and kept for reuse.
  std::uint64_t peak;    ///< The most that was ever active.
  std::uint64_t limit;   ///< On active plus cached.
  std::uint64_t cache_limit;
  std::uint64_t recommended;
  std::uint64_t hits;    ///< Allocations served from the cache.
  std::uint64_t misses;  ///< Allocations that went to the driver.
};

/// Counts since the device was opened.
struct Counters {
  std::uint64_t libraries;  ///< Sources that were not in the in-memory cache.
  std::uint64_t pipelines;  ///< Likewise kernels.
  std::uint64_t commands;
  std::uint64_t barriers;
  std::uint64_t batches;
};

class Device {
 public:
  explicit Device(std::shared_ptr<core::Device> device) : device_(std::move(device)) {}

  const DeviceInfo& info() const;
  bool has(std::string_view feature) const { return info().features.contains(feature); }

  /// Zeroed and untyped.
  Buffer buffer(std::uint64_t nbytes, const BufferOptions& options = {}) const;
  /// Untyped, holding whatever the memory held before.
  Buffer empty(std::uint64_t nbytes, const BufferOptions& options = {}) const;
  /// A typed copy of `values`.
  template <std::ranges::contiguous_range Range>
  Buffer buffer(const Range& values, const BufferOptions& options = {}) const {
    const auto bytes = std::as_bytes(std::span(values));
    Buffer result = empty(bytes.size(), options);
    result.write(bytes);
    result.set_element(scalar_of<std::ranges::range_value_t<Range>>());
    return result;
  }
  /// Adopts host memory without a copy. `owner` is held for as long as the device may use it.
  Buffer wrap(std::span<std::byte> memory, std::shared_ptr<void> owner, bool writable = true) const;
  /// The same for another library's memory on this device, by its `Buffer::address`.
  Buffer adopt(std::uintptr_t address, std::uint64_t nbytes, std::shared_ptr<void> owner) const;

  /// Another library's memory for the calls that follow, with no look for other buffers on it: the
  /// device must have addresses, or `host_addresses`, and so runs its commands in order.
  Buffer borrow(std::uintptr_t address, std::uint64_t nbytes, std::shared_ptr<void> owner,
                bool writable = true) const;
  /// Work queued from now on waits for what another library's CUDA stream has been given.
  void follow(std::uintptr_t stream) const;
  /// Commits queued work, for which what that stream is given from now on will wait.
  void lead(std::uintptr_t stream) const;

  /// With no `texels`, zeroed.
  Texture texture(const TextureInfo& info, std::span<const std::byte> texels = {}) const;

  Library compile(std::string source, const CompileOptions& options = {}) const;
  Library compile_file(const std::filesystem::path& path, const CompileOptions& options = {}) const;

  /// Commits queued work without waiting for it.
  void flush() const;
  /// Waits for all queued work. Throws the first failure that nothing has thrown yet.
  void synchronize() const;
  /// Commits queued work, and returns the means to wait for just that.
  Completion completion() const;

  MemoryStats memory() const;
  void trim() const;
  void set_memory_limit(std::uint64_t bytes) const;
  void set_cache_limit(std::uint64_t bytes) const;

  /// Waits for all queued work, and throws nothing. False while any memory bears a failure.
  bool wait_quietly() const;

  Counters counters() const;
  Telemetry telemetry() const;
  Profile profile() const { return Profile(device_); }
  /// Writes an Xcode GPU trace. Needs the `capture` feature.
  void begin_capture(const std::filesystem::path& path) const;
  void end_capture() const;

  /// Until `Graph::end`, this thread's dispatches, copies and fills are recorded and do not run.
  Graph record() const;
  /// Whether this thread is recording.
  bool recording() const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  std::shared_ptr<core::Device> device_;
};

/// Every device present, the best first.
std::vector<Device> devices();

/// `spec` is a driver (`metal`, `cuda`, `cpu`), `driver:index` or a device's id. Empty means
/// $METALCORE_DEVICE, else the best present. `sanitize` asks for the checking CPU device, and
/// defaults to $METALCORE_SANITIZE wherever the CPU is meant or nothing is named. `@apple` after a
/// spec poses a CPU or an NVIDIA GPU as an Apple GPU, and `@none` overrides $METALCORE_POSE.
Device device(std::string_view spec = {}, std::optional<bool> sanitize = {});

/// Paths that `#include <metalcore/PATH>` accepts.
std::vector<std::string> builtin_shaders();

struct DiskCacheInfo {
  std::filesystem::path directory;
  std::uint64_t entries;
  std::uint64_t bytes;
  std::uint64_t limit;
};
DiskCacheInfo disk_cache();

}  // namespace metalcore
