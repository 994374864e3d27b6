// What a language runtime that embeds metalcore can take part in.
#pragma once

#include <string>

namespace metalcore {

/// Each hook may be null. None is called under a lock of metalcore's or on one of its threads.
struct HostHooks {
  /// Around each wait, compilation and large copy. The result of the first goes to the second.
  void* (*begin_blocking)() = nullptr;
  void (*end_blocking)(void*) = nullptr;
  /// Called a few times a second during a wait. Throwing abandons the wait, not the work.
  void (*poll_interrupt)() = nullptr;
  /// Gets each os_log message at the next wait. By default they go to standard output.
  void (*log)(const std::string& message) = nullptr;
};

/// Call before any other function.
void set_host_hooks(const HostHooks& hooks);

/// Finishes queued work, then lets go of every device, so that each is destroyed with its last
/// handle. Work whose wait was interrupted, and all work unless `patient`, gets two seconds, after
/// which its device is abandoned. Call it, or `synchronize`, before exit.
void shutdown(bool patient = true);

}  // namespace metalcore
