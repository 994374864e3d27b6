#include "drivers/cpu/team.h"

#include <algorithm>
#include <system_error>

namespace metalcore::driver::cpu {
namespace {

constexpr double kWorthSharing = 8000;  // Nanoseconds, as is the next.
constexpr double kSmallestChunk = 1500;

double nanoseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

/// Keeps the edges of large chunks on whole vectors and cache lines.
std::uint64_t trim(std::uint64_t units) {
  return units >= 128 ? units / 64 * 64 : std::max<std::uint64_t>(units, 1);
}

}  // namespace

void Worker::reset_floating_point() const {
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(flush_denormals ? 0x9fc0 : 0x1f80);
#else
  __asm__ volatile("msr fpcr, %0" : : "r"(std::uint64_t{flush_denormals} << 24));
#endif
}

struct Team::Shared {
  /// Calls `body`, which is false if it stopped, and keeps the job's first error.
  template <class Body>
  void attempt(Worker& worker, Body body) {
    try {
      job.prepare(worker);
      bool finished = false;
      const std::optional<Fault> fault = worker.guard.run([&] { finished = body(); });
      if (finished) return;
      worker.reset_floating_point();
      fail(job.explain(worker, fault.value_or(Fault{})));
    } catch (const std::bad_alloc&) {
      fail(job.name() + ": out of host memory");
    }
  }

  void fail(std::string message) {
    if (!failed.exchange(true)) result.error = std::move(message);
  }

  /// Takes chunks that shrink as the end nears, and returns how many units that was.
  std::uint64_t drain(Worker& worker) {
    std::uint64_t done = 0;
    attempt(worker, [&] {
      std::uint64_t first = next.load(std::memory_order_relaxed);
      while (first < units && !failed.load(std::memory_order_relaxed)) {
        const std::uint64_t left = units - first;
        const std::uint64_t count = std::min(left, trim(std::max(smallest, left / parts)));
        if (!next.compare_exchange_weak(first, first + count, std::memory_order_relaxed)) continue;
        if (!job.run(worker, first, first + count)) return false;
        done += count;
        first = next.load(std::memory_order_relaxed);
      }
      return true;
    });
    return done;
  }

  Job& job;
  const std::uint64_t units;
  const std::uint64_t parts;
  std::uint64_t smallest = 1;
  Result result;
  std::atomic<bool> failed{false};
  alignas(64) std::atomic<std::uint64_t> next{0};
};

Team::Team(std::uint32_t size, bool flush_denormals) : size_(size), leader_(0, flush_denormals) {
  leader_.reset_floating_point();
}

Team::~Team() {
  stopping_ = true;
  offered_.notify();
  helpers_.clear();
}

Team::Result Team::run(Job& job, std::uint64_t units, double nanoseconds_per_unit) {
  Shared shared{job, units, 4 * size_};
  const bool alone = size_ == 1 || units == 1;
  const bool small = nanoseconds_per_unit >= 0 &&
                     static_cast<double>(units) * nanoseconds_per_unit < kWorthSharing;
  const Clock::duration time_alone = job.time_alone();
  std::uint64_t done = 0;
  if (alone || small || time_alone.count()) {
    const Clock::time_point start = Clock::now();
    const auto advance = [&](std::uint64_t count) {
      done += count;
      return count == 0 || job.run(leader_, done - count, done);
    };
    shared.attempt(leader_, [&] {
      if (alone) return advance(units);
      if (time_alone.count()) {
        while (done < units && Clock::now() - start < time_alone) {
          if (!advance(std::min(done / 2 + 1, units - done))) return false;
        }
        return true;
      }
      // The guess comes from other arguments, so a first slice puts it to the test.
      return advance(trim(units / 8)) &&
             (nanoseconds_since(start) > kWorthSharing / 2 || advance(units - done));
    });
    nanoseconds_per_unit = nanoseconds_since(start) / static_cast<double>(done ? done : 1);
    shared.result.nanoseconds_per_unit = nanoseconds_per_unit;
  }
  if (done < units && !shared.failed) {
    shared.next.store(done, std::memory_order_relaxed);
    if (nanoseconds_per_unit > 0) {
      const auto enough = static_cast<std::uint64_t>(kSmallestChunk / nanoseconds_per_unit);
      shared.smallest = std::min(enough, units / shared.parts);
    }
    share(shared);
  }
  return std::move(shared.result);
}

void Team::share(Shared& shared) {
  try {
    while (helpers_.size() + 1 < std::min<std::uint64_t>(size_, shared.units)) {
      helpers_.emplace_back([this, index = helpers_.size() + 1] { help(index); });
    }
  } catch (const std::system_error&) {
    // The job needs no helper to finish.
  }
  shared_ = &shared;
  door_ = kOpen;
  ++generation_;
  offered_.notify();
  const Clock::time_point start = Clock::now();
  if (const std::uint64_t done = shared.drain(leader_)) {
    shared.result.nanoseconds_per_unit = nanoseconds_since(start) / static_cast<double>(done);
  }
  door_ -= kOpen;
  left_.wait([&] { return door_ == 0; });
}

void Team::help(std::uint32_t index) {
  Worker worker(index, leader_.flush_denormals);
  worker.reset_floating_point();
  for (std::uint64_t seen = 0;;) {
    offered_.wait([&] { return generation_ != seen || stopping_; });
    if (stopping_) return;
    seen = generation_;
    std::uint32_t door = door_;
    while ((door & kOpen) && !door_.compare_exchange_weak(door, door + 1)) {
    }
    if (!(door & kOpen)) continue;
    shared_->drain(worker);
    if (--door_ == 0) left_.notify();
  }
}

}  // namespace metalcore::driver::cpu
