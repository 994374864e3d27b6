#include "residency.h"

#include "pose.h"

namespace simulator {
namespace {

struct ResidencySetDescriptor : Object {};

std::atomic<UInteger> committed_bytes = 0, remapped = 0;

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
  set.committed = set.pending;
  UInteger bytes = 0;
  for (const auto& entry : set.committed) bytes += entry.first->memory->size;
  committed_bytes += bytes - set.bytes.exchange(bytes);
  if (committed_bytes > pose().memory / 4 * 3) violation("more is resident than the working set");
}

}  // namespace

void ResidencySet::use() {
  const auto now = std::chrono::steady_clock::now();
  if (now - used.exchange(now) > std::chrono::seconds(1)) remapped += bytes;
}

UInteger remapped_bytes() { return remapped; }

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
      .method("requestResidency",
              [](ResidencySet& self) {
                const Exclusive exclusive(self);
                self.use();
              })
      .method("endResidency", [](ResidencySet& self) { const Exclusive exclusive(self); });
}

}  // namespace simulator
