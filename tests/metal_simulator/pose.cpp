#include "pose.h"

#include <atomic>
#include <cstdlib>

#include "runtime.h"

namespace simulator {
namespace {

constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;

// No Mac is as bare as the last one: it reaches the driver's remaining fallbacks.
constexpr Pose kPoses[] = {
    {"recent", "Simulated Apple M4", 26, 9, false, 24 * kGiB},
    {"m1", "Simulated Apple M1", 14, 7, false, 16 * kGiB},
    {"paravirtual", "Simulated Apple Paravirtual device", 15, 5, true, 7 * kGiB},
    {"bare", "Simulated GPU of no family", 14, 0, false, 4 * kGiB},
};

std::atomic<int> pending_faults[3];

}  // namespace

const Pose& pose() {
  static const Pose& chosen = []() -> const Pose& {
    const char* key = std::getenv("METALCORE_SIMULATOR_POSE");
    for (const Pose& candidate : kPoses) {
      if (!key || !*key || candidate.key == key) return candidate;
    }
    violation("METALCORE_SIMULATOR_POSE: expected recent, m1, paravirtual or bare, got %s", key);
  }();
  return chosen;
}

void inject(Fault fault, int count) { pending_faults[static_cast<int>(fault)] = count; }

bool strikes(Fault fault) {
  std::atomic<int>& pending = pending_faults[static_cast<int>(fault)];
  for (int count = pending; count > 0;) {
    if (pending.compare_exchange_weak(count, count - 1)) return true;
  }
  return false;
}

}  // namespace simulator
