#include "core/device.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/graph.h"
#include "core/text.h"
#include "metalcore/device.h"

namespace metalcore {
namespace core {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;
constexpr std::size_t kCachedLibraries = 1024;

Allocator::Settings default_settings(const Limits& limits) {
  return {.limit = std::max(limits.recommended_memory, limits.max_buffer_size),
          .cache_limit = limits.recommended_memory / 4,
          .pending_budget = 256 * kMiB};
}

constexpr Allocator::Settings kStaging{.limit = std::numeric_limits<std::int64_t>::max(),
                                       .cache_limit = 64 * kMiB,
                                       .pending_budget = 16 * kMiB};

}  // namespace

std::shared_ptr<Device> Device::open(std::unique_ptr<driver::Device> driver) {
  return {new Device(std::move(driver)), [](Device* device) {
            if (device->usable()) delete device;
          }};
}

Device::Device(std::unique_ptr<driver::Device> opened)
    : driver(std::move(opened)),
      queue(*driver),
      allocator(*driver, queue, default_settings(driver->info.limits)),
      staging(*driver, queue, kStaging),
      libraries(kCachedLibraries),
      preferred_storage(driver->info.features.contains("unified_memory") ? Storage::shared
                                                                         : Storage::private_) {}

Device::~Device() {
  // The allocators go before the queue, so their blocks must be idle by then.
  while (!queue.wait_for(queue.newest(), std::chrono::seconds(1))) {
  }
}

void Device::refuse() const {
  if (abandoned) fail<Error>(driver->info.name, " was still busy at shutdown, and is closed");
  fail<Error>(
      driver->info.name,
      " was opened before this process was forked, so it and its buffers and kernels belong "
      "to the parent. Ask for the device again here, or start processes with 'spawn'.");
}

void Device::enqueue(const Work& work) {
  if (const auto graph = recorder()) return graph->record(work);
  queue.push(work);
}

std::shared_ptr<Graph> Device::recorder() {
  if (recorder_count.load(std::memory_order_relaxed) == 0) return nullptr;
  const std::lock_guard lock(recorders_mutex);
  const auto found = recorders.find(std::this_thread::get_id());
  return found == recorders.end() ? nullptr : found->second.lock();
}

void Device::zero(Lease& lease) {
  const Blocking blocking(lease.nbytes >= kMiB || !lease.block->allocation->host);
  const std::lock_guard lock(zeroing_);
  if (!lease.needs_zero.load(std::memory_order_relaxed)) return;
  if (std::byte* host = lease.block->allocation->host) {
    std::memset(host, 0, lease.nbytes);
  } else {
    const Operand whole{&lease, 0, lease.nbytes, true};
    queue.push({.command = {.kind = driver::Command::Kind::fill}, .operands = {&whole, 1}});
  }
  lease.needs_zero.store(false, std::memory_order_release);
}

Lease::~Lease() {
  if (device->usable()) allocator.release(block);
}

}  // namespace core

namespace {

core::Device& use(const std::shared_ptr<core::Device>& device) {
  device->require_usable();
  return *device;
}

}  // namespace

const DeviceInfo& Device::info() const { return device_->driver->info; }

Buffer Device::empty(std::uint64_t nbytes, const BufferOptions& options) const {
  core::Device& device = use(device_);
  const Storage storage =
      options.storage == Storage::automatic ? device.preferred_storage : options.storage;
  core::Block* block = device.allocator.acquire(nbytes, storage, options.pooled);
  auto lease = std::make_shared<core::Lease>(device_, device.allocator, block, nbytes);
  if (device.recorder()) lease->blank = true;
  if (!options.label.empty()) block->allocation->set_label(lease->label = options.label);
  return {std::move(lease), 0, nbytes};
}

Buffer Device::buffer(std::uint64_t nbytes, const BufferOptions& options) const {
  Buffer result = empty(nbytes, options);
  core::Lease& lease = result.lease();
  lease.blank.store(false, std::memory_order_relaxed);
  lease.needs_zero.store(nbytes && !lease.block->zeroed, std::memory_order_relaxed);
  return result;
}

