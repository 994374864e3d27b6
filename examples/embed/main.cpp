// Estimates pi by the midpoint rule on the default device, with no Python.
#include <metalcore/metalcore.h>

#include <cmath>
#include <cstdio>
#include <numbers>
#include <numeric>
#include <vector>

constexpr const char* kSource = R"(
#include <metal_stdlib>
using namespace metal;

kernel void strips(device float* areas, constant float& width, uint i [[thread_position_in_grid]]) {
  const float x = (i + 0.5f) * width;
  areas[i] = 4 * width / (1 + x * x);
})";

int main() try {
  constexpr int kStrips = 1 << 16;
  const metalcore::Device device = metalcore::device();
  const metalcore::Kernel strips = device.compile(kSource)["strips"];
  const metalcore::Buffer areas = device.buffer(kStrips * sizeof(float));
  strips({areas, 1.0f / kStrips}, {.grid = kStrips});

  const std::vector<float> values = areas.read<float>();
  const double pi = std::accumulate(values.begin(), values.end(), 0.0);
  std::printf("pi = %.5f on %s\n", pi, device.info().name.c_str());
  return std::abs(pi - std::numbers::pi) < 1e-6 ? 0 : 1;
} catch (const metalcore::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
