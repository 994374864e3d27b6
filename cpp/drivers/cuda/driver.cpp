#include "drivers/driver.h"

#include <limits>

#include "drivers/cuda/api.h"
#include "drivers/cuda/device.h"

namespace metalcore::driver {
namespace cuda {
namespace {

struct Search {
  explicit Search(int newest_major) : compiler(Compiler::find(newest_major, why_none)) {}

  std::string why_none;
  std::optional<Compiler> compiler;
};

// Never destroyed, since devices may outlive static destructors.
const Search& compiler_for_gpus() {
  static const Search& search = *new Search(api.version / 1000);
  return search;
}

const Search& any_compiler() {
  static const Search& search = *new Search(std::numeric_limits<int>::max());
  return search;
}

std::size_t count_gpus(std::string& why_none) {
  why_none = start_api();
  if (!why_none.empty()) return 0;
  int count = 0;
  if (api.cuDeviceGetCount(&count) != Result::success || count == 0) {
    why_none = "NVIDIA's driver sees no GPU";
    return 0;
  }
  why_none = compiler_for_gpus().why_none;
  return why_none.empty() ? count : 0;
}

// The index of an offline device is its compute capability, or 0 for an H100's.
std::size_t count_offline(std::string& why_none) {
  why_none = any_compiler().why_none;
  return why_none.empty() ? kNewestCapability + 1 : 0;
}

}  // namespace
}  // namespace cuda

const Driver& cuda_driver() {
  static constexpr Driver driver{
      "cuda", cuda::count_gpus, [](std::size_t index, OpenOptions options) {
        if (std::string why; cuda::count_gpus(why) == 0) throw Error(why);
        return cuda::open_gpu(static_cast<int>(index), *cuda::compiler_for_gpus().compiler,
                              options);
      }};
  return driver;
}

const Driver& cuda_offline_driver() {
  static constexpr Driver driver{
      "nvrtc", cuda::count_offline, [](std::size_t index, OpenOptions options) {
        if (std::string why; cuda::count_offline(why) == 0) throw Error(why);
        return cuda::open_offline(index ? static_cast<int>(index) : 90,
                                  *cuda::any_compiler().compiler, options);
      }};
  return driver;
}

}  // namespace metalcore::driver
