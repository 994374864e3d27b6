#include "drivers/cuda/submission.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "drivers/cuda/graph.h"

namespace metalcore::driver::cuda {
namespace {

using std::chrono::microseconds;

// CUDA has no blocking wait with a timeout. After a short spin, a wait sleeps for a small share of
// the time that it has taken so far, which bounds both its lateness and its use of the processor.
constexpr microseconds kSpin{50}, kYield{1000}, kLongestSleep{1000};
constexpr int kSleepShare = 64;

constexpr int kMostSharingFinish = 4;
constexpr std::size_t kMostCandidates = 8;
constexpr std::uintptr_t kLegacyStream = 1;

double seconds_between(Event first, Event second) {
  float milliseconds = 0;
  check(api.cuEventElapsedTime(&milliseconds, first, second), "read the device's clock");
  return milliseconds * 1e-3;
}

std::string name_of(const Command& command) {
  if (command.kind == Command::Kind::dispatch)
    return "kernel '" + command.pipeline->info.name + "'";
  if (command.kind == Command::Kind::gemm) return "a matrix product";
  return command.kind == Command::Kind::copy ? "a copy" : "a fill";
}

std::string name_candidates(std::span<const CommandList* const> lists) {
  std::vector<std::string_view> names;
  for (const CommandList* list : lists) {
    for (const Command& command : list->commands) {
      if (command.kind != Command::Kind::dispatch) continue;
      const std::string& name = command.pipeline->info.name;
      if (std::ranges::find(names, name) == names.end()) names.push_back(name);
    }
  }
  if (names.empty()) return "a copy, a fill or another library's kernel";
  std::string text = names.size() == 1 ? "kernel " : "one of the kernels ";
  for (std::size_t i = 0; i < std::min(names.size(), kMostCandidates); ++i) {
    text.append(i ? ", '" : "'").append(names[i]).append("'");
  }
  if (names.size() > kMostCandidates)
    text += " and " + std::to_string(names.size() - kMostCandidates) + " more";
  return text;
}

}  // namespace

class Queue::Batch final : public Submission {
 public:
  Batch(Queue& queue, const CommandList& list, SubmitOptions options) : queue_(queue), list_(list) {
    {
      std::lock_guard lock(queue_.mutex_);
      queue_.unfinished_.push_back(&list_);
    }
    try {
      Context::Scope scope(queue_.context_);
      commit(options);
    } catch (const std::exception& error) {
      error_ = error.what();
      end(Result::success);
    }
  }

  ~Batch() override {
    end(Result::success);
    std::lock_guard lock(queue_.mutex_);
    if (finish_ && --finish_->batches == 0 && finish_->event)
      queue_.spare_events_[false].push_back(finish_->event);
    std::ranges::copy(marks_, std::back_inserter(queue_.spare_events_[true]));
  }

  bool wait(microseconds timeout) override {
    if (ended_.load(std::memory_order_acquire)) return true;
    Context::Scope scope(queue_.context_);
    const auto start = std::chrono::steady_clock::now();
    for (;;) {
      const Result result = query();
      if (result != Result::not_ready) {
        end(result);
        return true;
      }
      const auto waited =
          std::chrono::duration_cast<microseconds>(std::chrono::steady_clock::now() - start);
      if (waited >= timeout) return false;
      if (waited >= kYield) {
        std::this_thread::sleep_for(
            std::min({waited / kSleepShare, kLongestSleep, timeout - waited}));
      } else if (waited >= kSpin) {
        std::this_thread::yield();
      }
    }
  }

  Outcome outcome() override {
    Outcome outcome{.error = error_};
    if (!error_.empty()) return outcome;
    try {
      if (log_) outcome.log = queue_.log_.read(std::move(log_));
      if (!marks_.empty()) outcome.times = read_times();
    } catch (const Error& error) {
      outcome.error = error.what();
    }
    return outcome;
  }

