#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "drivers/cpu/sanitizer/shadow.h"
#include "drivers/cpu/team.h"
#include "drivers/driver.h"

namespace metalcore::driver::cpu {

/// Runs batches in order on a thread of its own, one command at a time. A waiting caller never runs
/// a kernel itself, since one that does not end would keep it past its timeout.
class Queue {
 public:
  Queue(std::uint32_t cores, OpenOptions options);
  ~Queue();

  std::unique_ptr<Submission> submit(const CommandList& list, bool timed);

 private:
  struct Batch;
  class Handle;

  void serve();
  /// Returns the error, if any.
  std::string dispatch(Team& team, Shadow& shadow, Batch& batch, Command command) const;
  void execute(Team& team, Shadow& shadow, Batch& batch) const;

  const std::uint32_t cores_;
  const OpenOptions options_;
  const Clock::time_point origin_ = Clock::now();
  std::mutex mutex_;
  std::deque<std::shared_ptr<Batch>> batches_;
  std::atomic<std::uint64_t> submitted_{0};
  std::atomic<bool> stopping_{false};
  Wakeup arrived_;
  std::optional<Thread> thread_;
};

}  // namespace metalcore::driver::cpu
