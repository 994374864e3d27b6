// Spreading one command over the cores.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "drivers/cpu/faults.h"
#include "drivers/cpu/fibers.h"
#include "drivers/cpu/threads.h"

namespace metalcore::driver::cpu {

/// What one thread keeps between jobs.
struct Worker {
  Worker(std::uint32_t index, bool flush_denormals)
      : index(index), flush_denormals(flush_denormals) {}
  /// Rounds to nearest and treats denormals as asked, whatever the thread inherited.
  void reset_floating_point() const;

  const std::uint32_t index;  ///< Below the size of its team.
  const bool flush_denormals;
  FaultGuard guard;
  std::vector<void*> arguments;
  std::optional<Mapping> threadgroup_memory;
  std::optional<Fibers> fibers;
  std::optional<Fibers> loop_fiber;  ///< For `Fibers::run_loop`.
};

/// Work in units that may run in any order and at the same time.
class Job {
 public:
  /// Comes before a worker's first `run`. May throw.
  virtual void prepare(Worker&) {}
  /// Runs units [first, last), and is false if it stopped. A fault cuts it short, so it must own
  /// nothing.
  virtual bool run(Worker& worker, std::uint64_t first, std::uint64_t last) = 0;
  virtual std::string explain(const Worker& worker, const Fault& fault) const = 0;
  /// For how long one worker should run the units in order, before others may join it.
  virtual Clock::duration time_alone() const { return {}; }
  /// For messages.
  virtual std::string name() const = 0;

 protected:
  ~Job() = default;
};

/// The thread that makes it, and helpers that start when first needed.
class Team {
 public:
  Team(std::uint32_t size, bool flush_denormals);
  ~Team();

  std::uint32_t size() const { return size_; }

  struct Result {
    std::string error;
    double nanoseconds_per_unit = 0;
  };
  /// Units start in increasing order, so one may wait for an earlier one. `nanoseconds_per_unit` is
  /// a guess, negative if there is none: work too small to repay waking a helper stays here.
  Result run(Job& job, std::uint64_t units, double nanoseconds_per_unit);

 private:
  struct Shared;
  static constexpr std::uint32_t kOpen = 1u << 31;

  void share(Shared& shared);
  void help(std::uint32_t index);

  const std::uint32_t size_;
  Worker leader_;
  Shared* shared_ = nullptr;
  alignas(64) std::atomic<std::uint64_t> generation_{0};  ///< Of jobs offered to the helpers.
  std::atomic<bool> stopping_{false};
  alignas(64) std::atomic<std::uint32_t> door_{0};  ///< kOpen, plus the helpers inside the job.
  Wakeup offered_{true};
  Wakeup left_{true};
  std::deque<Thread> helpers_;
};

}  // namespace metalcore::driver::cpu
