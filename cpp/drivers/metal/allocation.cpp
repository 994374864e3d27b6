#include "drivers/metal/allocation.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "drivers/metal/textures.h"

namespace metalcore::driver::metal {
namespace {

// Metal's validation wants a whole element behind every binding, however short the user's data.
constexpr std::uint64_t kLengthGranule = 256;

std::uint64_t round_up(std::uint64_t bytes, std::uint64_t granule) {
  return (bytes + granule - 1) / granule * granule;
}

}  // namespace

Allocator::Allocator(MTL::Device& gpu, Residency& residency, bool tracked)
    : gpu_(gpu),
      residency_(residency),
      tracking_(tracked ? MTL::ResourceHazardTrackingModeTracked
                        : MTL::ResourceHazardTrackingModeUntracked) {}

std::unique_ptr<driver::Allocation> Allocator::allocate(std::uint64_t bytes, Storage storage) {
  const bool shared = storage == Storage::shared;
  const MTL::ResourceOptions mode =
      shared ? MTL::ResourceStorageModeShared : MTL::ResourceStorageModePrivate;
  const std::uint64_t length =
      std::min<std::uint64_t>(round_up(bytes, kLengthGranule), gpu_.maxBufferLength());
  Owned<MTL::Buffer> buffer = own(gpu_.newBuffer(length, mode | tracking_));
  if (!buffer) return nullptr;
  void* contents = shared ? buffer->contents() : nullptr;
  if (shared && !contents) return nullptr;

  auto allocation = std::make_unique<Allocation>(residency_, std::move(buffer), bytes);
  allocation->host = static_cast<std::byte*>(contents);
  allocation->zeroed = shared;
  return allocation;
}

std::unique_ptr<driver::Allocation> Allocator::wrap(std::byte* data, std::uint64_t bytes) {
  // Metal adopts whole pages. Those at the two ends are mapped, since the range touches them.
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  const std::uint64_t lead = reinterpret_cast<std::uintptr_t>(data) % page;
  const std::uint64_t length = round_up(lead + std::max<std::uint64_t>(bytes, 1), page);
  if (length > gpu_.maxBufferLength()) {
    throw ValueError("wrap: expected at most " + std::to_string(gpu_.maxBufferLength()) +
                     " bytes in whole pages, got " + std::to_string(length) +
                     ". Wrap it in pieces.");
  }
  Owned<MTL::Buffer> buffer =
      own(gpu_.newBuffer(data - lead, length, MTL::ResourceStorageModeShared | tracking_, nullptr));
  if (!buffer) {
    throw ValueError("wrap: Metal would not adopt these " + std::to_string(bytes) +
                     " bytes; it takes memory within one mapping, such as an mmap. Copy them into "
                     "a buffer instead.");
  }
  auto allocation = std::make_unique<Allocation>(residency_, std::move(buffer), length);
  allocation->host = data - lead;
  return allocation;
}

std::unique_ptr<driver::Allocation> Allocator::allocate(const TextureInfo& texture) {
  const auto descriptor = descriptor_of(texture);
  descriptor->setResourceOptions(MTL::ResourceStorageModePrivate | tracking_);
  Owned<MTL::Texture> object = own(gpu_.newTexture(descriptor.get()));
  if (!object) return nullptr;
  auto allocation = std::make_unique<TextureAllocation>(std::move(object));
  allocation->size = texture.nbytes();
  allocation->texture = texture;
  return allocation;
}

void TextureAllocation::store_handle(std::byte* to, std::uint64_t, bool in_struct) const {
  if (!in_struct) return;
  const AutoreleasePool pool;
  const MTL::ResourceID id = object_->gpuResourceID();
  std::memcpy(to, &id, sizeof id);
}

void Allocation::store_handle(std::byte* to, std::uint64_t offset, bool) const {
  const AutoreleasePool pool;
  const std::uint64_t pointer = buffer_->gpuAddress() + offset;
  std::memcpy(to, &pointer, sizeof pointer);
}

Allocation::Allocation(Residency& residency, Owned<MTL::Buffer> buffer, std::uint64_t bytes)
    : residency_(residency), buffer_(std::move(buffer)), resident_(residency.add(*buffer_, bytes)) {
  size = bytes;
}

Allocation::~Allocation() {
  if (!resident_) return;
  const AutoreleasePool pool;
  residency_.remove(*buffer_, size);
}

void Allocation::set_label(const std::string& label) {
  const AutoreleasePool pool;
  buffer_->setLabel(ns_string(label));
}

}  // namespace metalcore::driver::metal
