#include "core/queue.h"

#include <algorithm>
#include <utility>

#include "core/host.h"

namespace metalcore::core {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Between looks at the interrupt flag.
constexpr auto kWaitSlice = 50ms;
/// The monitor lets the open batch grow for this long, and backs off while the device is busy.
constexpr auto kShortestTick = 50us;
constexpr auto kLongestTick = 1000us;
constexpr int kEmptyTicksBeforeSleep = 4;
/// One batch running and one behind it keep the device busy.
constexpr std::size_t kEnoughInFlight = 2;
constexpr std::size_t kMaxLogMessages = 1 << 20;

}  // namespace

Queue::~Queue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (monitor_.joinable()) monitor_.join();
  while (!wait_for(newest(), kWaitSlice)) {
  }
}

void Queue::mark(std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    if (!operand.lease) continue;
    Usage& usage = *operand.lease->block->usage;
    usage.last_use.store(open_.serial, std::memory_order_relaxed);
    if (operand.write) usage.last_write.store(open_.serial, std::memory_order_relaxed);
  }
}

void Queue::push(const Work& work) {
  StatusPool::Held status = work.has_status ? statuses.take() : nullptr;
  std::unique_lock lock(mutex_);
  const bool barrier =
      needs_barrier(work.operands, epoch_, [](Usage& usage) -> auto& { return usage.accesses; });
  open_.own.append(work, barrier, std::move(status));
  mark(work.operands);
  if (work.pipeline && (open_.pipelines.empty() || open_.pipelines.back() != *work.pipeline)) {
    open_.pipelines.push_back(*work.pipeline);
  }
  ++counts_.commands;
  counts_.barriers += barrier;

  const bool idle = completed() + 1 == open_.serial;
  if (std::exchange(eager_, false)) {
    open_.brief = true;
    lock.unlock();
    commit_briefly();
  } else if (idle || open_.own.list.commands.size() >= kBatchSize) {
    lock.unlock();
    flush();
  } else if (dormant_) {
    dormant_ = false;
    if (!monitor_.joinable()) monitor_ = std::thread(&Queue::monitor, this);
    lock.unlock();
    wake_.notify_one();
  }
}

std::unique_lock<std::mutex> Queue::lock_with_room(std::size_t room) {
  for (;;) {
    poll();
    std::uint64_t oldest;
    {
      std::unique_lock submitting(submit_mutex_);
      const std::lock_guard lock(mutex_);
      if (in_flight_.size() + room <= kMaxInFlight) return submitting;
      oldest = in_flight_.front()->serial;
    }
    wait(oldest);
  }
}

void Queue::flush() {
  const auto submitting = lock_with_room(1);
  commit_locked();
}

void Queue::flush_quickly() {
  commit_briefly();
  const std::lock_guard lock(mutex_);
  eager_ = true;
}

void Queue::commit_briefly() {
  try_commit(kMaxInFlight);
  std::unique_lock lock(mutex_);
  if (open_.own.list.commands.empty()) return;
  lock.unlock();
  flush();
}

void Queue::try_commit(std::size_t in_flight_limit) {
  const std::lock_guard submitting(submit_mutex_);
  {
    const std::lock_guard lock(mutex_);
    if (in_flight_.size() >= in_flight_limit) return;
  }
  commit_locked();
}

void Queue::commit_locked() {
  std::unique_lock lock(mutex_);
  if (open_.own.list.commands.empty()) return;
  auto batch = seal();
  lock.unlock();
  submit(std::move(batch));
}

std::uint64_t Queue::replay_locked(std::shared_ptr<const Replay> replay,
                                   std::span<const Operand> operands) {
  std::unique_lock lock(mutex_);
  auto earlier = open_.own.list.commands.empty() ? nullptr : seal();
  mark(operands);
  counts_.commands += replay->list.commands.size();
  open_.replay = std::move(replay);
  auto batch = seal();
  lock.unlock();
  if (earlier) submit(std::move(earlier));
  submit(batch);
  return batch->serial;
}

std::shared_ptr<Queue::Batch> Queue::seal() {
  auto batch = std::make_shared<Batch>(std::move(open_));
  batch->timed_for = timing_;
  open_ = Batch{.serial = batch->serial + 1};
  if (!spare_lists_.empty()) {
    open_.own = std::move(spare_lists_.back());
    spare_lists_.pop_back();
  }
  ++epoch_;
  ++counts_.batches;
  return batch;
}