 private:
  Result query() {
    {
      const std::lock_guard lock(queue_.mutex_);
      if (finish_->reached) return Result::success;
      try {
        if (!finish_->event) queue_.close_finish();
      } catch (const Error&) {
        return api.cuStreamSynchronize(queue_.context_.stream());  // Which tells of a fault.
      }
    }
    const Result result = api.cuEventQuery(finish_->event);
    const std::lock_guard lock(queue_.mutex_);
    finish_->reached |= result == Result::success;
    return result;
  }

  void commit(SubmitOptions options) {
    try {
      if (!options.brief) queue_.close_finish();
      const auto* graph = static_cast<const Graph*>(options.graph);
      bool logs;
      if (graph && graph->executable()) {
        check(api.cuGraphLaunch(graph->executable(), queue_.context_.stream()), "replay a graph");
        logs = graph->logs();
      } else {
        logs = encode(options.timed);
      }
      if (logs) log_ = queue_.log_.collect();
      finish_ = queue_.finish(options.brief);
    } catch (const std::exception& error) {
      error_ = current_ ? name_of(*current_) + ": " + error.what() : error.what();
      // Lets what was queued finish, and tells whether the true cause is a fault on the device.
      end(api.cuStreamSynchronize(queue_.context_.stream()));
    }
  }

  /// Returns whether any kernel logs.
  bool encode(bool timed) {
    if (timed) {
      // Compiling and loading a variant must not count as time on the device.
      for (const Command& command : list_.commands) {
        current_ = &command;
        if (command.kind == Command::Kind::dispatch && !command.indirect)
          queue_.launcher_.prepare(list_, command, spills_);
      }
      marks_.reserve(list_.commands.size() + 1);
      marks_.push_back(queue_.record(true));
    }
    bool logs = false;
    for (const Command& command : list_.commands) {
      current_ = &command;
      check(enqueue(command, timed), "start it");
      logs |= command.kind == Command::Kind::dispatch && pipeline_of(command).lowered().logs;
      if (timed) marks_.push_back(queue_.record(true));
    }
    current_ = nullptr;
    return logs;
  }

  Result enqueue(const Command& command, bool timed) {
    const Stream stream = queue_.context_.stream();
    const std::span<const Binding> bindings = list_.bindings_of(command);
    if (command.kind == Command::Kind::gemm) {
      queue_.blas_.enqueue(list_, command);
      return Result::success;
    }
    if (command.kind == Command::Kind::copy) {
      return api.cuMemcpyAsync(address_of(bindings[1]), address_of(bindings[0]), bindings[0].size,
                               stream);
    }
    if (command.kind == Command::Kind::fill) {
      return api.cuMemsetD8Async(address_of(bindings[0]), command.fill_byte, bindings[0].size,
                                 stream);
    }
    if (!command.indirect) return launch(command, !timed);

    // CUDA takes a grid's size from the host alone, so this waits for the commands before it.
    if (!queue_.groups_) queue_.groups_ = allocate_or_throw(queue_.context_, 16, Storage::shared);
    Result result = api.cuMemcpyAsync(queue_.groups_->address, address_of(bindings.back()),
                                      bindings.back().size, stream);
    if (result == Result::success) result = api.cuStreamSynchronize(stream);
    Command sized = command;
    const auto* groups = reinterpret_cast<const std::uint32_t*>(queue_.groups_->host);
    if (result != Result::success || !resolve_groups(sized, bindings, groups)) return result;
    return launch(sized, false);
  }

  Result launch(const Command& command, bool may_chain) {
    const Stream stream = queue_.context_.stream();
    const KernelParams& launch = queue_.launcher_.prepare(list_, command, spills_);
    ChainAttribute chain;
    const LaunchConfig config{{launch.grid[0], launch.grid[1], launch.grid[2]},
                              {launch.block[0], launch.block[1], launch.block[2]},
                              launch.shared_bytes,
                              stream,
                              &chain,
                              may_chain && queue_.launcher_.can_chain(list_, command)};
    return api.cuLaunchKernelEx(&config, launch.function, launch.arguments, nullptr);
  }

