#include "core/queue.h"

#include <future>

#include "check.h"
#include "late_driver.h"

using namespace metalcore;
using namespace std::chrono_literals;
using Words = std::vector<std::uint32_t>;

static constexpr BufferOptions kShared{Storage::shared};

TEST(a_barrier_stands_only_at_a_true_hazard) {
  const LateDevice late;
  const Buffer all = late.device.buffer(Words(48, 1), kShared);
  const Buffer a = all.slice(0, 64), b = all.slice(64, 64), c = all.slice(128, 64);
  late.controls->paused = true;
  for (int i = 0; i < 2; ++i) {  // Two batches keep the device busy, so the rest share a third.
    c.fill(0);
    late.device.flush();
  }
  const auto barriers_for = [&](const Buffer& x, const Buffer& y) {
    const std::uint64_t before = late.device.counters().barriers;
    late.mix({x, y, 1}, {.grid = 1});
    return late.device.counters().barriers - before;
  };
  CHECK(barriers_for(a, b) == 0);
  CHECK(barriers_for(a, c) == 0);               // Two reads, and writes side by side.
  CHECK(barriers_for(b, c) == 1);               // Read after write.
  CHECK(barriers_for(a, b) == 1);               // Write after read.
  CHECK(barriers_for(c, b.slice(60, 4)) == 1);  // Write after write.
}

TEST(a_read_waits_only_for_the_last_write) {
  const LateDevice late;
  const Buffer x = late.device.buffer(Words{7}, kShared), y = late.device.buffer(Words{1}, kShared);
  late.controls->paused = true;
  late.mix({x, y, 2}, {.grid = 1});
  CHECK(x.read<std::uint32_t>() == Words{7});
  late.controls->paused = false;
  CHECK(y.read<std::uint32_t>() == Words{9});
}

TEST(queued_work_runs_although_nobody_waits) {
  const LateDevice late;
  const Buffer y = late.device.buffer(4, kShared);
  late.controls->paused = true;
  for (int i = 0; i < 10; ++i) y.fill(1);
  late.controls->paused = false;
  for (int i = 0; i < 10'000 && late.controls->commands_run < 10; ++i)
    std::this_thread::sleep_for(1ms);
  CHECK(late.controls->commands_run == 10);
}

TEST(batches_in_flight_are_bounded) {
  const LateDevice late;
  const Buffer y = late.device.buffer(4, kShared);
  late.controls->paused = true;
  auto producer = std::async(std::launch::async, [&] {
    for (int i = 0; i < 2000; ++i) y.fill(1);
  });
  while (late.controls->in_flight < static_cast<int>(core::Queue::kMaxInFlight))
    std::this_thread::yield();
  const bool blocked = producer.wait_for(20ms) == std::future_status::timeout;
  late.controls->paused = false;
  producer.get();
  CHECK(blocked);
  CHECK(late.controls->most_in_flight == core::Queue::kMaxInFlight);
}

TEST(a_device_error_stays_with_its_buffer_until_that_is_overwritten) {
  const LateDevice late;
  const Buffer x = late.device.buffer(Words{7}), y = late.device.buffer(Words{1});
  late.mix({x, y, 0}, {.grid = 1});
  CHECK(throws<KernelError>([&] { late.device.synchronize(); }));
  late.device.synchronize();
  CHECK(throws<KernelError>([&] { y.read<std::uint32_t>(); }));
  CHECK(x.read<std::uint32_t>() == Words{7});
  late.device.buffer(Words{1}).copy_to(y);
  late.mix({x, y, 1}, {.grid = 1});
  CHECK(y.read<std::uint32_t>() == Words{8});
}

TEST(threads_that_ask_for_one_kernel_share_one_compilation) {
  const LateDevice late;
  const int before = late.controls->pipelines;
  std::vector<std::future<Kernel>> threads;
  for (int i = 0; i < 8; ++i) {
    threads.push_back(
        std::async(std::launch::async, [&] { return late.device.compile("new")["mix"]; }));
  }
  for (auto& thread : threads) thread.get();
  CHECK(late.controls->pipelines == before + 1);
}
