// The core's side of HostHooks, and its knowledge of forks.
#pragma once

#include <atomic>
#include <string>

namespace metalcore::core {

/// Lets the host language run other threads for a scope. Never made or ended under a lock.
class Blocking {
 public:
  explicit Blocking(bool enabled = true);
  Blocking(const Blocking&) = delete;
  ~Blocking();

 private:
  void* state_ = nullptr;
};

void poll_interrupt();
void print_log(const std::string& message);

/// How many forks lie between the first process and this one.
extern std::atomic<unsigned> fork_depth;

}  // namespace metalcore::core
