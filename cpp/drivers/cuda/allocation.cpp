#include "drivers/cuda/allocation.h"

#include <list>

namespace metalcore::driver::cuda {
namespace {

class OwnedMemory final : public Allocation {
 public:
  explicit OwnedMemory(Context& context) : context_(context) {}

  ~OwnedMemory() override {
    Context::Scope scope(context_);
    if (host) {
      api.cuMemFreeHost(host);
    } else if (address) {
      api.cuMemFree_v2(address);
    }
  }

 private:
  Context& context_;
};

// CUDA pins a byte once, for all devices, so wrappers of the same memory share one pin.
class Pins {
 public:
  struct Pin {
    std::byte* begin;
    std::byte* end;
    bool writable;
    std::size_t users;
  };

  static Pins& all() {
    static Pins& pins = *new Pins;  // Wrappers may outlive static destructors.
    return pins;
  }

  /// Null if the memory was pinned by its owner.
  Pin* acquire(std::byte* begin, std::byte* end, bool writable) {
    std::lock_guard lock(mutex_);
    for (Pin& pin : pins_) {
      if (end <= pin.begin || pin.end <= begin) continue;
      if (begin < pin.begin || pin.end < end || (writable && !pin.writable)) {
        throw ValueError(
            "wrap: this memory overlaps some that is already wrapped, and CUDA pins a byte only "
            "once. Wrap the whole array first, or slice the buffer");
      }
      ++pin.users;
      return &pin;
    }
    const unsigned flags = kHostPortableAndMapped | (writable ? 0 : kHostRegisterReadOnly);
    const Result result = api.cuMemHostRegister_v2(begin, end - begin, flags);
    if (result == Result::success) return &pins_.emplace_back(Pin{begin, end, writable, 1});
    if (loses_context(result)) fail(result, "pin host memory");
    if (is_mapped(begin) && is_mapped(end - 1)) return nullptr;
    throw ValueError("wrap: CUDA could not pin this memory: " + describe(result) +
                     ". Copy it into a buffer instead");
  }

  void release(Pin* pin) {
    std::lock_guard lock(mutex_);
    if (--pin->users > 0) return;
    api.cuMemHostUnregister(pin->begin);
    pins_.remove_if([pin](const Pin& other) { return &other == pin; });
  }

 private:
  static bool is_mapped(std::byte* byte) {
    Address address;
    return api.cuMemHostGetDevicePointer_v2(&address, byte, 0) == Result::success;
  }

  std::mutex mutex_;
  std::list<Pin> pins_;
};

class WrappedMemory final : public Allocation {
 public:
  WrappedMemory(Context& context, Pins::Pin* pin) : context_(context), pin_(pin) {}

  ~WrappedMemory() override {
    Context::Scope scope(context_);
    if (pin_) Pins::all().release(pin_);
  }

 private:
  Context& context_;
  Pins::Pin* pin_;
};

Address mapped_address(void* host) {
  Address address = 0;
  check(api.cuMemHostGetDevicePointer_v2(&address, host, 0), "map host memory");
  return address;
}

}  // namespace

std::unique_ptr<Allocation> allocate(Context& context, std::uint64_t bytes, Storage storage) {
  Context::Scope scope(context);
  auto memory = std::make_unique<OwnedMemory>(context);
  void* host = nullptr;
  Address address = 0;
  const Result result = storage == Storage::shared
                            ? api.cuMemHostAlloc(&host, bytes, kHostPortableAndMapped)
                            : api.cuMemAlloc_v2(&address, bytes);
  if (result == Result::out_of_memory) return nullptr;
  check(result, "allocate memory");
  memory->host = static_cast<std::byte*>(host);
  memory->address = host ? mapped_address(host) : address;
  memory->size = bytes;
  return memory;
}

std::unique_ptr<Allocation> allocate_or_throw(Context& context, std::uint64_t bytes,
                                              Storage storage) {
  auto memory = allocate(context, bytes, storage);
  if (!memory) fail(Result::out_of_memory, "allocate " + std::to_string(bytes) + " bytes");
  return memory;
}

std::unique_ptr<Allocation> wrap(Context& context, std::byte* data, std::uint64_t bytes,
                                 bool writable) {
  if (!context.attribute(DeviceAttribute::host_register)) {
    throw ValueError(
        "wrap: this GPU cannot use host memory in place. Copy it into a buffer instead");
  }
  Context::Scope scope(context);
  const bool pin_writable =
      writable || !context.attribute(DeviceAttribute::read_only_host_register);
  // Only the given bytes are pinned: CUDA refuses copies from a neighbour that is pinned in part.
  auto memory = std::make_unique<WrappedMemory>(
      context, Pins::all().acquire(data, data + bytes, pin_writable));
  memory->host = data;
  memory->address = mapped_address(data);
  memory->size = bytes;
  return memory;
}

}  // namespace metalcore::driver::cuda
