// The device, and its memory.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "metal.h"
#include "pose.h"
#include "residency.h"
#include "textures.h"

namespace simulator {
namespace {

constexpr UInteger kStorageMask = 0xf0, kStorageShared = 0, kStoragePrivate = 0x20;
constexpr UInteger kUntracked = 0x100, kTracked = 0x200;
constexpr long kMaxLiveBuffers = 499'000;
constexpr UInteger kPoisonedBytes = 4 << 20;

UInteger max_buffer_length() { return pose().memory / 2; }

bool supports_family(long family) {
  const long apple = pose().apple_family;
  if (family >= 1001 && family <= 1010) return family - 1000 <= apple;
  if (family == 5002) return apple >= 7 && pose().macos >= 26;  // Metal 4
  if (family == 5001 || family == 2002) return apple >= 7;      // Metal 3, Mac 2
  violation("supportsFamily: %ld is not a family that the simulator knows", family);
}

/// Null if the allocation is to fail.
Buffer* new_buffer(UInteger length, UInteger options) {
  const UInteger storage = options & kStorageMask;
  if (length == 0 || length > max_buffer_length()) violation("a buffer of %lu bytes", length);
  if ((storage != kStorageShared && storage != kStoragePrivate) ||
      (options & ~(kStorageMask | kUntracked | kTracked)) ||
      ((options & kUntracked) && (options & kTracked))) {
    violation("a buffer with the options 0x%lx", options);
  }
  if (strikes(Fault::allocation) || class_of<Buffer>().live >= kMaxLiveBuffers) return nullptr;
  Buffer* buffer = make<Buffer>();
  buffer->shared = storage == kStorageShared;
  buffer->tracked = !(options & kUntracked);
  return buffer;
}

Buffer* allocate(UInteger length, UInteger options) {
  Buffer* buffer = new_buffer(length, options);
  if (!buffer) return nullptr;
  buffer->memory = processor().allocate(length, metalcore::Storage::shared);
  if (!buffer->memory) return release(buffer), nullptr;
  if (!buffer->shared) {
    std::memset(buffer->memory->host, 0xa5, std::min(length, kPoisonedBytes));
  } else if (!buffer->memory->zeroed) {
    std::memset(buffer->memory->host, 0, length);
  }
  return buffer;
}

Buffer* adopt(void* data, UInteger length, UInteger options, const BlockLiteral* deallocator) {
  const auto page = static_cast<UInteger>(sysconf(_SC_PAGESIZE));
  if (reinterpret_cast<UInteger>(data) % page || length % page) {
    violation("a no-copy buffer must be whole pages; got %lu bytes at %p", length, data);
  }
  if ((options & kStorageMask) != kStorageShared) violation("a no-copy buffer must be shared");
  if (deallocator) violation("the simulator has no deallocators");
  if (msync(data, length, MS_ASYNC) != 0) return nullptr;  // Not all of it is mapped.
  Buffer* buffer = new_buffer(length, options);
  if (buffer) buffer->memory = processor().wrap(static_cast<std::byte*>(data), length, true);
  return buffer;
}

}  // namespace

driver::Device& processor() {
  static driver::Device& cpu = *driver::cpu_driver().open(0, {.like_apple_gpu = true}).release();
  return cpu;
}

void define_classes() {
  Define<Device> device("MTLDevice");
  device.method("name", [](Device&) { return string(pose().name); })
      .method("registryID", [](Device&) { return kRegistryId; })
      .method("supportsFamily:", [](Device&, long family) { return supports_family(family); })
      .method("hasUnifiedMemory", [](Device&) { return pose().apple_family > 0; })
      .method("maxBufferLength", [](Device&) { return max_buffer_length(); })
      .method(
          "recommendedMaxWorkingSetSize",
          [](Device&) -> UInteger { return pose().virtual_machine ? 0 : pose().memory / 4 * 3; })
      .method("maxThreadsPerThreadgroup", [](Device&) { return Size{1024, 1024, 1024}; })
      .method("maxThreadgroupMemoryLength", [](Device&) { return kMaxThreadgroupMemory; })
      .method("newBufferWithLength:options:",
              [](Device&, UInteger length, UInteger options) { return allocate(length, options); })
      .method(
          "newBufferWithBytesNoCopy:length:options:deallocator:",
          [](Device&, void* data, UInteger length, UInteger options,
             const BlockLiteral* deallocator) { return adopt(data, length, options, deallocator); })
      // metal-cpp asks this before each `supports...` call.
      .method("respondsToSelector:", [](Device&, const char*) { return true; });

  Define<Buffer>("MTLBuffer")
      .method("contents",
              [](Buffer& self) -> void* {
                if (!self.shared) violation("a private buffer has no contents");
                return self.memory->host;
              })
      .method("gpuAddress",
              [](Buffer& self) -> UInteger {
                if (pose().apple_family < 7)
                  violation("gpuAddress needs a GPU of the Metal 3 family");
                return self.memory->address;
              })
      .method("length", [](Buffer& self) -> UInteger { return self.memory->size; })
      .method("setLabel:",
              [](Buffer& self, String* label) { self.label = label ? label->text : ""; });

  define_foundation();
  define_residency(device);
  define_textures(device);
  define_compiler(device);
  define_reflection();
  define_commands(device);
  define_capture();
  define_registry();
}

extern "C" {

// Each pose answers only one of the two calls fully, as headless and virtual Macs may.
Array* MTLCopyAllDevices() {
  Array* devices = make<Array>();
  if (!pose().virtual_machine) devices->items.emplace_back(temporary<Device>());
  return devices;
}

Device* MTLCreateSystemDefaultDevice() { return pose().virtual_machine ? make<Device>() : nullptr; }

}  // extern "C"

}  // namespace simulator
