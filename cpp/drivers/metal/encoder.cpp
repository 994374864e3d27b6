#include "drivers/metal/encoder.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "drivers/handles.h"
#include "drivers/metal/allocation.h"
#include "drivers/metal/fields.h"
#include "drivers/metal/queue.h"
#include "shaders/transfer/byte_range.h"

namespace metalcore::driver::metal {
namespace {

// Metal is reported to cut a blit's size to 32 bits.
constexpr std::uint64_t kLargestTransfer = std::uint64_t{1} << 30;
constexpr std::uint64_t kBlitAlignment = 4;
constexpr std::uint32_t kThreadgroupGranule = 16;

MTL::Size size_of(Size3 size) { return {size.x, size.y, size.z}; }

}  // namespace

void Encoder::encode(const CommandList& list, const Piece& piece) {
  const Command& command = *piece.command;
  if (command.kind == Command::Kind::dispatch) {
    dispatch(list, piece);
  } else {
    transfer(command, list.bindings_of(command));
  }
}

void Encoder::dispatch(const CommandList& list, const Piece& piece) {
  const Command& command = *piece.command;
  const auto& pipeline = static_cast<const Pipeline&>(*command.pipeline);
  const Size3 grid = piece.grid;
  const Size3 group = command.threadgroup;
  const bool uniform = grid.x % group.x == 0 && grid.y % group.y == 0 && grid.z % group.z == 0;
  if (!uniform && !command.indirect && !queue_.capabilities().partial_threadgroups) {
    // Whole threadgroups would run threads beyond the grid, which the kernel need not expect.
    throw Error("kernel '" + pipeline.info.name +
                "': this GPU has no partial threadgroups, so the grid must be a multiple of the "
                "threadgroup");
  }

  begin_compute(pipeline, command.barrier);
  const std::span<const Binding> bindings = list.arguments_of(command);
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    const Parameter& parameter = pipeline.info.parameters[i];
    if (!pipeline.binds(i)) continue;
    if (parameter.space <= AddressSpace::constant) bind_buffer(list, parameter, bindings[i]);
    if (parameter.space == AddressSpace::sampler) bind_samplers(list, parameter, bindings[i]);
  }
  for (const Binding& resource : list.resources_of(command)) bind_resource(pipeline, resource);
  size_threadgroup_memory(pipeline, bindings);
  if (pipeline.reads_origin()) {
    const Size3 at = piece.origin;
    compute_->setStageInRegion({at.x, at.y, at.z, grid.x, grid.y, grid.z});
  }
  if (command.indirect) {
    const Binding& groups = list.bindings_of(command).back();
    compute_->dispatchThreadgroups(buffer_of(groups), groups.offset, size_of(group));
  } else if (uniform) {
    compute_->dispatchThreadgroups({grid.x / group.x, grid.y / group.y, grid.z / group.z},
                                   size_of(group));
  } else {
    compute_->dispatchThreads(size_of(grid), size_of(group));
  }
}

// Metal's validation aborts unless a whole element lies behind each binding, even an empty one.
void Encoder::bind_buffer(const CommandList& list, const Parameter& parameter,
                          const Binding& binding) {
  if (binding.size == 0 && !binding.allocation) {
    compute_->setBuffer(nullptr, 0, parameter.index);
  } else if (binding.size == 0) {
    compute_->setBuffer(queue_.placeholder(parameter.size), 0, parameter.index);
  } else if (binding.allocation) {
    compute_->setBuffer(buffer_of(binding), binding.offset, parameter.index);
  } else if (binding.size >= parameter.size || parameter.size > queue_.limits().max_inline_bytes) {
    compute_->setBytes(&list.bytes[binding.offset], binding.size, parameter.index);
  } else {
    std::vector<std::byte> padded(parameter.size);
    std::copy_n(&list.bytes[binding.offset], binding.size, padded.begin());
    compute_->setBytes(padded.data(), padded.size(), parameter.index);
  }
}

