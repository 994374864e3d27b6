// Between Metal's textures and samplers and ours.
#pragma once

#include <map>
#include <mutex>

#include "drivers/metal/metal_cpp.h"
#include "metalcore/texture.h"

namespace metalcore::driver::metal {

/// Needs an autorelease pool.
Owned<MTL::TextureDescriptor> descriptor_of(const TextureInfo& texture);

/// Nothing for a type that we do not bind.
std::optional<TextureType> texture_type_of(MTL::TextureType type);

/// A device's sampler states. Metal allows only so many, and there are few kinds, so each is kept.
class Samplers {
 public:
  explicit Samplers(MTL::Device& gpu) : gpu_(gpu) {}

  /// Needs an autorelease pool. Throws Error.
  MTL::SamplerState& state_of(const Sampler& sampler);

 private:
  MTL::Device& gpu_;
  std::mutex mutex_;
  std::map<std::uint64_t, Owned<MTL::SamplerState>> states_;
};

}  // namespace metalcore::driver::metal
