#include "residency.h"

#include "pose.h"

namespace simulator {
namespace {

struct ResidencySetDescriptor : Object {};

std::atomic<UInteger> committed_bytes = 0;

class Exclusive {
 public:
  explicit Exclusive(ResidencySet& set) : set_(set) {
    if (set.in_use.exchange(true)) violation("two threads used a residency set at once");
  }
  ~Exclusive() { set_.in_use = false; }

 private:
  ResidencySet& set_;
};

void commit(ResidencySet& set) {
  const Exclusive exclusive(set);
  for (const auto& entry : set.committed) committed_bytes -= entry.first->memory->size;
  set.committed = set.pending;
  for (const auto& entry : set.committed) committed_bytes += entry.first->memory->size;
  if (committed_bytes > pose().memory / 4 * 3) violation("more is resident than the working set");
}

}  // namespace

UInteger resident_bytes() { return committed_bytes; }

void define_residency(Define<Device>& device) {
  device.method(
      "newResidencySetWithDescriptor:error:",
      [](Device&, ResidencySetDescriptor* descriptor, Error** out) -> ResidencySet* {
        given(descriptor, "a residency set's descriptor");
        if (pose().apple_family < 6)
          return refuse(out, 1, "Device does not support residency sets");
        return make<ResidencySet>();
      },
      15);

  Define<ResidencySetDescriptor>("MTLResidencySetDescriptor", 15).allocatable();

  Define<ResidencySet>("MTLResidencySet")
      .method("addAllocation:",
              [](ResidencySet& self, Buffer* buffer) {
                const Exclusive exclusive(self);
                self.pending.emplace(&given(buffer, "an allocation"), buffer);
              })
      .method("removeAllocation:",
              [](ResidencySet& self, Buffer* buffer) {
                const Exclusive exclusive(self);
                if (!self.pending.erase(buffer))
                  violation("removed a buffer that is not in the set");
              })
      .method("commit", [](ResidencySet& self) { commit(self); })
      .method("requestResidency", [](ResidencySet& self) { const Exclusive exclusive(self); })
      .method("endResidency", [](ResidencySet& self) { const Exclusive exclusive(self); });
}

}  // namespace simulator
