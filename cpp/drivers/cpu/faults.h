// Turning a hardware fault in a kernel into a value.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <memory>
#include <optional>

namespace metalcore::driver::cpu {

struct Fault {
  int signal = 0;  ///< 0 where the code stopped itself.
  std::uint64_t address = 0;
  std::uint64_t stack_pointer = 0;
};

/// Belongs to the thread that made it. Faults on other threads, and on this one outside `run`, go
/// to the handlers that the process had before.
class FaultGuard {
 public:
  FaultGuard();
  ~FaultGuard();

  /// Calls `body`, which is cut short by a fault and so must own nothing. A division by zero is no
  /// fault: as on a GPU, it gives some value.
  template <class Body>
  std::optional<Fault> run(Body body) {
    return run([](void* erased) { (*static_cast<Body*>(erased))(); }, &body);
  }

 private:
  friend struct FaultHandler;

  std::optional<Fault> run(void (*body)(void*), void* argument);

  std::unique_ptr<std::byte[]> signal_stack_;
  sigjmp_buf landing_;
  volatile bool armed_ = false;
  Fault fault_;
};

}  // namespace metalcore::driver::cpu
