#include "drivers/metal/telemetry.h"

#include <IOKit/IOKitLib.h>

#include <algorithm>
#include <optional>

#include "drivers/metal/metal_cpp.h"

namespace metalcore::driver::metal {
namespace {

// Core Foundation's strings, numbers and dictionaries are Foundation's too, hence the casts.
Owned<NS::Object> registry_property(std::uint64_t registry_id, const char* key) {
  const io_service_t service =
      IOServiceGetMatchingService(MACH_PORT_NULL, IORegistryEntryIDMatching(registry_id));
  if (!service) return nullptr;
  const CFTypeRef value = IORegistryEntryCreateCFProperty(
      service, reinterpret_cast<CFStringRef>(ns_string(key)), nullptr, 0);
  IOObjectRelease(service);
  return own(static_cast<NS::Object*>(const_cast<void*>(value)));
}

std::optional<double> number_in(const NS::Object* value) {
  if (!value || CFGetTypeID(value) != CFNumberGetTypeID()) return std::nullopt;
  return static_cast<const NS::Number*>(value)->doubleValue();
}

}  // namespace

Telemetry read_telemetry(std::uint64_t registry_id) {
  const Owned<NS::Object> value = registry_property(registry_id, "PerformanceStatistics");
  if (!value || CFGetTypeID(value.get()) != CFDictionaryGetTypeID()) return {};
  const auto* statistics = static_cast<const NS::Dictionary*>(value.get());
  const std::optional<double> percent =
      number_in(statistics->object(ns_string("Device Utilization %")));
  if (!percent) return {};
  return {.utilization = std::clamp(*percent / 100, 0.0, 1.0)};
}

std::uint32_t core_count(std::uint64_t registry_id) {
  const Owned<NS::Object> value = registry_property(registry_id, "gpu-core-count");
  return static_cast<std::uint32_t>(number_in(value.get()).value_or(0));
}

}  // namespace metalcore::driver::metal
