#include "program/kernels.h"

#include <atomic>
#include <set>

#include "core/text.h"
#include "program/parallel.h"

namespace metalcore::program {

namespace cpu = driver::cpu;

Kernels::Kernels(Device device, const Manifest& manifest)
    : device_(std::move(device)), manifest_(manifest), kernels_(manifest.kernels.size()) {
  const auto& built = manifest.built;
  if (built && built->platform == cpu::platform() && cpu::find_level(built->level)) {
    defines_[cpu::kLevelDefine] = built->level;
    code_.libraries.insert(built->libraries.begin(), built->libraries.end());
  }
}

Kernels::Kernels(Device device, const Manifest& manifest, const std::string& level)
    : device_(std::move(device)), manifest_(manifest), kernels_(manifest.kernels.size()) {
  if (!cpu::find_level(level)) {
    std::vector<std::string> known;
    for (const cpu::Level& each : cpu::levels()) known.push_back(each.name);
    core::fail<ValueError>("export: expected a level that this processor runs (",
                           core::listed(known), ") for built, got '", level, "'");
  }
  // A kernel that the device has in memory would not be built again, and so not be kept.
  static std::atomic<int> serial{0};
  defines_ = {{cpu::kLevelDefine, level}, {"METALCORE_BUILD", std::to_string(serial++)}};
}

void Kernels::build(std::span<const std::uint32_t> calls) {
  std::set<std::size_t> wanted;
  for (const std::uint32_t number : calls) {
    const Call& call = manifest_.calls[number];
    if (call.kind == Call::Kind::dispatch && !kernels_[call.kernel]) wanted.insert(call.kernel);
  }
  const std::vector<std::size_t> missing(wanted.begin(), wanted.end());
  in_parallel(missing.size(), [&](std::size_t i) {
    struct Lending {
      ~Lending() { cpu::PortableCode::current = nullptr; }
    } lending;
    cpu::PortableCode::current = &code_;
    const KernelSource& source = manifest_.kernels[missing[i]];
    const Library library = device_.compile(std::string(source.text),
                                            {.defines = defines_, .fast_math = source.fast_math});
    kernels_[missing[i]] = library.kernel(source.name, source.constants);
  });
}

}  // namespace metalcore::program