void Encoder::bind_samplers(const CommandList& list, const Parameter& parameter,
                            const Binding& binding) {
  for (std::uint64_t i = 0; i < binding.size / kHandleBytes; ++i) {
    std::uint64_t code;
    std::memcpy(&code, &list.bytes[binding.offset + i * kHandleBytes], sizeof code);
    compute_->setSamplerState(&queue_.samplers().state_of(sampler_of(code)), parameter.index + i);
  }
}

// What an argument buffer names is neither resident nor tracked until the pass is told of it.
void Encoder::bind_resource(const Pipeline& pipeline, const Binding& resource) {
  const Parameter &owner = pipeline.info.parameters[resource.owner], &field = *resource.field;
  const bool is_texture = field.space == AddressSpace::texture;
  has_textures_ |= is_texture;
  if (owner.space == AddressSpace::texture) {
    compute_->setTexture(texture_of(resource), owner.index + resource.at / kHandleBytes);
  } else if (resource.allocation) {
    const MTL::Resource* object =
        is_texture ? static_cast<MTL::Resource*>(texture_of(resource)) : buffer_of(resource);
    MTL::ResourceUsage usage = 0;
    if (!is_texture || field.access != TextureAccess::write) usage |= MTL::ResourceUsageRead;
    if (field.writable) usage |= MTL::ResourceUsageWrite;
    compute_->useResource(object, usage);
  }
}

// Lengths outlast a dispatch, so those that this kernel has no use for go back to 0.
void Encoder::size_threadgroup_memory(const Pipeline& pipeline, std::span<const Binding> bindings) {
  std::array<std::uint32_t, kThreadgroupSlots> lengths{};
  std::uint64_t total = pipeline.info.static_threadgroup_memory;
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    const Parameter& parameter = pipeline.info.parameters[i];
    if (!pipeline.binds(i) || parameter.space != AddressSpace::threadgroup) continue;
    const std::uint64_t element =
        (parameter.size + kThreadgroupGranule - 1) / kThreadgroupGranule * kThreadgroupGranule;
    lengths[parameter.index] = static_cast<std::uint32_t>(std::max(bindings[i].size, element));
    total += lengths[parameter.index];
  }
  if (total > queue_.limits().max_threadgroup_memory) {
    throw Error("kernel '" + pipeline.info.name + "': expected at most " +
                std::to_string(queue_.limits().max_threadgroup_memory) +
                " bytes of threadgroup memory, got " + std::to_string(total) +
                " with one element for each empty parameter");
  }
  if (lengths == threadgroup_lengths_) return;
  for (std::size_t slot = 0; slot < kThreadgroupSlots; ++slot) {
    if (lengths[slot] != threadgroup_lengths_[slot]) {
      compute_->setThreadgroupMemoryLength(lengths[slot], slot);
    }
  }
  threadgroup_lengths_ = lengths;
}

void Encoder::transfer(const Command& command, std::span<const Binding> bindings) {
  const bool fill = command.kind == Command::Kind::fill;
  const Binding& source = bindings.front();  // For a fill, the same as the destination.
  const Binding& destination = bindings.back();
  if (source.allocation->texture || destination.allocation->texture) {
    return transfer_texels(command, source, destination);
  }
  if ((source.offset | destination.offset | destination.size) % kBlitAlignment != 0) {
    return transfer_unaligned(command, source, destination);
  }
  begin_blit(command.barrier);
  for (std::uint64_t done = 0; done < destination.size; done += kLargestTransfer) {
    const std::uint64_t size = std::min(destination.size - done, kLargestTransfer);
    if (fill) {
      blit_->fillBuffer(buffer_of(destination), {destination.offset + done, size},
                        command.fill_byte);
    } else {
      blit_->copyFromBuffer(buffer_of(source), source.offset + done, buffer_of(destination),
                            destination.offset + done, size);
    }
  }
}

