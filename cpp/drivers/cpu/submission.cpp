#include "drivers/cpu/submission.h"

#include <algorithm>
#include <cstring>
#include <system_error>

#include "drivers/cpu/dispatch.h"
#include "drivers/cpu/sanitizer/checked_dispatch.h"
#include "drivers/cpu/transfer.h"

namespace metalcore::driver::cpu {

struct Queue::Batch {
  Batch(const CommandList& list, bool timed, bool spins) : list(list), timed(timed), ended(spins) {}

  const CommandList& list;
  const bool timed;
  Outcome outcome;
  std::atomic<bool> done{false};
  Wakeup ended;
};

class Queue::Handle final : public Submission {
 public:
  explicit Handle(std::shared_ptr<Batch> batch) : batch_(std::move(batch)) {}

  bool wait(std::chrono::microseconds timeout) override {
    if (timeout.count() <= 0) return batch_->done;
    constexpr std::chrono::microseconds kForever = std::chrono::hours(24 * 365 * 100);
    return batch_->ended.wait_for(std::min(timeout, kForever), [&] { return batch_->done.load(); });
  }

  Outcome outcome() override { return std::move(batch_->outcome); }

 private:
  const std::shared_ptr<Batch> batch_;
};

Queue::Queue(std::uint32_t cores, OpenOptions options)
    : cores_(cores), options_(options), arrived_(cores > 1) {}

Queue::~Queue() {
  stopping_ = true;
  arrived_.notify();
  thread_.reset();
}

std::unique_ptr<Submission> Queue::submit(const CommandList& list, bool timed) {
  const auto batch = std::make_shared<Batch>(list, timed, cores_ > 1);
  try {
    if (!thread_) thread_.emplace([this] { serve(); });
  } catch (const std::system_error& error) {
    batch->outcome.error = std::string("the CPU driver ") + error.what();
    batch->done = true;
    return std::make_unique<Handle>(batch);
  }
  {
    const std::lock_guard lock(mutex_);
    batches_.push_back(batch);
  }
  ++submitted_;
  arrived_.notify();
  return std::make_unique<Handle>(batch);
}

void Queue::serve() {
  Team team(cores_, options_.like_apple_gpu);
  Shadow shadow;
  for (std::uint64_t served = 0;; ++served) {
    arrived_.wait([&] { return submitted_ != served || stopping_; });
    if (submitted_ == served) return;
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Batch> batch = std::move(batches_.front());
    batches_.pop_front();
    lock.unlock();
    try {
      execute(team, shadow, *batch);
    } catch (const std::bad_alloc&) {
      batch->outcome.error = "out of memory";  // Short enough to need none.
      batch->outcome.failures.clear();
    }
    if (!batch->outcome.error.empty()) batch->outcome.times.clear();
    batch->done = true;
    batch->ended.notify();
  }
}

std::string Queue::dispatch(Team& team, Shadow& shadow, Batch& batch, Command command) const {
  const CommandList& list = batch.list;
  try {
    if (command.indirect) {
      std::uint32_t groups[3];
      std::memcpy(groups, address_of(list, list.bindings_of(command).back()), sizeof groups);
      if (!resolve_groups(command, list.bindings_of(command), groups)) return {};
    }
    if (options_.sanitize)
      return CheckedDispatch(list, command, shadow).execute(team, batch.outcome.log);
    return Dispatch(list, command).execute(team, batch.outcome.log);
  } catch (const Error& error) {
    return "kernel '" + command.pipeline->info.name + "': " + error.what();
  }
}

// Commands after a failed one still run: they may be another thread's, and unrelated.
void Queue::execute(Team& team, Shadow& shadow, Batch& batch) const {
  const auto seconds = [&] {
    return std::chrono::duration<double>(Clock::now() - origin_).count();
  };
  Outcome& outcome = batch.outcome;
  for (const Command& command : batch.list.commands) {
    const double start = batch.timed ? seconds() : 0;
    std::string error;
    if (command.kind != Command::Kind::dispatch) {
      error = transfer(team, batch.list, command);
    } else {
      error = dispatch(team, shadow, batch, command);
    }
    if (batch.timed) outcome.times.push_back({start, seconds()});
    if (error.empty()) continue;
    if (outcome.error.empty()) outcome.error = error;
    const auto index = static_cast<std::size_t>(&command - batch.list.commands.data());
    outcome.failures.push_back({index, std::move(error)});
  }
}

}  // namespace metalcore::driver::cpu
