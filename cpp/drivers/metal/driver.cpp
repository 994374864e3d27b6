#include "drivers/driver.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "drivers/metal/device.h"
#include "drivers/metal/metal_cpp.h"

namespace metalcore::driver::metal {
namespace {

constexpr const char* kForked =
    "Metal cannot be used in a process forked from one that had used it. Start the child with "
    "multiprocessing's 'spawn' method.";

/// Metal would hang or crash there, even on a device that the child opened for itself.
bool in_forked_child() {
  static std::atomic<pid_t> first_user = 0;
  pid_t seen = 0;
  return !first_user.compare_exchange_strong(seen, getpid()) && seen != getpid();
}

std::vector<Owned<MTL::Device>> all_gpus() {
  // Apple's driver is reported to read this once, and then to be more patient with a threadgroup
  // that is slow to give way to the display. No cut between threadgroups helps there.
  [[maybe_unused]] static const int relaxed = setenv("AGX_RELAX_CDM_CTXSTORE_TIMEOUT", "1", 0);
  std::vector<Owned<MTL::Device>> gpus;
  const Owned<NS::Array> listed = own(MTL::CopyAllDevices());
  for (NS::UInteger i = 0, count = listed ? listed->count() : 0; i < count; ++i) {
    gpus.push_back(own(listed->object<MTL::Device>(i)->retain()));
  }
  // On a headless or virtual Mac either call may come back empty.
  if (gpus.empty()) {
    if (auto gpu = own(MTL::CreateSystemDefaultDevice())) gpus.push_back(std::move(gpu));
  }
  return gpus;
}

std::size_t count_gpus(std::string& why_none) {
  if (in_forked_child()) {
    why_none = kForked;
    return 0;
  }
  const AutoreleasePool pool;
  const std::size_t count = all_gpus().size();
  if (count == 0) why_none = "Metal reports no GPU. A virtual machine or a sandbox may hide it.";
  return count;
}

std::unique_ptr<driver::Device> open_gpu(std::size_t index, OpenOptions) {
  if (in_forked_child()) throw Error(kForked);
  const AutoreleasePool pool;
  std::vector<Owned<MTL::Device>> gpus = all_gpus();
  if (index >= gpus.size()) throw Error("Metal no longer reports GPU " + std::to_string(index));
  const char* concurrent = std::getenv("METALCORE_METAL_CONCURRENT");
  return std::make_unique<Device>(std::move(gpus[index]),
                                  concurrent && std::string_view(concurrent) == "1");
}

}  // namespace
}  // namespace metalcore::driver::metal

const metalcore::driver::Driver& metalcore::driver::metal_driver() {
  static constexpr Driver driver{"metal", metal::count_gpus, metal::open_gpu};
  return driver;
}
