#include "textures.h"

#include <algorithm>
#include <cstring>

#include "drivers/handles.h"
#include "pose.h"

namespace simulator {
namespace {

using metalcore::AddressSpace;
using metalcore::Parameter;
using metalcore::PixelFormat;
using metalcore::TextureAccess;
using metalcore::TextureType;

struct ResourceId {
  UInteger value;
  static constexpr const char* encoding = "{MTLResourceID=Q}";
};

struct TextureDescriptor : Object {
  UInteger type = 2, format = 70, width = 1, height = 1, depth = 1, layers = 1, usage = 1,
           options = 0x10;
};

struct SamplerDescriptor : Object {
  UInteger min = 0, mag = 0, modes[3] = {}, border = 0;
  bool normalized = true, in_argument_buffers = false;
};

constexpr std::pair<UInteger, const char*> kFormats[] = {
    {10, "r8unorm"},      {12, "r8snorm"},     {13, "r8uint"},          {14, "r8sint"},
    {20, "r16unorm"},     {22, "r16snorm"},    {23, "r16uint"},         {24, "r16sint"},
    {25, "r16float"},     {30, "rg8unorm"},    {32, "rg8snorm"},        {33, "rg8uint"},
    {34, "rg8sint"},      {53, "r32uint"},     {54, "r32sint"},         {55, "r32float"},
    {60, "rg16unorm"},    {62, "rg16snorm"},   {63, "rg16uint"},        {64, "rg16sint"},
    {65, "rg16float"},    {70, "rgba8unorm"},  {71, "rgba8unorm_srgb"}, {72, "rgba8snorm"},
    {73, "rgba8uint"},    {74, "rgba8sint"},   {80, "bgra8unorm"},      {81, "bgra8unorm_srgb"},
    {103, "rg32uint"},    {104, "rg32sint"},   {105, "rg32float"},      {110, "rgba16unorm"},
    {112, "rgba16snorm"}, {113, "rgba16uint"}, {114, "rgba16sint"},     {115, "rgba16float"},
    {123, "rgba32uint"},  {124, "rgba32sint"}, {125, "rgba32float"}};

void require_metal3(const char* what) {
  if (pose().apple_family < 7) violation("%s needs a GPU of the Metal 3 family", what);
}

Texture* new_texture(const TextureDescriptor& d) {
  const auto* format =
      std::ranges::find(kFormats, d.format, &std::pair<UInteger, const char*>::first);
  if (format == std::end(kFormats)) violation("the pixel format %lu", d.format);
  const bool volume = d.type == 7, layered = d.type == 1 || d.type == 3;
  if (d.type > 3 && !volume) violation("the texture type %lu", d.type);
  const UInteger side = volume ? 2048 : 16384;
  if (d.width - 1 >= side || d.height - 1 >= (d.type < 2 ? 1 : side) ||
      d.depth - 1 >= (volume ? side : 1) || d.layers - 1 >= (layered ? 2048 : 1)) {
    violation("a texture of type %lu is %lu x %lu x %lu with %lu layers", d.type, d.width, d.height,
              d.depth, d.layers);
  }
  if (d.usage == 0 || d.usage > 3) violation("a texture's usage is %lu", d.usage);
  if ((d.options & 0xf0) != 0x20) violation("the simulator's textures are private");
  const metalcore::TextureInfo info{volume ? TextureType::d3 : static_cast<TextureType>(d.type),
                                    PixelFormat::named(format->second),
                                    {d.width, d.height, d.depth * d.layers},
                                    d.usage == 1   ? TextureAccess::read
                                    : d.usage == 2 ? TextureAccess::write
                                                   : TextureAccess::read_write};
  if (info.format.encoding == PixelFormat::Encoding::srgb && (d.usage & kUsageWrite) &&
      pose().apple_family < 2) {
    violation("this GPU cannot write an sRGB texture");
  }
  auto memory = strikes(Fault::allocation) ? nullptr : processor().allocate_texture(info);
  if (!memory) return nullptr;
  std::memset(reinterpret_cast<void*>(memory->address), 0xa5,
              std::min<UInteger>(info.nbytes(), 4 << 20));
  Texture* texture = make<Texture>();
  texture->memory = std::move(memory);
  texture->tracked = !(d.options & 0x100);
  texture->usage = d.usage;
  return texture;
}

SamplerState* new_sampler(const SamplerDescriptor& d) {
  using Address = metalcore::Sampler::Address;
  constexpr Address kModes[] = {Address::clamp_to_edge, Address::mirror_clamp_to_edge,
                                Address::repeat,        Address::mirrored_repeat,
                                Address::clamp_to_zero, Address::clamp_to_border};
  if (d.min > 1 || d.mag > 1 || d.border > 2) violation("a sampler's filter or border");
  auto* state = make<SamplerState>();
  state->sampler = {.mag_filter = static_cast<metalcore::Sampler::Filter>(d.mag),
                    .min_filter = static_cast<metalcore::Sampler::Filter>(d.min),
                    .border = static_cast<metalcore::Sampler::Border>(d.border),
                    .normalized = d.normalized};
  for (int axis = 0; axis < 3; ++axis) {
    if (d.modes[axis] > 5 || (!d.normalized && (d.min != d.mag || d.modes[axis] - 1 < 3))) {
      violation("a sampler's address mode is %lu", d.modes[axis]);
    }
    state->sampler.address[axis] = kModes[d.modes[axis]];
  }
  state->in_argument_buffers = d.in_argument_buffers;
  return state;
}

/// A buffer is longer than what was put in it, so only its first struct must make sense.
class Resolver {
 public:
  explicit Resolver(std::span<const driver::Binding> declared) : declared_(declared) {}

