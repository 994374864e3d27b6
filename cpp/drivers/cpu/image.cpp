#include "drivers/cpu/image.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

#include "drivers/cpu/process.h"
#include "metalcore/error.h"

namespace metalcore::driver::cpu {
namespace {

constexpr int kMode = RTLD_NOW | RTLD_LOCAL;

/// The loader takes a path that it has seen for the library that it has, so no path may repeat.
std::atomic<std::uint64_t> serial{1};

/// Needs no folder that is both writable and executable. Null on failure.
void* load_from_memory([[maybe_unused]] std::string_view library) {
#ifdef __linux__
  const int file = memfd_create("metalcore-kernel", MFD_CLOEXEC);
  if (file < 0) return nullptr;
  // Descriptors do repeat, so the path spells the serial in steps that lead nowhere. It names the
  // process, since to a debugger `self` is the debugger.
  char process[32] = {};
  const bool named = readlink("/proc/self", process, sizeof(process) - 1) > 0;
  std::string path = std::string("/proc/") + process + "/fd/";
  for (std::uint64_t bits = serial++; bits; bits /= 2) path += bits % 2 ? "./" : "/";
  path += std::to_string(file);
  const bool written =
      write(file, library.data(), library.size()) == static_cast<ssize_t>(library.size());
  void* const handle = named && written ? dlopen(path.c_str(), kMode) : nullptr;
  close(file);
  return handle;
#else
  return nullptr;
#endif
}

}  // namespace

Image::Image(const std::string& kernel, std::string_view library, const std::string& undefined)
    : handle_(load_from_memory(library)) {
  if (!handle_) {
    const ScratchFolder scratch;
    const std::string name = std::to_string(serial++) + ".so";
    handle_ = dlopen(scratch.write(name.c_str(), library).c_str(), kMode);
    if (!handle_) {
      const std::string reason = dlerror();
      if (!undefined.empty() && reason.find("undefined symbol") != reason.npos) {
        throw CompileError(undefined + "\nwhile compiling kernel '" + kernel + "'");
      }
      throw CompileError("kernel '" + kernel + "' cannot be loaded: " + reason);
    }
  }
  const auto entry = reinterpret_cast<mc_abi::Program* (*)()>(dlsym(handle_, "mc_program"));
  if (!entry) {
    dlclose(handle_);
    throw CompileError("kernel '" + kernel + "' was compiled without its entry point");
  }
  program_ = entry();
  if (Dl_info info; dladdr(program_, &info))
    base_ = reinterpret_cast<std::uint64_t>(info.dli_fbase);
}

Image::~Image() { dlclose(handle_); }

}  // namespace metalcore::driver::cpu