  void end(Result result) {
    if (ended_.load(std::memory_order_acquire)) return;
    std::lock_guard lock(queue_.mutex_);
    if (ended_) return;
    if (result != Result::success) error_ = queue_.blame(result);
    queue_.unfinished_.erase(std::ranges::find(queue_.unfinished_, &list_));
    ended_.store(true, std::memory_order_release);
  }

  std::vector<Interval> read_times() {
    Context::Scope scope(queue_.context_);
    double now = queue_.clock_;
    if (queue_.clock_event_) now += seconds_between(queue_.clock_event_, marks_.front());
    std::vector<Interval> times;
    for (std::size_t i = 1; i < marks_.size(); ++i) {
      times.push_back({now, now + seconds_between(marks_[i - 1], marks_[i])});
      now = times.back().end;
    }
    queue_.clock_ = now;
    std::swap(queue_.clock_event_, marks_.back());
    if (!marks_.back()) marks_.pop_back();
    return times;
  }

  Queue& queue_;
  const CommandList& list_;
  const Command* current_ = nullptr;  ///< The one being encoded.
  std::shared_ptr<Finish> finish_;
  std::vector<Event> marks_;  ///< Before the first command and after each, if the batch is timed.
  std::unique_ptr<Allocation> log_;
  Spills spills_;
  std::string error_;
  std::atomic<bool> ended_ = false;
};

Queue::~Queue() {
  if (clock_event_) spare_events_[true].push_back(clock_event_);
  for (const std::vector<Event>& events : spare_events_) {
    for (Event event : events) {
      Context::Scope scope(context_);
      api.cuEventDestroy_v2(event);
    }
  }
}

std::unique_ptr<Submission> Queue::submit(const CommandList& list, SubmitOptions options) {
  return std::make_unique<Batch>(*this, list, options);
}

std::unique_ptr<driver::Graph> Queue::make_graph(const CommandList& list) {
  return std::make_unique<Graph>(context_, launcher_, blas_, list);
}

void Queue::order(Stream other, bool leads) {
  if (reinterpret_cast<std::uintptr_t>(other) <= kLegacyStream)
    return;  // CUDA orders ours with it.
  Context::Scope scope(context_);
  const Event event = record(false, leads ? context_.stream() : other);
  const Result result = api.cuStreamWaitEvent(leads ? other : context_.stream(), event, 0);
  const std::lock_guard lock(mutex_);
  spare_events_[false].push_back(event);
  check(result, "order two streams");
}

std::shared_ptr<Queue::Finish> Queue::finish(bool brief) {
  const std::lock_guard lock(mutex_);
  if (!open_finish_) open_finish_ = std::make_shared<Finish>();
  const std::shared_ptr<Finish> joined = open_finish_;
  if (!brief || joined->batches + 1 >= kMostSharingFinish) close_finish();
  ++joined->batches;
  return joined;
}

void Queue::close_finish() {
  const std::lock_guard lock(mutex_);
  if (!open_finish_) return;
  open_finish_->event = record(false);
  open_finish_ = nullptr;
}

Event Queue::record(bool timed, Stream stream) {
  Event event = nullptr;
  if (std::lock_guard lock(mutex_); !spare_events_[timed].empty()) {
    event = spare_events_[timed].back();
    spare_events_[timed].pop_back();
  }
  if (!event) check(api.cuEventCreate(&event, timed ? 0 : kEventWithoutTiming), "create an event");
  const Result result = api.cuEventRecord(event, stream ? stream : context_.stream());
  if (result != Result::success) {
    api.cuEventDestroy_v2(event);
    fail(result, "record an event");
  }
  return event;
}

// A fault fails every event alike, even those before it, so all unfinished batches are suspects.
std::string Queue::blame(Result result) {
  if (!lost_.empty()) return "the device was lost earlier, when " + lost_;
  const std::string message = name_candidates(unfinished_) + " failed: " + describe(result) + ".";
  if (!loses_context(result)) return message;
  lost_ = message + " " + std::string(kContextLost) +
          " To find the line at fault, run it on the sanitizing CPU device (METALCORE_SANITIZE=1).";
  return lost_;
}

}  // namespace metalcore::driver::cuda