Buffer Device::wrap(std::span<std::byte> memory, std::shared_ptr<void> owner, bool writable) const {
  core::Device& device = use(device_);
  if (memory.empty()) return empty(0, {.storage = Storage::shared});
  if (memory.size() > info().limits.max_buffer_size) {
    core::fail<ValueError>("wrap: expected at most ", info().limits.max_buffer_size,
                           " bytes, the largest buffer on ", info().name, ", got ", memory.size());
  }
  core::Block* block = device.allocator.wrap(memory, std::move(owner), writable, Storage::shared);
  return {std::make_shared<core::Lease>(device_, device.allocator, block, memory.size()), 0,
          memory.size()};
}

Buffer Device::adopt(std::uintptr_t address, std::uint64_t nbytes,
                     std::shared_ptr<void> owner) const {
  core::Device& device = use(device_);
  if (!info().dlpack_type) {
    core::fail<ValueError>("adopt: expected a device that has addresses, got ", info().name);
  }
  if (nbytes == 0) return empty(0);
  core::Block* block = device.allocator.wrap({reinterpret_cast<std::byte*>(address), nbytes},
                                             std::move(owner), true, Storage::private_);
  return {std::make_shared<core::Lease>(device_, device.allocator, block, nbytes), 0, nbytes};
}

Buffer Device::borrow(std::uintptr_t address, std::uint64_t nbytes, std::shared_ptr<void> owner,
                      bool writable) const {
  core::Device& device = use(device_);
  if (!info().dlpack_type && !info().host_addresses) {
    core::fail<ValueError>("borrow: expected a device that has addresses, got ", info().name);
  }
  if (nbytes == 0) return empty(0);
  core::Block* block = device.allocator.borrow({reinterpret_cast<std::byte*>(address), nbytes},
                                               std::move(owner), writable);
  return {std::make_shared<core::Lease>(device_, device.allocator, block, nbytes), 0, nbytes};
}

void Device::follow(std::uintptr_t stream) const { use(device_).driver->order(stream, false); }

void Device::lead(std::uintptr_t stream) const {
  use(device_).queue.flush_quickly();
  device_->driver->order(stream, true);
}

void Device::flush() const { use(device_).queue.flush(); }

void Device::synchronize() const {
  core::Device& device = use(device_);
  device.queue.wait(device.queue.newest());
  device.allocator.collect();
  device.queue.report();
}

bool Device::wait_quietly() const {
  core::Queue& queue = use(device_).queue;
  queue.wait(queue.newest());
  return !queue.faults.any();
}

MemoryStats Device::memory() const { return use(device_).allocator.stats(); }

void Device::trim() const {
  use(device_).allocator.trim();
  device_->staging.trim();
}

void Device::set_memory_limit(std::uint64_t bytes) const {
  use(device_).allocator.set_limit(bytes);
}

void Device::set_cache_limit(std::uint64_t bytes) const {
  use(device_).allocator.set_cache_limit(bytes);
}

Counters Device::counters() const {
  const auto [commands, barriers, batches] = use(device_).queue.counts();
  return {device_->libraries_compiled, device_->pipelines_compiled, commands, barriers, batches};
}

Telemetry Device::telemetry() const {
  core::Device& device = use(device_);
  const core::Blocking blocking;
  return device.driver->telemetry();
}

void Device::begin_capture(const std::filesystem::path& path) const {
  if (!has("capture")) {
    core::fail<Error>(
        "capture: expected a device with the 'capture' feature, as Metal's have, got ", info().name,
        ". A profile works on every device.");
  }
  synchronize();
  device_->driver->begin_capture(path);
}

void Device::end_capture() const {
  core::Device& device = use(device_);
  device.queue.wait(device.queue.newest());
  device.driver->end_capture();
  device.queue.report();
}

Graph Device::record() const {
  device_->require_usable();
  return Graph(core::Graph::begin(device_));
}

bool Device::recording() const { return use(device_).recorder() != nullptr; }

}  // namespace metalcore
