#include <random>

#include "check.h"
#include "late_driver.h"
#include "metalcore/error.h"

using namespace metalcore;

static constexpr std::uint64_t kMiB = 1 << 20;

TEST(large_blocks_waste_under_a_quarter) {
  const LateDevice late;
  std::mt19937 random(0);
  for (int i = 0; i < 200; ++i) {
    const std::uint64_t bytes = kMiB + 1 + random() % (7 * kMiB);
    const Buffer buffer = late.device.empty(bytes);
    const std::uint64_t held = late.device.memory().active;
    CHECK(held >= bytes && held - bytes < bytes / 4);
  }
  CHECK(late.device.memory().hits > 150);
}

TEST(the_cache_evicts_the_least_recently_used) {
  const LateDevice late;
  late.device.set_cache_limit(7000);
  for (const std::uint64_t bytes : {1024, 2048, 1024, 4096}) late.device.empty(bytes);
  CHECK(late.device.memory().cached == 1024 + 4096);
}

TEST(a_block_is_not_reused_while_a_command_names_it) {
  const LateDevice late;
  late.controls->paused = true;
  late.device.empty(4096).fill(1);
  const Buffer next = late.device.empty(4096);
  CHECK(late.device.memory().hits == 0);
  CHECK(late.device.memory().active == 8192);
}

TEST(a_full_device_is_waited_for_and_trimmed_before_giving_up) {
  const LateDevice late;
  late.controls->capacity = 4 * kMiB;
  late.device.empty(kMiB);
  late.device.empty(2 * kMiB).fill(1);
  const Buffer whole = late.device.empty(4 * kMiB);
  CHECK(throws<OutOfMemoryError>([&] { late.device.empty(1); }));
  CHECK(late.device.memory().active == 4 * kMiB);
}

TEST(a_device_frees_everything_with_its_last_handle) {
  std::shared_ptr<LateDevice::Controls> controls;
  {
    const LateDevice late;
    controls = late.controls;
    late.device.buffer(std::vector<int>(100)).fill(1);
  }
  CHECK(controls->allocated == 0 && controls->in_flight == 0);
}