  void structs(const Parameter& parameter, std::byte* at, UInteger room, bool exact) {
    const UInteger count = parameter.reference ? 1 : room / parameter.size;
    for (UInteger i = 0; i < count; ++i) {
      const bool outer = std::exchange(strict_, strict_ && (exact || i == 0));
      fields(parameter, at + i * parameter.size);
      strict_ = outer;
    }
  }

 private:
  void fields(const Parameter& owner, std::byte* at) {
    for (const Parameter& field : owner.fields) {
      const UInteger count = std::max(field.length, 1u);
      const UInteger stride = field.space <= AddressSpace::constant ? 8 : field.size / count;
      for (UInteger i = 0; i < count; ++i) element(field, at + field.offset + i * stride);
    }
  }

  void element(const Parameter& field, std::byte* at) {
    if (field.space == AddressSpace::value) return fields(field, at);
    UInteger handle;
    std::memcpy(&handle, at, sizeof handle);
    if (field.space == AddressSpace::sampler || !handle) return;
    const bool is_texture = field.space == AddressSpace::texture;
    const auto found = std::ranges::find_if(declared_, [&](const driver::Binding& b) {
      return b.allocation && b.allocation->texture.has_value() == is_texture &&
             handle - b.allocation->address <= (is_texture ? 0 : b.size) &&
             (b.field->writable || !field.writable);
    });
    if (found == declared_.end()) {
      if (strict_)
        violation("field '%s' names a resource with no useResource for it", field.name.c_str());
    } else if (is_texture) {
      if (strict_) check_texture(*found->allocation->texture, field);
      found->allocation->store_handle(at, 0, true);
    } else if (!field.fields.empty()) {
      structs(field, reinterpret_cast<std::byte*>(handle),
              found->allocation->address + found->size - handle, false);
    }
  }

