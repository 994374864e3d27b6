// Runs a program with no Python: run PROGRAM FOLDER RUNS [SIZE ...]
//
// It reads FOLDER/input0 and so on, and writes FOLDER/output0. It prints the seconds from its start
// to the first answer, the median seconds of a later run, and how often those asked the device for
// memory.
#include <metalcore/metalcore.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>

using Clock = std::chrono::steady_clock;

double since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

int main(int argc, char** argv) try {
  const auto start = Clock::now();
  const std::string folder = argv[2];
  std::vector<std::uint64_t> sizes;
  for (int i = 4; i < argc; ++i) sizes.push_back(std::stoull(argv[i]));
  const metalcore::Device device = metalcore::device();
  const metalcore::Program program(device, argv[1]);
  const auto inputs = program.buffers(program.inputs(sizes));
  const auto outputs = program.buffers(program.outputs(sizes));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::vector<char> bytes(inputs[i].nbytes());
    std::ifstream(folder + "/input" + std::to_string(i)).read(bytes.data(), bytes.size());
    inputs[i].write(std::as_bytes(std::span(bytes)));
  }
  program.run(inputs, outputs, sizes);
  device.synchronize();
  const double first = since(start);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::vector<char> bytes = outputs[i].read<char>();
    std::ofstream(folder + "/output" + std::to_string(i)).write(bytes.data(), bytes.size());
  }

  const metalcore::MemoryStats before = device.memory();
  std::vector<double> times(std::stoi(argv[3]));
  for (double& time : times) {
    const auto began = Clock::now();
    program.run(inputs, outputs, sizes);
    device.synchronize();
    time = since(began);
  }
  const metalcore::MemoryStats after = device.memory();
  std::ranges::sort(times);
  std::printf("%g %g %d\n", first, times.empty() ? 0 : times[times.size() / 2],
              static_cast<int>(after.hits + after.misses - before.hits - before.misses));
  metalcore::shutdown();
  return 0;
} catch (const metalcore::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
