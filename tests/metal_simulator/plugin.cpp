// What the library exports: the real Metal driver, and the controls that __init__.py calls.
#include <unistd.h>

#include "drivers/driver.h"
#include "gpu.h"
#include "pose.h"
#include "residency.h"
#include "watchdog.h"

namespace simulator {
namespace {

using namespace std::chrono_literals;

const pid_t loaded_in = getpid();

// After the interpreter has gone and the core has released its devices. A process that exits while
// the GPU is busy has abandoned its objects on purpose, and a forked child may not touch them.
[[gnu::destructor]] void check_for_leaks() {
  if (getpid() == loaded_in && gpu::wait_until_idle(500ms) && report_live_objects()) _exit(70);
}

}  // namespace

extern "C" {

const driver::Driver* metalcore_driver_plugin() { return &driver::metal_driver(); }

void simulator_inject(int fault, int count) { inject(static_cast<Fault>(fault), count); }
void simulator_set_paused(bool paused) { gpu::set_paused(paused); }
void simulator_report_to(int descriptor) { report_to(descriptor); }
long simulator_resident_bytes() { return static_cast<long>(resident_bytes()); }
long simulator_remapped_bytes() { return static_cast<long>(remapped_bytes()); }

void simulator_price(const char* kernel, double seconds, bool runs) {
  watchdog::price(kernel, seconds, runs);
}
void simulator_reset_model(bool dry) { watchdog::reset(dry); }
double simulator_longest() { return watchdog::longest(); }
const char* simulator_counts() {
  static std::string counts;
  return (counts = watchdog::counts()).c_str();
}

long simulator_live_objects() {
  gpu::wait_until_idle(60s);
  return live_objects();
}

const char* simulator_methods() {
  static const std::string methods = list_methods();
  return methods.c_str();
}

}  // extern "C"

}  // namespace simulator
