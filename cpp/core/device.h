// What the handles of one device share.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "core/allocator.h"
#include "core/host.h"
#include "core/once_cache.h"
#include "core/queue.h"

namespace metalcore::core {

struct Library;
class Graph;

struct Device : std::enable_shared_from_this<Device> {
  /// Never destroys a device that is not `usable`: its threads are gone or will not stop.
  static std::shared_ptr<Device> open(std::unique_ptr<driver::Device> driver);
  explicit Device(std::unique_ptr<driver::Device> driver);
  ~Device();

  bool usable() const {
    return fork_depth.load(std::memory_order_relaxed) == opened_at_depth &&
           !abandoned.load(std::memory_order_relaxed);
  }
  void require_usable() const {
    if (!usable()) refuse();
  }

  /// Queues `work`, or records it if this thread is recording.
  void enqueue(const Work& work);
  /// Makes good the promise that a buffer starts as zeros. Due before each use of a lease.
  void initialise(Lease& lease) {
    if (lease.needs_zero.load(std::memory_order_acquire)) zero(lease);
  }
  /// The graph that this thread is recording, if any.
  std::shared_ptr<Graph> recorder();

  const std::unique_ptr<driver::Device> driver;
  Queue queue;
  Allocator allocator;
  /// Carries data to and from private storage, outside the user's limit and statistics.
  Allocator staging;
  OnceCache<Library> libraries;
  std::atomic<std::uint64_t> libraries_compiled{0}, pipelines_compiled{0};

  const unsigned opened_at_depth = fork_depth;
  const Storage preferred_storage;
  std::atomic<bool> abandoned{false};

  std::atomic<int> recorder_count{0};
  std::mutex recorders_mutex;
  std::map<std::thread::id, std::weak_ptr<Graph>> recorders;

 private:
  [[noreturn]] void refuse() const;
  void zero(Lease& lease);

  std::mutex zeroing_;
};

}  // namespace metalcore::core
