#include "drivers/metal/capabilities.h"

#include <utility>

#include "drivers/metal/telemetry.h"

namespace metalcore::driver::metal {
namespace {

bool macos_at_least(NS::Integer major) {
  return NS::ProcessInfo::processInfo()->isOperatingSystemAtLeastVersion({major, 0, 0});
}

MTL::LanguageVersion newest_language(MTL::Device& gpu) {
  // macOS 26 calls itself 16 to a program that was linked against an older SDK.
  if (macos_at_least(16) && gpu.supportsFamily(MTL::GPUFamilyMetal4))
    return MTL::LanguageVersion4_0;
  return macos_at_least(15) ? MTL::LanguageVersion3_2 : MTL::LanguageVersion3_1;
}

}  // namespace

Capabilities::Capabilities(MTL::Device& gpu)
    : language(newest_language(gpu)),
      math_modes(macos_at_least(15)),
      residency_sets(macos_at_least(15) && gpu.supportsFamily(MTL::GPUFamilyApple6)),
      // A log state is built on a residency set, which a virtual machine's GPU cannot make.
      logging(residency_sets),
      partial_threadgroups(gpu.supportsFamily(MTL::GPUFamilyApple4) ||
                           gpu.supportsFamily(MTL::GPUFamilyMac2)),
      argument_buffers(gpu.supportsFamily(MTL::GPUFamilyMetal3)),
      srgb_writes(gpu.supportsFamily(MTL::GPUFamilyApple2)),
      constant_alignment(gpu.supportsFamily(MTL::GPUFamilyApple2) ? 4 : 32) {}

DeviceInfo describe(MTL::Device& gpu, const Capabilities& capabilities) {
  DeviceInfo info;
  info.id = "metal:gpu-" + std::to_string(gpu.registryID());
  info.name = text_of(gpu.name());
  info.driver = "metal";

  Limits& limits = info.limits;
  limits.max_buffer_size = gpu.maxBufferLength();
  limits.recommended_memory = gpu.recommendedMaxWorkingSetSize();
  if (limits.recommended_memory == 0) limits.recommended_memory = limits.max_buffer_size;
  const MTL::Size threads = gpu.maxThreadsPerThreadgroup();
  limits.max_threads_per_threadgroup = static_cast<std::uint32_t>(threads.width);
  limits.max_threadgroup_size = {threads.width, threads.height, threads.depth};
  limits.max_threadgroup_memory = static_cast<std::uint32_t>(gpu.maxThreadgroupMemoryLength());
  limits.compute_units = core_count(gpu.registryID());

  const bool apple7 = gpu.supportsFamily(MTL::GPUFamilyApple7);
  const std::pair<const char*, bool> features[] = {
      {"gpu", true},
      {"unified_memory", gpu.hasUnifiedMemory()},
      {"wrap", gpu.hasUnifiedMemory()},
      {"bfloat", gpu.supportsFamily(MTL::GPUFamilyApple6)},
      {"simdgroup", apple7},
      {"simdgroup_matrix", apple7},
      {"atomic_float", apple7},
      {"atomic_int64", gpu.supportsFamily(MTL::GPUFamilyApple8)},
      {"logging", capabilities.logging},
      {"capture", MTL::CaptureManager::sharedCaptureManager()->supportsDestination(
                      MTL::CaptureDestinationGPUTraceDocument)},
  };
  for (const auto& [name, present] : features) {
    if (present) info.features.insert(name);
  }
  return info;
}

}  // namespace metalcore::driver::metal
