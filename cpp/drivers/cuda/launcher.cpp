#include "drivers/cuda/launcher.h"

#include <algorithm>
#include <cstring>

#include "drivers/handles.h"

namespace metalcore::driver::cuda {
namespace {

constexpr std::uint64_t kMaxGridX = 0x7fffffff, kMaxGridYZ = 65535, kMaxBlockZ = 64;

std::uint64_t divide_up(std::uint64_t value, std::uint64_t step) {
  return (value + step - 1) / step;
}

// Few classes, since each is a compilation; but a launch takes longer the more bytes it carries.
std::uint32_t capacity_for(const Parameter& parameter, std::uint64_t bytes) {
  const std::uint64_t own = divide_up(parameter.size, 16) * 16;
  if (parameter.reference && bytes <= own && own <= 4096) return own;
  return bytes <= 256 ? 256 : bytes <= 1024 ? 1024 : 4096;
}

bool overlap(const Binding& a, const Binding& b) {
  return a.allocation && b.allocation && address_of(a) < address_of(b) + b.size &&
         address_of(b) < address_of(a) + a.size;
}

// Whether a parameter that the entry point would restrict shares bytes with one that is written.
bool aliased(const Pipeline& pipeline, std::span<const Binding> all) {
  const auto bindings = all.first(pipeline.info.parameters.size());
  for (std::size_t written = 0; written < all.size(); ++written) {
    const Parameter* parameter =
        written < bindings.size() ? &pipeline.info.parameters[written] : all[written].field;
    if (!parameter || !parameter->writable) continue;
    for (std::size_t read = 0; read < bindings.size(); ++read) {
      if (read != written && overlap(bindings[read], all[written]) &&
          !pipeline.lowered().parameters[pipeline.slots()[read]].writable) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

void Launcher::shape(const Command& command) {
  const std::uint64_t grid[] = {command.grid.x, command.grid.y, command.grid.z};
  const std::uint64_t size[] = {command.threadgroup.x, command.threadgroup.y,
                                command.threadgroup.z};
  std::uint32_t spare[3];
  for (int axis = 0; axis < 3; ++axis) {
    const std::uint32_t threads = geometry_.grid[axis] = grid[axis];
    const std::uint32_t step = geometry_.threadgroup[axis] = size[axis];
    spare[axis] = threads % step;
    params_.grid[axis] = geometry_.groups[axis] = threads / step + (spare[axis] != 0);
    params_.block[axis] = step;
  }
  const unsigned* groups = geometry_.groups;
  geometry_.whole_groups = spare[1] || spare[2] ? 0 : groups[0] - (spare[0] != 0);

  signature_.folded = groups[0] > kMaxGridX || groups[1] > kMaxGridYZ || groups[2] > kMaxGridYZ ||
                      size[2] > kMaxBlockZ;
  if (!signature_.folded) return;
  const std::uint64_t plane = std::uint64_t{groups[0]} * groups[1];
  if (plane > kMaxGridX * kMaxGridYZ / groups[2]) {
    throw ValueError("the grid has more than " + std::to_string(kMaxGridX * kMaxGridYZ) +
                     " threadgroups, the most that CUDA launches");
  }
  const std::uint64_t rows = divide_up(plane * groups[2], kMaxGridX);
  params_.grid[0] = divide_up(plane * groups[2], rows);
  params_.grid[1] = rows;
  params_.block[0] = size[0] * size[1] * size[2];
  params_.grid[2] = params_.block[1] = params_.block[2] = 1;
}

void Launcher::pass_buffers_and_values(const CommandList& list, const Command& command,
                                       Spills& spills) {
  const Pipeline& pipeline = pipeline_of(command);
  const std::span<const Binding> bindings = list.arguments_of(command);
  const std::size_t slot_count = pipeline.lowered().parameters.size();

  // A parameter that a function constant switches off keeps its likeliest form, and is never read.
  signature_.capacities = pipeline.likeliest().capacities;
  words_.resize(slot_count);
  arguments_.assign(slot_count + 1, padded_.data());
  arguments_[0] = &geometry_;
  for (std::uint32_t slot : pipeline.slots()) signature_.capacities[slot] = 0;
  std::size_t used = sizeof geometry_ + 16 * (slot_count + 1);
  for (std::uint32_t capacity : signature_.capacities) used += capacity;

  for (std::size_t i = 0; i < bindings.size(); ++i) {
    const Binding& binding = bindings[i];
    const Parameter& parameter = pipeline.info.parameters[i];
    const std::uint32_t slot = pipeline.slots()[i];
    void*& argument = arguments_[slot + 1];
    argument = &words_[slot];
    if (parameter.space == AddressSpace::threadgroup) continue;
    if (binding.allocation || !binding.size) {
      words_[slot] = binding.allocation ? address_of(binding) : 0;
      continue;
    }
    const std::byte* bytes = list.bytes.data() + binding.offset;
    const std::uint32_t capacity = capacity_for(parameter, binding.size);
    if (used + capacity > kParameterSpace) {
      Allocation& spill =
          *spills.emplace_back(allocate_or_throw(context_, capacity, Storage::shared));
      std::copy_n(bytes, binding.size, spill.host);
      words_[slot] = spill.address;
      continue;
    }
    // CUDA reads the whole capacity, which may reach past the end of the list.
    if (binding.offset + capacity <= list.bytes.size()) {
      argument = const_cast<std::byte*>(bytes);
    } else {
      argument = padded_.data() + used;
      std::copy_n(bytes, binding.size, padded_.data() + used);
    }
    signature_.capacities[slot] = capacity;
    used += capacity;
  }
  signature_.aliased = aliased(pipeline, list.bindings_of(command));
  signature_.formats.clear();
  if (command.resource_count) signature_.formats = format_macros(list.resources_of(command));
  params_.arguments = arguments_.data();
}

const KernelParams& Launcher::prepare(const CommandList& list, const Command& command,
                                      Spills& spills) {
  shape(command);
  pass_buffers_and_values(list, command, spills);
  const Pipeline& pipeline = pipeline_of(command);
  const Variant& variant = pipeline.variant(context_, log_, signature_,
                                            params_.block[0] * params_.block[1] * params_.block[2]);
  params_.function = variant.function;

  // A threadgroup argument is a 32-bit offset into dynamic memory.
  params_.shared_bytes = variant.dynamic_base;
  const std::span<const Binding> bindings = list.arguments_of(command);
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (pipeline.info.parameters[i].space != AddressSpace::threadgroup) continue;
    std::memcpy(&words_[pipeline.slots()[i]], &params_.shared_bytes, sizeof params_.shared_bytes);
    params_.shared_bytes += bindings[i].size;
  }
  return params_;
}

}  // namespace metalcore::driver::cuda