void Queue::submit(std::shared_ptr<Batch> batch) {
  const bool timed = !batch->timed_for.empty();
  driver::Graph* graph = batch->replay && !timed ? batch->replay->graph.get() : nullptr;
  batch->submission = device_.submit(batch->commands().list,
                                     {.timed = timed, .brief = batch->brief, .graph = graph});
  const std::lock_guard lock(mutex_);
  in_flight_.push_back(std::move(batch));
}

void Queue::poll() {
  for (;;) {
    std::shared_ptr<Batch> batch;  // Destroyed after the lock: unloading a pipeline can be slow.
    const std::lock_guard lock(mutex_);
    if (in_flight_.empty() || !in_flight_.front()->submission->wait(0us)) return;
    batch = std::move(in_flight_.front());
    in_flight_.pop_front();
    retire(*batch);
  }
}

void Queue::retire(Batch& batch) {
  driver::Outcome outcome = batch.submission->outcome();
  faults.retire(batch.commands(), outcome);
  for (std::string& message : outcome.log) {
    if (log_.size() < kMaxLogMessages) log_.push_back(std::move(message));
  }
  if (!log_.empty()) has_logs_.store(true, std::memory_order_relaxed);

  for (const Records& records : batch.timed_for) {
    for (std::size_t i = 0; i < outcome.times.size(); ++i) {
      const driver::Command& command = batch.commands().list.commands[i];
      const auto [start, end] = outcome.times[i];
      records->push_back({name_of(command), start, end - start, command.grid, command.threadgroup,
                          command.pipeline && command.pipeline->info.emulates_float64});
    }
  }

  spare_lists_.emplace_back(std::move(batch.own)).clear();
  completed_.store(batch.serial, std::memory_order_release);
}

std::uint64_t Queue::newest() {
  const std::lock_guard lock(mutex_);
  return open_.serial - open_.own.list.commands.empty();
}

bool Queue::wait_for(std::uint64_t serial, std::chrono::microseconds patience) {
  const auto deadline = Clock::now() + patience;
  while (completed() < serial) {
    // This also waits out another thread that has sealed a batch and not yet submitted it.
    try_commit(kMaxInFlight);
    std::shared_ptr<Batch> oldest;
    {
      const std::lock_guard lock(mutex_);
      if (!in_flight_.empty()) oldest = in_flight_.front();
    }
    if (!oldest || oldest->serial > serial) continue;
    const auto left = std::chrono::ceil<std::chrono::microseconds>(deadline - Clock::now());
    if (!oldest->submission->wait(std::max(left, 0us))) return false;
    poll();
  }
  return true;
}

void Queue::wait(std::uint64_t serial) {
  while (completed() < serial) {
    {
      const Blocking blocking;
      if (wait_for(serial, kWaitSlice)) return;
    }
    try {
      poll_interrupt();
    } catch (...) {
      given_up_on_ = serial;
      throw;
    }
  }
}

void Queue::print_logs() {
  if (!has_logs_.load(std::memory_order_relaxed)) return;
  std::unique_lock lock(mutex_);
  const auto log = std::exchange(log_, {});
  has_logs_.store(false, std::memory_order_relaxed);
  lock.unlock();
  for (const std::string& message : log) print_log(message);
}

void Queue::report() {
  print_logs();
  faults.report();
}

void Queue::report(const Operand& range) {
  print_logs();
  faults.require_sound(range);
}

void Queue::start_timing(const Records& records) {
  const auto submitting = lock_with_room(1);
  commit_locked();
  const std::lock_guard lock(mutex_);
  timing_.push_back(records);
}

std::uint64_t Queue::stop_timing(const Records& records) {
  // One batch over the usual bound, so that stopping never waits and cannot fail.
  const std::lock_guard submitting(submit_mutex_);
  commit_locked();
  const std::lock_guard lock(mutex_);
  std::erase(timing_, records);
  return open_.serial - 1;
}

Queue::Counts Queue::counts() {
  const std::lock_guard lock(mutex_);
  return counts_;
}

void Queue::monitor() {
  std::unique_lock lock(mutex_);
  auto tick = kShortestTick;
  int empty_ticks = 0;
  while (!wake_.wait_for(lock, tick, [&] { return stopping_; })) {
    if (open_.own.list.commands.empty()) {
      if (++empty_ticks < kEmptyTicksBeforeSleep) continue;
      dormant_ = true;
      wake_.wait(lock, [&] { return stopping_ || !dormant_; });
      tick = kShortestTick;
    } else {
      const std::uint64_t serial = open_.serial;
      lock.unlock();
      poll();
      try_commit(kEnoughInFlight);
      lock.lock();
      tick = open_.serial == serial ? std::min(2 * tick, kLongestTick) : kShortestTick;
    }
    empty_ticks = 0;
  }
}

}  // namespace metalcore::core
