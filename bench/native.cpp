// Prints the median microseconds of a queued kernel call from C++, on the driver that does nothing.
#include <metalcore/metalcore.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

int main() {
  constexpr int kCalls = 200'000;
  const metalcore::Device device = metalcore::device("null");
  const metalcore::Kernel saxpy =
      device.compile("#include <metalcore/probe/memory.metal>")["saxpy"];
  const metalcore::Buffer x = device.buffer(std::array{1.0f}), y = device.buffer(std::array{1.0f});

  std::array<double, 7> times;
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) saxpy({x, y, 2.0f}, {.grid = 1});
    device.synchronize();
    time =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  std::printf("%f\n", times[times.size() / 2] / kCalls);
  return device.counters().commands == times.size() * kCalls ? 0 : 1;
}
