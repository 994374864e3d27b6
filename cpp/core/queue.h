#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "core/faults.h"
#include "core/work.h"
#include "metalcore/profile.h"

namespace metalcore::core {

/// A graph's commands at one moment. Batches in flight share it, so it never changes.
struct Replay : Commands {
  std::vector<std::shared_ptr<const driver::Pipeline>> pipelines;
  std::shared_ptr<driver::Graph> graph;  ///< May be null.
};

/// Gathers commands into batches and follows them to their end.
///
/// The open batch is committed when it is full, when nothing is in flight, or when someone waits.
/// Otherwise a background thread commits it as the device runs short of work.
class Queue {
 public:
  static constexpr std::size_t kBatchSize = 64;
  static constexpr std::size_t kMaxInFlight = 8;

  using Records = std::shared_ptr<std::vector<ProfileRecord>>;
  struct Counts {
    std::uint64_t commands = 0, barriers = 0, batches = 0;
  };

  explicit Queue(driver::Device& device) : statuses(device), device_(device) {}
  /// Finishes all work.
  ~Queue();

  void push(const Work& work);
  /// Calls `prepare(commit)`, serialised with every submission. `commit(replay, operands)` makes a
  /// batch of a Replay and the memory that it names, and returns its number.
  template <class Prepare>
  void replay(Prepare prepare);
  void flush();
  /// The same, but it asks the device what has ended only when it needs the room. The next command
  /// is likely to be flushed too, and so is committed at once.
  void flush_quickly();

  /// The last batch known to have ended.
  std::uint64_t completed() const { return completed_.load(std::memory_order_acquire); }
  /// The batch that holds the newest command.
  std::uint64_t newest();
  /// Brings `completed` up to date without blocking.
  void poll();
  /// Returns when batch `serial` has ended, however it ended.
  void wait(std::uint64_t serial);
  /// The same, and false if `patience` ran out first. It cannot be interrupted.
  bool wait_for(std::uint64_t serial, std::chrono::microseconds patience);
  /// The last batch for which a wait was interrupted.
  std::uint64_t given_up_on() const { return given_up_on_; }
  /// Prints what kernels have logged, and throws the first fault not yet thrown.
  void report();
  /// Prints what kernels have logged, and throws the fault that has spoiled `range`.
  void report(const Operand& range);

  /// Commands pushed between the two are timed into `records`, complete when the batch that
  /// `stop_timing` returns has ended.
  void start_timing(const Records& records);
  std::uint64_t stop_timing(const Records& records);

  Counts counts();

  StatusPool statuses;
  Faults faults;

 private:
  struct Batch {
    std::uint64_t serial = 0;
    bool brief = false;
    Commands own;
    std::vector<std::shared_ptr<const driver::Pipeline>> pipelines;
    std::shared_ptr<const Replay> replay;
    std::vector<Records> timed_for;
    std::unique_ptr<driver::Submission> submission;

    const Commands& commands() const { return replay ? *replay : own; }
  };

  /// Locks `submit_mutex_` once `room` more batches fit in flight.
  std::unique_lock<std::mutex> lock_with_room(std::size_t room);
  /// Commits the open batch, if there is one and it fits.
  void try_commit(std::size_t in_flight_limit);
  void commit_briefly();
  void commit_locked();
  std::uint64_t replay_locked(std::shared_ptr<const Replay> replay,
                              std::span<const Operand> operands);
  std::shared_ptr<Batch> seal();
  void submit(std::shared_ptr<Batch> batch);
  void retire(Batch& batch);
  void mark(std::span<const Operand> operands);
  void print_logs();
  void monitor();

  driver::Device& device_;
  std::atomic<std::uint64_t> completed_{0};
  std::atomic<bool> has_logs_{false};
  std::atomic<std::uint64_t> given_up_on_{0};

  /// Held from sealing a batch until it is in `in_flight_`. Taken before `mutex_`.
  std::mutex submit_mutex_;
  /// Guards everything below. Neither lock is held across a wait.
  std::mutex mutex_;
  Batch open_{.serial = 1};
  std::uint64_t epoch_ = 1;
  std::deque<std::shared_ptr<Batch>> in_flight_;
  std::vector<Commands> spare_lists_;
  std::vector<Records> timing_;
  std::vector<std::string> log_;
  Counts counts_;

  std::thread monitor_;
  std::condition_variable wake_;
  bool dormant_ = true;
  bool eager_ = false;  ///< The last command was followed by `flush_quickly`.
  bool stopping_ = false;
};

template <class Prepare>
void Queue::replay(Prepare prepare) {
  const auto lock = lock_with_room(2);
  prepare([this](std::shared_ptr<const Replay> replay, std::span<const Operand> operands) {
    return replay_locked(std::move(replay), operands);
  });
}

}  // namespace metalcore::core
