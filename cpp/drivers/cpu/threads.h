// Threads that run kernels, and how they wait.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

namespace metalcore::driver::cpu {

using Clock = std::chrono::steady_clock;

/// Has a stack large enough for any kernel, and takes none of the process's signals.
class Thread {
 public:
  static constexpr std::size_t kStackBytes = 16 << 20;

  /// Throws std::system_error.
  explicit Thread(std::function<void()> body);
  ~Thread() { pthread_join(handle_, nullptr); }
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

 private:
  const std::function<void()> body_;
  pthread_t handle_;
};

/// Lets threads wait for a condition on sequentially consistent atomics. A waiter spins for about
/// as long as waking it would take, and then sleeps.
class Wakeup {
 public:
  explicit Wakeup(bool spins) : spin_(spins ? std::chrono::microseconds(50) : Clock::duration{}) {}

  template <class Condition>
  bool wait_for(Clock::duration timeout, Condition condition) {
    if (condition()) return true;
    const Clock::time_point start = Clock::now();
    while (Clock::now() - start < std::min(spin_, timeout)) {
      relax();
      if (condition()) return true;
    }
    if (timeout <= spin_) return condition();
    std::unique_lock lock(mutex_);
    ++sleepers_;
    const bool met = changed_.wait_until(lock, start + timeout, condition);
    --sleepers_;
    return met;
  }

  template <class Condition>
  void wait(Condition condition) {
    while (!wait_for(std::chrono::hours(1), condition)) {
    }
  }

  /// Follows a change that may make a condition true.
  void notify() {
    if (sleepers_ == 0) return;
    {
      const std::lock_guard lock(mutex_);
    }
    changed_.notify_all();
  }

 private:
  static void relax() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
  }

  const Clock::duration spin_;
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace metalcore::driver::cpu
