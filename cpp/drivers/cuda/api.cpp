#include "drivers/cuda/api.h"

#include <unistd.h>

#include "drivers/cuda/shared_library.h"
#include "metalcore/error.h"

namespace metalcore::driver::cuda {
namespace {

constexpr int kOldestVersion = 12010;  // The first with more than 4 KiB of kernel parameters.

Api loaded;

std::string load() {
  SharedLibrary library("libcuda.so.1");
  if (!library.found()) {
    return "NVIDIA's driver (libcuda.so.1) is not installed, or is not on the loader's path";
  }
#define METALCORE_BIND(name, ...) library.bind(loaded.name, #name);
  METALCORE_CUDA_FUNCTIONS(METALCORE_BIND)
#undef METALCORE_BIND
  if (loaded.cuDriverGetVersion) loaded.cuDriverGetVersion(&loaded.version);
  if (loaded.version < kOldestVersion) {
    return "NVIDIA's driver supports CUDA " + std::to_string(loaded.version / 1000) + "." +
           std::to_string(loaded.version % 1000 / 10) + ", and 12.1 or later is needed: update it";
  }
  if (!library.problem().empty()) return "libcuda.so.1 is unusable: " + library.problem();
  library.bind(loaded.cuGraphAddDependencies_v2, "cuGraphAddDependencies_v2");
  const Result result = loaded.cuInit(0);
  if (result == Result::no_device)
    return "NVIDIA's driver sees no GPU (is CUDA_VISIBLE_DEVICES set?)";
  if (result != Result::success) return "NVIDIA's driver did not start: " + describe(result);
  return {};
}

}  // namespace

const Api& api = loaded;

std::string start_api() {
  static const pid_t process = getpid();
  static const std::string problem = load();
  if (problem.empty() && process != getpid()) {
    return "CUDA does not work in a process forked from one that had started it; use the 'spawn' "
           "start method";
  }
  return problem;
}

std::string describe(Result result) {
  const char* name = nullptr;
  const char* text = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &text);
  if (!name || !text) return "CUDA error " + std::to_string(static_cast<int>(result));
  return std::string(text) + " (" + name + ")";
}

bool loses_context(Result result) {
  return result == Result::illegal_address || result == Result::launch_timeout ||
         result == Result::assertion || result == Result::ecc_uncorrectable ||
         (result >= Result::hardware_stack_error && result <= Result::launch_failed);
}

void fail(Result result, std::string_view action) {
  const std::string message = "CUDA could not " + std::string(action);
  if (loses_context(result)) {
    throw KernelError(message + ", because an earlier kernel failed: " + describe(result) + ". " +
                      std::string(kContextLost));
  }
  if (result == Result::out_of_memory) throw OutOfMemoryError(message + ": " + describe(result));
  throw Error(message + ": " + describe(result));
}

}  // namespace metalcore::driver::cuda
