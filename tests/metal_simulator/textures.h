// Textures and samplers, and the argument buffers that name them.
#pragma once

#include "commands.h"

namespace simulator {

/// Its memory is as the CPU driver lays a texture out, and knows the type, format and size.
struct Texture : Buffer {
  const metalcore::TextureInfo& info() const { return *memory->texture; }

  UInteger usage = 0;
};

struct SamplerState : Object {
  metalcore::Sampler sampler;
  bool in_argument_buffers = false;
};

constexpr UInteger kUsageRead = 1, kUsageWrite = 2;

/// The `MTLTextureType`.
UInteger texture_type(metalcore::TextureType type);

/// Aborts unless the texture may be given to the parameter or field.
void check_texture(const metalcore::TextureInfo& texture, const metalcore::Parameter& parameter);

/// Checks that what a pass's argument buffers name was declared to it, and turns the IDs of
/// textures into the CPU driver's handles, which start with them.
void resolve_argument_buffers(Pass& pass);

void define_textures(Define<Device>& device);

}  // namespace simulator
