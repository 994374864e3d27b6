#include "drivers/cpu/sanitizer/checked_dispatch.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "drivers/cpu/sanitizer/object_file.h"

namespace metalcore::driver::cpu {
namespace {

constexpr int kMaxTimeBits = 26;

int bits_for(std::uint64_t count) { return static_cast<int>(std::bit_width(count - 1)); }

std::uint64_t number(const void* pointer) { return reinterpret_cast<std::uint64_t>(pointer); }

/// Whether any of its bytes can be written, through it or another binding.
bool is_tracked(const Region& buffer, const std::vector<Region>& buffers) {
  return std::any_of(buffers.begin(), buffers.end(), [&](const Region& other) {
    return other.writable && other.start < buffer.start + buffer.size &&
           buffer.start < other.start + other.size;
  });
}

}  // namespace

std::string CheckedDispatch::execute(Team& team, std::vector<std::string>& log) {
  if (on_fibers()) {
    plan_.lane_bits = bits_for(grid_.group_size[0] * grid_.group_size[1] * grid_.group_size[2]);
  }
  const int thread_bits = bits_for(units_) + plan_.lane_bits;
  if (thread_bits > kMaxStampBitsPerDispatch - 4) {
    return name() + ": the sanitizer can check a grid of at most 2^36 threads";
  }
  if (on_fibers())
    plan_.time_bits = std::min(kMaxStampBitsPerDispatch - 2 - thread_bits, kMaxTimeBits);
  plan_.image = {pipeline_.image.base(), ObjectFile(pipeline_.symbols).loaded_bytes};
  plan_.workers = decltype(plan_.workers)(team.size());
  checkers_.resize(team.size());

  place_buffers();
  std::uint64_t room = 0;
  for (const Region& buffer : buffers_) {
    if (is_tracked(buffer, buffers_)) room += buffer.size + 8;
  }
  for (const mc_abi::Variable* it = program_.variables; it; it = it->next) {
    threadgroup_room_ += round_up(it->size, 4) + 8;
  }
  for (std::size_t i = 0; i < bindings_.size(); ++i) {
    if (pipeline_.info.parameters[i].space != AddressSpace::threadgroup) continue;
    threadgroup_room_ += bindings_[i].size + 8;
  }
  plan_.first_stamp =
      shadow_.begin(room + team.size() * threadgroup_room_, thread_bits + plan_.time_bits);
  cover_buffers(threadgroup_offset_);
  return Dispatch::execute(team, log);
}

// Inline values lie side by side in the list, where an overrun of one would look like a read of the
// next, so they are moved apart.
void CheckedDispatch::place_buffers() {
  for (std::size_t i = 0; i < bindings_.size(); ++i) {
    const Parameter& parameter = pipeline_.info.parameters[i];
    if (parameter.space == AddressSpace::threadgroup) continue;
    const Binding& binding = bindings_[i];
    std::byte* start = address_of(list_, binding);
    if (!binding.allocation && start) {
      std::byte* const copy = shadow_.inline_slot(buffers_.size());
      std::memcpy(copy, start, binding.size);
      start = copy;
    }
    buffers_.push_back({.start = number(start),
                        .size = binding.size,
                        .writable = parameter.writable && binding.allocation,
                        .parameter = &parameter});
  }
  for (const Binding& resource : resources_) {
    if (!resource.allocation) continue;
    const auto& texture = resource.allocation->texture;
    buffers_.push_back({.start = number(address_of(list_, resource)),
                        .size = resource.size,
                        .writable = resource.field->writable,
                        .parameter = &pipeline_.info.parameters[resource.owner],
                        .field = resource.field,
                        .texture = texture ? &*texture : nullptr});
  }
}

// Bindings that overlap share cells, so that a race through two names for one buffer is seen.
void CheckedDispatch::cover_buffers(std::uint64_t& offset) {
  std::vector<Region*> tracked;
  for (Region& buffer : buffers_) {
    if (is_tracked(buffer, buffers_)) tracked.push_back(&buffer);
  }
  std::sort(tracked.begin(), tracked.end(),
            [](const Region* a, const Region* b) { return a->start < b->start; });
  for (std::size_t first = 0, last = 0; first < tracked.size(); first = last) {
    const std::uint64_t start = tracked[first]->start;
    std::uint64_t end = start;
    for (; last < tracked.size() && tracked[last]->start <= end; ++last) {
      end = std::max(end, tracked[last]->start + tracked[last]->size);
    }
    const Cells cells = shadow_.cover(offset, start, end - start);
    for (std::size_t i = first; i < last; ++i) tracked[i]->cells = cells;
  }
}

void CheckedDispatch::prepare(Worker& worker) {
  if (checkers_[worker.index]) return;
  Dispatch::prepare(worker);
  if (!on_fibers()) {
    if (!worker.loop_fiber) worker.loop_fiber.emplace();
    worker.loop_fiber->prepare(grid_, worker.arguments, nullptr);
  }
  Fibers& fibers = on_fibers() ? *worker.fibers : *worker.loop_fiber;

  std::vector<Region> regions;
  std::uint64_t offset = threadgroup_offset_ + worker.index * threadgroup_room_;
  const auto add_threadgroup = [&](const void* start, std::uint64_t size) -> Region& {
    const Cells cells = shadow_.cover(offset, number(start), size);
    return regions.emplace_back(Region{number(start), size, cells, true, true});
  };
  for (const mc_abi::Variable* it = program_.variables; it; it = it->next) {
    add_threadgroup(fibers.group().memory + it->offset, it->size).variable = it;
  }
  auto buffer = buffers_.begin();
  for (std::size_t i = 0; i < bindings_.size(); ++i) {
    void*& argument = fibers.group().arguments[pipeline_.slots[i]];
    const Parameter& parameter = pipeline_.info.parameters[i];
    if (parameter.space == AddressSpace::threadgroup) {
      add_threadgroup(argument, bindings_[i].size).parameter = &parameter;
    } else {
      argument = reinterpret_cast<void*>(regions.emplace_back(*buffer++).start);
    }
  }
  regions.insert(regions.end(), buffer, buffers_.end());
  std::stable_partition(regions.begin(), regions.end(),
                        [](const Region& region) { return region.writable; });
  checkers_[worker.index] = std::make_unique<Checker>(plan_, std::move(regions), fibers);
  plan_.workers[worker.index] = &fibers.group().checks;
}

bool CheckedDispatch::run(Worker& worker, std::uint64_t first, std::uint64_t last) {
  begin_chunk(first);
  return checkers_[worker.index]->run(program_, first, last);
}

std::string CheckedDispatch::explain(const Worker& worker, const Fault& fault) const {
  const Checker& checker = *checkers_[worker.index];
  if (checker.finding().kind == Finding::Kind::none) return Dispatch::explain(worker, fault);
  return name() + ": " + describe(checker.finding(), checker.regions(), pipeline_, grid_);
}

}  // namespace metalcore::driver::cpu
