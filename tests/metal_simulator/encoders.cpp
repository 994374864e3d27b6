// Compute and blit encoders, with the checks of Metal's validation layer.
#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "commands.h"
#include "drivers/handles.h"
#include "pose.h"
#include "textures.h"

namespace simulator {
namespace {

using driver::Command;
using metalcore::AddressSpace;
using metalcore::Parameter;

constexpr UInteger kMaxInlineBytes = 4096;

struct Encoder : Object {
  ~Encoder() override {
    if (!ended) violation("an encoder was released without endEncoding");
  }

  Pass& pass() {
    if (ended) violation("an encoder was used after endEncoding");
    return buffer->passes.back();
  }

  /// Starts a command, whose bindings come next.
  Command& record(Command::Kind kind, bool ordered, std::size_t bindings) {
    if (!pass().updates.empty()) violation("a command follows its pass's update of a fence");
    driver::CommandList& list = pass().list;
    return list.commands.emplace_back(
        Command{.kind = kind,
                .barrier = ordered,
                .first_binding = static_cast<std::uint32_t>(list.bindings.size()),
                .binding_count = static_cast<std::uint32_t>(bindings)});
  }

  void bind(Buffer& bound, UInteger offset, UInteger size, bool writes) {
    pass().list.bindings.push_back({bound.memory.get(), offset, size});
    pass().accesses.push_back({&bound, writes});
  }

  Ref<CommandBuffer> buffer;
  bool ended = false;
};

struct ComputeEncoder : Encoder {
  struct Slot {
    Ref<Buffer> buffer;
    UInteger offset = 0;
    std::vector<std::byte> bytes;
    bool nil = false;  ///< By the driver's choice.
  };

  Slot& slot(UInteger index) {
    pass();
    if (index >= kSlots) violation("buffer index %lu is above 30", index);
    return slots[index];
  }