// A layer or a slice at a time, which keeps each blit under 4 GiB.
void Encoder::transfer_texels(const Command& command, const Binding& source,
                              const Binding& destination) {
  const bool upload = destination.allocation->texture.has_value();
  const Binding &image = upload ? destination : source, &linear = upload ? source : destination;
  const TextureInfo& info = *image.allocation->texture;
  const std::uint64_t row = info.size.x * info.format.texel_bytes();
  const MTL::Size size{info.size.x, info.size.y, 1};
  begin_blit(command.barrier);
  for (std::uint64_t z = 0; z < info.size.z; ++z) {
    const bool volume = info.type == TextureType::d3;
    const std::uint64_t offset = linear.offset + z * row * info.size.y, layer = volume ? 0 : z;
    const std::uint64_t slice = volume ? row * info.size.y : 0;
    const MTL::Origin origin{0, 0, volume ? z : 0};
    if (upload) {
      blit_->copyFromBuffer(buffer_of(linear), offset, row, slice, size, texture_of(image), layer,
                            0, origin);
    } else {
      blit_->copyFromTexture(texture_of(image), layer, 0, origin, size, buffer_of(linear), offset,
                             row, slice);
    }
  }
}

void Encoder::transfer_unaligned(const Command& command, const Binding& source,
                                 const Binding& destination) {
  const Pipeline& pipeline = queue_.byte_kernel(command.kind);
  begin_compute(pipeline, command.barrier);
  size_threadgroup_memory(pipeline, {});
  const std::uint64_t group = std::min(pipeline.info.max_threads_per_threadgroup, 256u);
  for (std::uint64_t done = 0; done < destination.size; done += kLargestTransfer) {
    // Binds at an offset that every GPU accepts, and returns how far before the range that is.
    const auto bind = [&](const Binding& binding, NS::UInteger index) {
      const auto start = static_cast<std::uint32_t>(binding.offset % 256);
      compute_->setBuffer(buffer_of(binding), binding.offset + done - start, index);
      return start;
    };
    const ByteRange range{
        .source_start = command.kind == Command::Kind::copy ? bind(source, 0) : 0,
        .destination_start = bind(destination, 1),
        .size = static_cast<std::uint32_t>(std::min(destination.size - done, kLargestTransfer)),
        .fill_byte = command.fill_byte};
    compute_->setBytes(&range, sizeof range, 2);
    const std::uint64_t bytes_per_group = group * kBytesPerThread;
    compute_->dispatchThreadgroups({(range.size + bytes_per_group - 1) / bytes_per_group, 1, 1},
                                   {group, 1, 1});
  }
}

void Encoder::begin_compute(const Pipeline& pipeline, bool barrier) {
  const bool concurrent = queue_.concurrent();
  if (!compute_) {
    end_pass();
    compute_ = open(buffer_.computeCommandEncoder(concurrent ? MTL::DispatchTypeConcurrent
                                                             : MTL::DispatchTypeSerial));
    pipeline_ = nullptr;
    has_textures_ = false;
    threadgroup_lengths_ = {};
  } else if (barrier && concurrent && has_textures_) {
    compute_->memoryBarrier(MTL::BarrierScopeBuffers | MTL::BarrierScopeTextures);
  } else if (barrier && concurrent) {
    compute_->memoryBarrier(MTL::BarrierScopeBuffers);
  }
  if (pipeline_ != &pipeline) compute_->setComputePipelineState(pipeline.state());
  pipeline_ = &pipeline;
}

// A blit pass has no barrier of its own, so one ends it.
void Encoder::begin_blit(bool barrier) {
  if (blit_ && !barrier) return;
  end_pass();
  blit_ = open(buffer_.blitCommandEncoder());
}

template <class Pass>
Pass* Encoder::open(Pass* pass) {
  if (!pass) throw Error("Metal could not make a command encoder");
  if (fenced_ && queue_.fence().updated) pass->waitForFence(queue_.fence().object.get());
  return pass;
}

template <class Pass>
void Encoder::close(Pass*& pass) {
  if (!pass) return;
  if (fenced_) {
    pass->updateFence(queue_.fence().object.get());
    queue_.fence().updated = true;
  }
  pass->endEncoding();
  pass = nullptr;
}

void Encoder::end_pass() {
  close(compute_);
  close(blit_);
}

}  // namespace metalcore::driver::metal
