// What drivers that run lowered kernels have in common.
#include "drivers/driver.h"

#include <cstring>

#include "drivers/handles.h"

namespace metalcore::driver {

void Allocation::store_handle(std::byte* to, std::uint64_t offset, bool) const {
  if (texture) {
    const TextureHandle handle = handle_of(*this);
    std::memcpy(to, &handle, sizeof handle);
  } else {
    const std::uint64_t pointer = address + offset;
    std::memcpy(to, &pointer, sizeof pointer);
  }
}

std::unique_ptr<Allocation> Device::allocate_texture(const TextureInfo& texture) {
  std::unique_ptr<Allocation> memory = allocate(texture.nbytes(), Storage::private_);
  if (memory) memory->texture = texture;
  return memory;
}

std::uint64_t Device::sampler_handle(const Sampler& sampler) { return code_of(sampler); }

bool resolve_groups(Command& command, std::span<const Binding> bindings,
                    const std::uint32_t groups[3]) {
  const Size3& size = command.threadgroup;
  const Size3 grid = command.grid = {groups[0] * size.x, groups[1] * size.y, groups[2] * size.z};
  if ((grid.x | grid.y | grid.z) >> 32) {
    throw ValueError("expected a grid of under 2^32 threads on each axis, got (" +
                     std::to_string(grid.x) + ", " + std::to_string(grid.y) + ", " +
                     std::to_string(grid.z) + ") from the buffer of groups");
  }
  if (!grid.x || !grid.y || !grid.z) return false;
  const std::vector<Parameter>& parameters = command.pipeline->info.parameters;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (const std::string problem = overrun(parameters[i], bindings[i].size, grid);
        !problem.empty()) {
      throw ValueError("argument '" + parameters[i].name + "': " + problem);
    }
  }
  return true;
}

std::string overrun(const Parameter& parameter, std::uint64_t bytes, const Size3& grid) {
  if (reaches(parameter, bytes, grid)) return {};
  const std::string threads = std::to_string(extent(grid, parameter.indexed_axis));
  return "expected at least " + threads + " elements for '" + parameter.type +
         "', one for each thread along " + "xyz"[parameter.indexed_axis] + ", got " +
         std::to_string(bytes / parameter.size) +
         ". The kernel indexes it by thread position with no guard: pass a smaller grid, or add "
         "one.";
}

}  // namespace metalcore::driver
