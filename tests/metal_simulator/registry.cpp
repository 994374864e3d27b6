// The GPU's entry in the I/O Registry. A virtual machine's has none of the properties.
#include "gpu.h"
#include "metal.h"
#include "pose.h"

namespace simulator {
namespace {

constexpr unsigned kService = 0x1303;

/// Stands for the handles given out, so that they count as live objects.
struct Service : Object {};

Number* number(double value) {
  auto* result = make<Number>();
  result->value = value;
  return result;
}

}  // namespace

void define_registry() { Define<Service>("io_service_t"); }

extern "C" {

UInteger CFGetTypeID(const Object* object) {
  check_alive(&given(object, "CFGetTypeID's argument"));
  return reinterpret_cast<UInteger>(object->isa);
}
UInteger CFDictionaryGetTypeID() { return reinterpret_cast<UInteger>(&class_of<Dictionary>()); }
UInteger CFNumberGetTypeID() { return reinterpret_cast<UInteger>(&class_of<Number>()); }

Dictionary* IORegistryEntryIDMatching(UInteger entry) {
  auto* matching = make<Dictionary>();
  if (entry == kRegistryId) matching->entries["IORegistryEntryID"] = string("the GPU");
  return matching;
}

/// Consumes `matching`.
unsigned IOServiceGetMatchingService(unsigned, Dictionary* matching) {
  const bool found = !given(matching, "a matching dictionary").entries.empty();
  release(matching);
  class_of<Service>().live += found;
  return found ? kService : 0;
}

int IOObjectRelease(unsigned service) {
  if (service != kService || --class_of<Service>().live < 0) violation("an over-released service");
  return 0;
}

Object* IORegistryEntryCreateCFProperty(unsigned service, String* key, const void*, unsigned) {
  if (service != kService || class_of<Service>().live == 0) violation("an invalid service");
  check_argument(&given(key, "a key"), &class_of<String>(), "IORegistryEntryCreateCFProperty");
  if (pose().virtual_machine) return nullptr;
  if (key->text == "gpu-core-count") return number(8);
  if (key->text != "PerformanceStatistics") return nullptr;
  auto* statistics = make<Dictionary>();
  const bool idle = gpu::wait_until_idle({});
  statistics->entries["Device Utilization %"] = autorelease(number(idle ? 0 : 100));
  return statistics;
}

}  // extern "C"

}  // namespace simulator