  Origin origin{};  ///< Of the stage-in region.
  bool concurrent = false;
  bool barrier = false;
  bool textures_unordered = false;  ///< Some were used, and no barrier since has covered them.
  std::map<UInteger, Ref<Texture>> textures;
  std::map<UInteger, Ref<SamplerState>> samplers;
  std::vector<driver::Binding> declared;  ///< By useResource.
  Ref<PipelineState> pipeline;
  std::array<Slot, kSlots> slots;
  std::array<UInteger, kSlots> threadgroup_lengths{};
};

struct BlitEncoder : Encoder {};

template <class T>
T* begin(CommandBuffer& buffer) {
  if (buffer.status != CommandBuffer::not_enqueued) violation("an encoder after commit");
  if (std::exchange(buffer.encoding, true)) violation("two encoders are open on a command buffer");
  buffer.passes.emplace_back();
  T* encoder = temporary<T>();
  encoder->buffer = &buffer;
  return encoder;
}

template <class T>
Define<T> define_encoder(const char* name) {
  return Define<T>(name)
      .method("endEncoding",
              [](T& self) {
                self.pass();
                self.ended = true;
                self.buffer->encoding = false;
              })
      .method("waitForFence:",
              [](T& self, Fence* fence) {
                if (!given(fence, "a fence").updated) violation("waited for a fence never updated");
                if (!self.pass().updates.empty() || !self.pass().list.commands.empty()) {
                  violation("a pass must wait for its fences first");
                }
                self.pass().waits.emplace_back(fence);
              })
      .method("updateFence:", [](T& self, Fence* fence) {
        given(fence, "a fence").updated = true;
        self.pass().updates.emplace_back(fence);
      });
}

/// Adds the textures to `resources`.
void bind_handles(ComputeEncoder& encoder, const Parameter& parameter, bool used,
                  std::vector<driver::Binding>& resources) {
  driver::CommandList& list = encoder.pass().list;
  const UInteger offset = list.bytes.size(), count = std::max(parameter.length, 1u);
  list.bytes.resize(offset + (parameter.size + 15) / 16 * 16);
  list.bindings.push_back({nullptr, offset, parameter.size});
  for (UInteger i = 0; used && i < count; ++i) {
    std::byte* const handle = &list.bytes[offset + i * parameter.size / count];
    const UInteger index = parameter.index + i;
    const bool is_texture = parameter.space == AddressSpace::texture;
    if (!(is_texture ? encoder.textures.contains(index) : encoder.samplers.contains(index))) {
      violation("'%s' at index %lu is not bound", parameter.name.c_str(), index);
    }
    if (!is_texture) {
      const std::uint64_t code = driver::code_of(encoder.samplers[index]->sampler);
      std::memcpy(handle, &code, sizeof code);
      continue;
    }
    Texture* texture = encoder.textures[index];
    resources.push_back({texture ? texture->memory.get() : nullptr, 0, 0, &parameter});
    if (!texture) continue;
    check_texture(texture->info(), parameter);
    texture->memory->store_handle(handle, 0, false);
    encoder.pass().accesses.push_back({texture, parameter.writable});
  }
}

void use_resource(ComputeEncoder& encoder, Object* object, UInteger usage) {
  static const Parameter kUses[2][2] = {
      {{}, {.writable = true}},
      {{.space = AddressSpace::texture}, {.space = AddressSpace::texture, .writable = true}}};
  auto* resource = dynamic_cast<Buffer*>(object);
  if (!resource || usage == 0 || usage > 3)
    violation("useResource of %p for %lu", static_cast<void*>(object), usage);
  const driver::Allocation& memory = *resource->memory;
  const bool writes = usage & kUsageWrite;
  encoder.declared.push_back({&memory, 0, memory.size, &kUses[memory.texture.has_value()][writes]});
  encoder.pass().accesses.push_back({resource, writes});
}

void bind_argument(ComputeEncoder& encoder, const Parameter& parameter, bool used) {
  driver::CommandList& list = encoder.pass().list;
  const char* name = parameter.name.c_str();
  if (parameter.space == AddressSpace::threadgroup) {
    const UInteger length = encoder.threadgroup_lengths[parameter.index];
    if (used && length < parameter.size) violation("'%s' has too little threadgroup memory", name);
    return list.bindings.push_back({nullptr, 0, length});
  }

  ComputeEncoder::Slot& slot = encoder.slots[parameter.index];
  if (slot.nil && !parameter.reference) return list.bindings.push_back({});
  const UInteger room = slot.buffer ? slot.buffer->memory->size - slot.offset : slot.bytes.size();
  if (used && room < parameter.size) {
    violation("'%s' at index %u has %lu bytes bound, but needs %lu", name, parameter.index, room,
              parameter.size);
  }
  if (used && slot.buffer) {
    const UInteger constant_alignment = pose().apple_family ? 4 : 32;
    if (slot.offset % std::min(parameter.alignment, 16u) ||
        (parameter.space == AddressSpace::constant && slot.offset % constant_alignment)) {
      violation("'%s' is bound at the misaligned offset %lu", name, slot.offset);
    }
    return encoder.bind(*slot.buffer, slot.offset, room, parameter.writable);
  }
  if (used && parameter.writable) violation("'%s' is writable, and was given inline bytes", name);
  const UInteger size = std::max<UInteger>(slot.bytes.size(), parameter.size);
  const UInteger offset = list.bytes.size();
  list.bytes.resize(offset + (size + 15) / 16 * 16);
  std::copy(slot.bytes.begin(), slot.bytes.end(), list.bytes.begin() + static_cast<long>(offset));
  list.bindings.push_back({nullptr, offset, size});
}

void dispatch(ComputeEncoder& encoder, Size grid, Size group, Buffer* groups = nullptr,
              UInteger groups_offset = 0) {
  PipelineState& pipeline = given<PipelineState>(encoder.pipeline, "a dispatch's pipeline");
  const metalcore::KernelInfo& info = pipeline.kernel->info;
  const UInteger threads = group.width * group.height * group.depth;
  if (threads == 0 || threads > pipeline.max_threads) {
    violation("'%s' allows %lu threads a group, and got %lu", info.name.c_str(),
              pipeline.max_threads, threads);
  }
  for (const UInteger extent : {grid.width, grid.height, grid.depth}) {
    if (extent == 0 || extent >> 32) violation("a grid's extent is %lu", extent);
  }
  UInteger memory = info.static_threadgroup_memory;
  for (const UInteger length : encoder.threadgroup_lengths) memory += length;
  if (memory > kMaxThreadgroupMemory) violation("%lu bytes of threadgroup memory", memory);

  const bool ordered = std::exchange(encoder.barrier, false) || !encoder.concurrent;
  Command& command = encoder.record(Command::Kind::dispatch, ordered, info.parameters.size());
  command.pipeline = pipeline.kernel.get();
  command.grid = {grid.width, grid.height, grid.depth};
  command.threadgroup = {group.width, group.height, group.depth};
  const auto [x, y, z] = encoder.origin;
  std::ranges::copy(std::array{x, y, z}, command.origin);
  std::vector<driver::Binding> resources;
  if (std::ranges::any_of(info.parameters, [](auto& p) { return !p.fields.empty(); }))
    resources = encoder.declared;
  for (std::size_t i = 0; i < info.parameters.size(); ++i) {
    if (info.parameters[i].is_handle()) {
      bind_handles(encoder, info.parameters[i], pipeline.used[i], resources);
    } else {
      bind_argument(encoder, info.parameters[i], pipeline.used[i]);
    }
  }
  for (const driver::Binding& resource : resources) {
    encoder.textures_unordered |= resource.field->space == AddressSpace::texture;
    encoder.pass().list.bindings.push_back(resource);
  }
  command.resource_count = static_cast<std::uint32_t>(resources.size());
  if ((command.indirect = groups)) encoder.bind(*groups, groups_offset, 12, false);
  command.binding_count += command.resource_count + command.indirect;
  if (capturing()) capture("dispatch " + pipeline.label);
}

Buffer& blit_range(Buffer* buffer, UInteger offset, UInteger size) {
  const UInteger length = given(buffer, "a blit's buffer").memory->size;
  if (size == 0 || offset > length || size > length - offset || (offset | size) % 4 || size >> 31) {
    violation(
        "a blit of %lu bytes at %lu in %lu: it must fit, be in multiples of 4, and be under 2 GiB",
        size, offset, length);
  }
  return *buffer;
}

void copy(BlitEncoder& encoder, Buffer* from, UInteger from_offset, Buffer* to, UInteger to_offset,
          UInteger size) {
  Buffer& source = blit_range(from, from_offset, size);
  Buffer& destination = blit_range(to, to_offset, size);
  if (from == to && from_offset < to_offset + size && to_offset < from_offset + size) {
    violation("a copy overlaps itself");
  }
  encoder.record(Command::Kind::copy, source.tracked && destination.tracked, 2);
  encoder.bind(source, from_offset, size, false);
  encoder.bind(destination, to_offset, size, true);
  if (capturing()) capture("copy " + source.label + " to " + destination.label);
}

/// The simulator takes whole layers and slices, with no padding.
void copy_texels(BlitEncoder& encoder, bool upload, Texture* image, UInteger layer, UInteger level,
                 Origin origin, Size size, Buffer* linear, UInteger offset, UInteger row,
                 UInteger slice) {
  Texture& texture = given(image, "a blit's texture");
  Buffer& buffer = given(linear, "a blit's buffer");
  const metalcore::TextureInfo& info = texture.info();
  const bool volume = info.type == metalcore::TextureType::d3;
  const UInteger texel = info.format.texel_bytes(), bytes = row * size.height;
  if (level || origin.x || origin.y || (volume ? layer : origin.z) ||
      layer + origin.z >= info.size.z || size.width != info.size.x || size.height != info.size.y ||
      size.depth != 1 || row != size.width * texel || slice != (volume ? bytes : 0) ||
      offset % texel || offset + bytes > buffer.memory->size) {
    violation("a blit of %lu x %lu texels at %lu does not fit its texture or its buffer",
              size.width, size.height, offset);
  }
  const UInteger start = (layer + origin.z) * bytes;
  encoder.record(Command::Kind::copy, texture.tracked && buffer.tracked, 2);
  encoder.bind(upload ? buffer : texture, upload ? offset : start, bytes, false);
  encoder.bind(upload ? texture : buffer, upload ? start : offset, bytes, true);
}

void fill(BlitEncoder& encoder, Buffer* to, Range range, unsigned char value) {
  Buffer& destination = blit_range(to, range.location, range.length);
  encoder.record(Command::Kind::fill, destination.tracked, 1).fill_byte = value;
  encoder.bind(destination, range.location, range.length, true);
  if (capturing()) capture("fill " + destination.label);
}

}  // namespace

void define_encoders(Define<CommandBuffer>& buffer) {
  buffer.method("blitCommandEncoder", [](CommandBuffer& self) { return begin<BlitEncoder>(self); })
      .method("computeCommandEncoderWithDispatchType:", [](CommandBuffer& self, UInteger type) {
        auto* encoder = begin<ComputeEncoder>(self);
        encoder->concurrent = type == 1;
        return encoder;
      });

  define_encoder<BlitEncoder>("MTLBlitCommandEncoder")
      .method(
          "copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:",
          [](BlitEncoder& self, Buffer* from, UInteger from_offset, Buffer* to, UInteger to_offset,
             UInteger size) { copy(self, from, from_offset, to, to_offset, size); })
      .method(
          "copyFromBuffer:sourceOffset:sourceBytesPerRow:sourceBytesPerImage:sourceSize:"
          "toTexture:destinationSlice:destinationLevel:destinationOrigin:",
          [](BlitEncoder& self, Buffer* from, UInteger offset, UInteger row, UInteger slice,
             Size size, Texture* to, UInteger layer, UInteger level, Origin origin) {
            copy_texels(self, true, to, layer, level, origin, size, from, offset, row, slice);
          })
      .method(
          "copyFromTexture:sourceSlice:sourceLevel:sourceOrigin:sourceSize:toBuffer:"
          "destinationOffset:destinationBytesPerRow:destinationBytesPerImage:",
          [](BlitEncoder& self, Texture* from, UInteger layer, UInteger level, Origin origin,
             Size size, Buffer* to, UInteger offset, UInteger row, UInteger slice) {
            copy_texels(self, false, from, layer, level, origin, size, to, offset, row, slice);
          })
      .method("fillBuffer:range:value:", [](BlitEncoder& self, Buffer* to, Range range,
                                            unsigned char value) { fill(self, to, range, value); });

  define_encoder<ComputeEncoder>("MTLComputeCommandEncoder")
      .method("setComputePipelineState:",
              [](ComputeEncoder& self, PipelineState* pipeline) {
                self.pipeline = &given(pipeline, "a pipeline");
                self.pass().pipelines.emplace_back(pipeline);
              })
      .method("setBuffer:offset:atIndex:",
              [](ComputeEncoder& self, Buffer* bound, UInteger offset, UInteger index) {
                if (bound ? offset >= bound->memory->size : offset != 0) {
                  violation("the offset %lu is outside its buffer", offset);
                }
                self.slot(index) = {bound, offset, {}, !bound};
              })
      .method("setBytes:length:atIndex:",
              [](ComputeEncoder& self, const void* data, UInteger length, UInteger index) {
                if (!data || length == 0 || length > kMaxInlineBytes) {
                  violation("setBytes with %lu bytes at %p", length, data);
                }
                const auto* bytes = static_cast<const std::byte*>(data);
                self.slot(index) = {.bytes = {bytes, bytes + length}};
              })
      .method("setTexture:atIndex:",
              [](ComputeEncoder& self, Texture* texture, UInteger index) {
                self.pass();
                if (index >= 128) violation("texture index %lu is above 127", index);
                self.textures[index] = texture;
              })
      .method("setSamplerState:atIndex:",
              [](ComputeEncoder& self, SamplerState* sampler, UInteger index) {
                self.pass();
                if (index >= 16) violation("sampler index %lu is above 15", index);
                self.samplers[index] = &given(sampler, "a sampler");
              })
      .method("useResource:usage:", [](ComputeEncoder& self, Object* resource,
                                       UInteger usage) { use_resource(self, resource, usage); })
      .method("dispatchThreadgroupsWithIndirectBuffer:indirectBufferOffset:threadsPerThreadgroup:",
              [](ComputeEncoder& self, Buffer* groups, UInteger offset, Size group) {
                if (offset % 4 || offset + 12 > given(groups, "an indirect buffer").memory->size) {
                  violation("an indirect buffer's offset is %lu", offset);
                }
                dispatch(self, {1, 1, 1}, group, groups, offset);
              })
      .method("setThreadgroupMemoryLength:atIndex:",
              [](ComputeEncoder& self, UInteger length, UInteger index) {
                self.pass();
                if (length % 16 || length > kMaxThreadgroupMemory || index >= kSlots) {
                  violation("%lu bytes of threadgroup memory at index %lu", length, index);
                }
                self.threadgroup_lengths[index] = length;
              })
      .method("memoryBarrierWithScope:",
              [](ComputeEncoder& self, UInteger scope) {
                self.pass();
                if (scope & 2) self.textures_unordered = false;
                self.barrier |= (scope & 1) && !self.textures_unordered;
              })
      .method("dispatchThreadgroups:threadsPerThreadgroup:",
              [](ComputeEncoder& self, Size groups, Size group) {
                dispatch(self,
                         {groups.width * group.width, groups.height * group.height,
                          groups.depth * group.depth},
                         group);
              })
      .method("setStageInRegion:",
              [](ComputeEncoder& self, Region region) {
                self.pass();
                self.origin = region.origin;
              })
      .method("dispatchThreads:threadsPerThreadgroup:",
              [](ComputeEncoder& self, Size grid, Size group) {
                if (pose().apple_family < 4) violation("this GPU has no non-uniform threadgroups");
                dispatch(self, grid, group);
              });
}

}  // namespace simulator