  const std::span<const driver::Binding> declared_;
  bool strict_ = true;
};

}  // namespace

UInteger texture_type(TextureType type) {
  return type == TextureType::d3 ? 7 : static_cast<UInteger>(type);
}

void check_texture(const metalcore::TextureInfo& texture, const Parameter& parameter) {
  const char* name = parameter.name.c_str();
  const metalcore::Scalar scalar = parameter.scalar;
  const auto encoding = texture.format.encoding;
  const bool is_unsigned =
      scalar == metalcore::Scalar::uint16 || scalar == metalcore::Scalar::uint32;
  if (texture.type != parameter.texture_type) violation("'%s' has a texture of another type", name);
  if ((encoding == PixelFormat::Encoding::uint) != is_unsigned ||
      (encoding == PixelFormat::Encoding::sint) !=
          (!is_unsigned && scalar < metalcore::Scalar::float16)) {
    violation("'%s' cannot hold %s", name, texture.format.name().c_str());
  }
  if (texture.access != TextureAccess::read_write &&
      texture.access != std::max(parameter.access, TextureAccess::read)) {
    violation("'%s' has a texture whose usage does not allow its access", name);
  }
}

void resolve_argument_buffers(Pass& pass) {
  driver::CommandList& list = pass.list;
  for (const driver::Command& command : list.commands) {
    for (std::size_t i = 0; command.pipeline && i < command.pipeline->info.parameters.size(); ++i) {
      const Parameter& parameter = command.pipeline->info.parameters[i];
      const driver::Binding& binding = list.bindings_of(command)[i];
      if (parameter.fields.empty()) continue;
      std::byte* start = binding.allocation ? binding.allocation->host : list.bytes.data();
      Resolver(list.resources_of(command))
          .structs(parameter, start + binding.offset, binding.size, !binding.allocation);
    }
  }
}

void define_textures(Define<Device>& device) {
  device
      .method("newTextureWithDescriptor:",
              [](Device&, TextureDescriptor* d) { return new_texture(given(d, "a descriptor")); })
      .method("newSamplerStateWithDescriptor:",
              [](Device&, SamplerDescriptor* d) { return new_sampler(given(d, "a descriptor")); });

  using T = TextureDescriptor;
  Define<T>("MTLTextureDescriptor")
      .allocatable()
      .method("setTextureType:", [](T& self, UInteger value) { self.type = value; })
      .method("setPixelFormat:", [](T& self, UInteger value) { self.format = value; })
      .method("setWidth:", [](T& self, UInteger value) { self.width = value; })
      .method("setHeight:", [](T& self, UInteger value) { self.height = value; })
      .method("setDepth:", [](T& self, UInteger value) { self.depth = value; })
      .method("setArrayLength:", [](T& self, UInteger value) { self.layers = value; })
      .method("setUsage:", [](T& self, UInteger value) { self.usage = value; })
      .method("setResourceOptions:", [](T& self, UInteger value) { self.options = value; });

  using S = SamplerDescriptor;
  Define<S>("MTLSamplerDescriptor")
      .allocatable()
      .method("setMinFilter:", [](S& self, UInteger value) { self.min = value; })
      .method("setMagFilter:", [](S& self, UInteger value) { self.mag = value; })
      .method("setSAddressMode:", [](S& self, UInteger value) { self.modes[0] = value; })
      .method("setTAddressMode:", [](S& self, UInteger value) { self.modes[1] = value; })
      .method("setRAddressMode:", [](S& self, UInteger value) { self.modes[2] = value; })
      .method("setBorderColor:", [](S& self, UInteger value) { self.border = value; })
      .method("setNormalizedCoordinates:", [](S& self, bool value) { self.normalized = value; })
      .method("setSupportArgumentBuffers:",
              [](S& self, bool value) { self.in_argument_buffers = value; });

  Define<Texture>("MTLTexture").method("gpuResourceID", [](Texture& self) {
    require_metal3("gpuResourceID");
    return ResourceId{self.memory->address};
  });
  Define<SamplerState>("MTLSamplerState").method("gpuResourceID", [](SamplerState& self) {
    require_metal3("gpuResourceID");
    if (!self.in_argument_buffers) violation("the sampler does not support argument buffers");
    return ResourceId{driver::code_of(self.sampler)};
  });
}

}  // namespace simulator
