#include "drivers/metal/textures.h"

#include "drivers/handles.h"

namespace metalcore::driver::metal {
namespace {

// By TextureType.
constexpr MTL::TextureType kTextureTypes[] = {MTL::TextureType1D, MTL::TextureType1DArray,
                                              MTL::TextureType2D, MTL::TextureType2DArray,
                                              MTL::TextureType3D};

// Formats of one size are numbered in the order of PixelFormat::Encoding.
MTL::PixelFormat pixel_format_of(const PixelFormat& format) {
  constexpr NS::UInteger kUint[3][3] = {
      {MTL::PixelFormatR8Uint, MTL::PixelFormatRG8Uint, MTL::PixelFormatRGBA8Uint},
      {MTL::PixelFormatR16Uint, MTL::PixelFormatRG16Uint, MTL::PixelFormatRGBA16Uint},
      {MTL::PixelFormatR32Uint, MTL::PixelFormatRG32Uint, MTL::PixelFormatRGBA32Uint}};
  static_assert(MTL::PixelFormatRGBA8Uint - 2 == MTL::PixelFormatRGBA8Unorm_sRGB &&
                MTL::PixelFormatR16Uint - 3 == MTL::PixelFormatR16Unorm &&
                MTL::PixelFormatRG32Uint + 2 == MTL::PixelFormatRG32Float);
  const NS::UInteger first = format.blue_first
                                 ? NS::UInteger{MTL::PixelFormatBGRA8Unorm}
                                 : kUint[format.channel_bytes / 2][format.channels / 2] - 3;
  return static_cast<MTL::PixelFormat>(first + static_cast<NS::UInteger>(format.encoding));
}

MTL::SamplerAddressMode address_mode_of(Sampler::Address mode) {
  constexpr MTL::SamplerAddressMode kModes[] = {
      MTL::SamplerAddressModeClampToEdge,        MTL::SamplerAddressModeClampToZero,
      MTL::SamplerAddressModeClampToBorderColor, MTL::SamplerAddressModeRepeat,
      MTL::SamplerAddressModeMirrorRepeat,       MTL::SamplerAddressModeMirrorClampToEdge};
  return kModes[static_cast<int>(mode)];
}

}  // namespace

Owned<MTL::TextureDescriptor> descriptor_of(const TextureInfo& texture) {
  const bool volume = texture.type == TextureType::d3;
  auto descriptor = create<MTL::TextureDescriptor>();
  descriptor->setTextureType(kTextureTypes[static_cast<int>(texture.type)]);
  descriptor->setPixelFormat(pixel_format_of(texture.format));
  descriptor->setWidth(texture.size.x);
  descriptor->setHeight(texture.size.y);
  descriptor->setDepth(volume ? texture.size.z : 1);
  descriptor->setArrayLength(volume ? 1 : texture.size.z);
  MTL::TextureUsage usage = 0;
  if (texture.access != TextureAccess::write) usage |= MTL::TextureUsageShaderRead;
  if (texture.access >= TextureAccess::write) usage |= MTL::TextureUsageShaderWrite;
  descriptor->setUsage(usage);
  return descriptor;
}

std::optional<TextureType> texture_type_of(MTL::TextureType type) {
  const auto* found = std::ranges::find(kTextureTypes, type);
  if (found == std::end(kTextureTypes)) return std::nullopt;
  return static_cast<TextureType>(found - kTextureTypes);
}

MTL::SamplerState& Samplers::state_of(const Sampler& sampler) {
  const std::lock_guard lock(mutex_);
  Owned<MTL::SamplerState>& state = states_[code_of(sampler)];
  if (state) return *state;
  const auto descriptor = create<MTL::SamplerDescriptor>();
  descriptor->setMagFilter(static_cast<MTL::SamplerMinMagFilter>(sampler.mag_filter));
  descriptor->setMinFilter(static_cast<MTL::SamplerMinMagFilter>(sampler.min_filter));
  descriptor->setSAddressMode(address_mode_of(sampler.address[0]));
  descriptor->setTAddressMode(address_mode_of(sampler.address[1]));
  descriptor->setRAddressMode(address_mode_of(sampler.address[2]));
  descriptor->setBorderColor(static_cast<MTL::SamplerBorderColor>(sampler.border));
  descriptor->setNormalizedCoordinates(sampler.normalized);
  descriptor->setSupportArgumentBuffers(true);
  state = own(gpu_.newSamplerState(descriptor.get()));
  if (!state) throw Error("Metal could not make a sampler");
  return *state;
}

}  // namespace metalcore::driver::metal
