#include "metalcore/buffer.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "core/arguments.h"
#include "core/device.h"
#include "core/graph.h"
#include "core/text.h"
#include "metalcore/device.h"

namespace metalcore {
namespace {

using core::fail;
using Kind = driver::Command::Kind;

constexpr std::uint64_t kStagingChunk = 4 << 20;
constexpr std::size_t kSlowCopy = 256 << 10;

core::Device& use(const Buffer& buffer) {
  core::Device& device = *buffer.lease().device;
  device.require_usable();
  device.initialise(buffer.lease());
  return device;
}

void require_range(const char* operation, const Buffer& buffer, std::uint64_t offset,
                   std::uint64_t size) {
  if (offset > buffer.nbytes() || size > buffer.nbytes() - offset) {
    fail<ValueError>(operation, ": expected a range within the buffer's ", buffer.nbytes(),
                     " bytes, got ", size, " bytes at offset ", offset);
  }
}

void require_writable(const char* operation, const Buffer& buffer) {
  if (!buffer.writable()) {
    fail<ValueError>(operation, ": expected a writable buffer, got wrapped read-only memory");
  }
}

/// Recorded commands have not run, so the host would see, or leave, the wrong bytes.
void require_unrecorded(core::Device& device, const Buffer& buffer, bool host_writes) {
  const auto graph = device.recorder();
  if (graph && graph->conflicts(core::operand_of(buffer, host_writes))) {
    throw Error(
        "record: the host cannot use a buffer that the graph being recorded writes, or write one "
        "that it reads, because recorded commands have not run. Do it after the recording.");
  }
}

void copy_on_host(void* destination, const void* source, std::size_t size) {
  const core::Blocking blocking(size >= kSlowCopy);
  std::memmove(destination, source, size);
}

/// A texture is copied whole.
std::uint64_t staging_step(const Buffer& buffer) {
  return buffer.lease().block->allocation->texture ? buffer.nbytes() : kStagingChunk;
}

Buffer staging_buffer(const Buffer& peer, std::uint64_t size) {
  const auto& device = peer.lease().device;
  core::Block* block = device->staging.acquire(size, Storage::shared, true);
  return {std::make_shared<core::Lease>(device, device->staging, block, size), 0, size};
}

/// Runs now, even while a graph records.
void queue_transfer(core::Device& device, const Buffer& source, const Buffer& destination) {
  const core::Operand operands[] = {core::operand_of(source, false),
                                    core::operand_of(destination, true)};
  device.queue.push({.command = {.kind = Kind::copy}, .operands = operands});
}

}  // namespace

Storage Buffer::storage() const { return lease_->block->storage; }
bool Buffer::writable() const { return lease_->block->writable; }
const std::string& Buffer::label() const { return lease_->label; }

Buffer Buffer::slice(std::uint64_t offset, std::uint64_t nbytes) const {
  require_range("slice", *this, offset, nbytes);
  Buffer result(lease_, offset_ + offset, nbytes);
  const std::size_t width = std::max<std::size_t>(size_of(element_), 1);
  if (offset % width == 0 && nbytes % width == 0) result.set_element(element_, triples_);
  return result;
}

void Buffer::wait(bool host_writes) const {
  core::Device& device = use(*this);
  require_unrecorded(device, *this, host_writes);
  const core::Usage& usage = *lease_->block->usage;
  device.queue.wait((host_writes ? usage.last_use : usage.last_write).load());
  device.queue.report(core::operand_of(*this, false));
}

void Buffer::forgive() const {
  core::Device& device = use(*this);
  core::Usage& usage = *lease_->block->usage;
  device.queue.wait(usage.last_use.load());
  const std::uint64_t at = lease_->block->origin + offset_;
  device.queue.faults.clear(usage, at, at + nbytes_);
}

std::shared_ptr<void> Buffer::lend() const {
  ++lease_->loans;
  lease_->blank = false;
  return {nullptr, [lent = std::weak_ptr(lease_)](void*) {
            if (const auto lease = lent.lock()) --lease->loans;
          }};
}

std::span<std::byte> Buffer::contents(bool host_writes) const {
  if (storage() != Storage::shared) {
    throw ValueError("view: expected a buffer with shared storage, got private storage");
  }
  wait(host_writes);
  return {lease_->block->allocation->host + lease_->block->origin + offset_, nbytes_};
}

std::uint64_t Buffer::address() const {
  use(*this);
  const std::uint64_t base = lease_->block->allocation->address;
  return base ? base + lease_->block->origin + offset_ : 0;
}

void Buffer::read(std::span<std::byte> destination, std::uint64_t offset) const {
  require_range("read", *this, offset, destination.size());
  core::Device& device = use(*this);
  if (destination.empty()) return;
  const Buffer source = slice(offset, destination.size());
  if (storage() == Storage::shared) {
    return copy_on_host(destination.data(), source.contents(false).data(), destination.size());
  }

  require_unrecorded(device, source, false);
  const std::uint64_t step = staging_step(*this);
  const auto fetch = [&](std::uint64_t at) -> std::optional<Buffer> {
    if (at >= destination.size()) return {};
    Buffer chunk = staging_buffer(*this, std::min(step, destination.size() - at));
    queue_transfer(device, source.slice(at, chunk.nbytes()), chunk);
    return chunk;
  };
  // The device fills the next chunk while the host empties this one.
  std::uint64_t at = 0;
  for (auto chunk = fetch(0); chunk; at += step) {
    const std::byte* ready = chunk->contents(false).data();
    auto next = fetch(at + step);
    copy_on_host(destination.data() + at, ready, chunk->nbytes());
    chunk = std::move(next);
  }
}

void Buffer::write(std::span<const std::byte> source, std::uint64_t offset) const {
  require_range("write", *this, offset, source.size());
  require_writable("write", *this);
  core::Device& device = use(*this);
  if (source.empty()) return;
  const Buffer destination = slice(offset, source.size());
  require_unrecorded(device, destination, true);
  lease_->blank = false;
  if (storage() == Storage::shared) {
    device.queue.wait(lease_->block->usage->last_use);
    const std::uint64_t at = lease_->block->origin + destination.offset_;
    device.queue.faults.clear(*lease_->block->usage, at, at + source.size());
    return copy_on_host(lease_->block->allocation->host + at, source.data(), source.size());
  }

  const std::uint64_t step = staging_step(*this);
  for (std::uint64_t at = 0; at < source.size(); at += step) {
    const Buffer chunk = staging_buffer(*this, std::min(step, source.size() - at));
    copy_on_host(chunk.lease_->block->allocation->host, source.data() + at, chunk.nbytes());
    queue_transfer(device, chunk, destination.slice(at, chunk.nbytes()));
  }
}

void Buffer::fill(std::uint8_t byte) const {
  require_writable("fill", *this);
  core::Device& device = use(*this);
  if (nbytes_ == 0) return;
  const core::Operand whole = core::operand_of(*this, true);
  device.enqueue({.command = {.kind = Kind::fill, .fill_byte = byte}, .operands = {&whole, 1}});
}

void Buffer::copy_to(const Buffer& destination) const {
  if (destination.lease_->device != lease_->device) {
    fail<ValueError>("copy_to: expected a buffer of ", lease_->device->driver->info.name,
                     ", got one of ", destination.lease_->device->driver->info.name,
                     ". Copy through the host.");
  }
  require_range("copy_to", destination, 0, nbytes_);
  require_writable("copy_to", destination);
  core::Device& device = use(*this);
  use(destination);
  if (nbytes_ == 0) return;

  const core::Operand operands[] = {core::operand_of(*this, false),
                                    core::operand_of(destination.slice(0, nbytes_), true)};
  if (core::overlap(operands[0], operands[1])) {
    const Buffer between = Device(lease_->device).empty(nbytes_);
    copy_to(between);
    return between.copy_to(destination);
  }
  device.enqueue({.command = {.kind = Kind::copy}, .operands = operands});
}

}  // namespace metalcore
