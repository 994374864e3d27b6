#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "drivers/driver.h"
#include "drivers/metal/metal_cpp.h"
#include "drivers/metal/residency.h"

namespace metalcore::driver::metal {

/// Makes a device's buffers and textures. Its methods need an autorelease pool.
class Allocator {
 public:
  /// `tracked`: Metal orders the passes that touch these buffers.
  Allocator(MTL::Device& gpu, Residency& residency, bool tracked);

  std::unique_ptr<driver::Allocation> allocate(std::uint64_t bytes, Storage storage);
  std::unique_ptr<driver::Allocation> wrap(std::byte* data, std::uint64_t bytes);
  std::unique_ptr<driver::Allocation> allocate(const TextureInfo& texture);

 private:
  MTL::Device& gpu_;
  Residency& residency_;
  MTL::ResourceOptions tracking_;
};

class Allocation final : public driver::Allocation {
 public:
  Allocation(Residency& residency, Owned<MTL::Buffer> buffer, std::uint64_t bytes);
  ~Allocation() override;

  void set_label(const std::string& label) override;
  void store_handle(std::byte* to, std::uint64_t offset, bool in_struct) const override;
  MTL::Buffer* buffer() const { return buffer_.get(); }

 private:
  Residency& residency_;
  Owned<MTL::Buffer> buffer_;
  bool resident_;
};

class TextureAllocation final : public driver::Allocation {
 public:
  explicit TextureAllocation(Owned<MTL::Texture> object) : object_(std::move(object)) {}

  void store_handle(std::byte* to, std::uint64_t offset, bool in_struct) const override;
  MTL::Texture* object() const { return object_.get(); }

 private:
  Owned<MTL::Texture> object_;
};

/// Null for no texture.
inline MTL::Texture* texture_of(const Binding& binding) {
  return binding.allocation ? static_cast<const TextureAllocation*>(binding.allocation)->object()
                            : nullptr;
}

inline MTL::Buffer* buffer_of(const Binding& binding) {
  return static_cast<const Allocation*>(binding.allocation)->buffer();
}

}  // namespace metalcore::driver::metal
