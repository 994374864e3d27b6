#include "drivers/cpu/fibers.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <new>

namespace metalcore::driver::cpu {
namespace {

using mc_abi::kSimdWidth;
using mc_abi::kStackBytes;
using mc_abi::kStacksBytes;
using mc_abi::Lane;
using mc_abi::State;

/// Each guard made with mprotect costs two of the 65,530 mappings that Linux gives a process.
std::atomic<std::int32_t> protections_left{16384};

bool install_light_guard([[maybe_unused]] void* page) {
#ifdef __linux__
  constexpr int kGuardInstall = 102;  // MADV_GUARD_INSTALL, which costs no mapping.
  return madvise(page, page_bytes(), kGuardInstall) == 0;
#else
  return false;
#endif
}

// A call of its own, so that the compiler treats the registers as it does around any call.
[[gnu::noinline]] void switch_to(mc_abi::Context* from, mc_abi::Context* to) {
  mc_abi::switch_context(from, to);
}

int depth_of(const mc_abi::Frame* frame) {
  int depth = 0;
  for (; frame; frame = frame->outer) ++depth;
  return depth;
}

/// Whether `a` is earlier in the program than `b`: the outermost frame in which they differ
/// decides.
bool is_behind(const Lane& a, const Lane& b) {
  const mc_abi::Frame *x = a.frame, *y = b.frame;
  int deeper = depth_of(x) - depth_of(y);
  bool behind = deeper ? deeper > 0 : a.site < b.site;
  for (; deeper > 0; --deeper) x = x->outer;
  for (; deeper < 0; ++deeper) y = y->outer;
  for (; x; x = x->outer, y = y->outer) {
    if (x->position != y->position) behind = x->position < y->position;
  }
  return behind;
}

mc_abi::Context entry_context(const mc_abi::Program& program, std::byte* stack_top) {
#ifdef __x86_64__
  stack_top -= sizeof(void*);  // Where a call would have left its return address.
#endif
  return {stack_top, nullptr, reinterpret_cast<void*>(program.run_lane)};
}

}  // namespace

Fibers::Fibers()
    : mapping_(kStacksBytes + sizeof(mc_abi::Group), Mapping::Use::sparse, kStacksBytes),
      group_(*new (mapping_.data() + kStacksBytes) mc_abi::Group) {}

Fibers::~Fibers() { protections_left += protected_; }

void Fibers::guard_stacks(std::uint32_t count) {
  for (; guarded_ < count; ++guarded_) {
    void* const bottom = mapping_.data() + guarded_ * kStackBytes;
    if (install_light_guard(bottom) || protections_left <= 0) continue;
    mprotect(bottom, page_bytes(), PROT_NONE);
    --protections_left;
    ++protected_;
  }
}

void Fibers::prepare(const mc_abi::Grid& grid, std::span<void* const> arguments,
                     std::byte* memory) {
  group_.grid = grid;
  std::copy(arguments.begin(), arguments.end(), group_.arguments);
  group_.memory = reinterpret_cast<unsigned char*>(memory);
}

std::uint32_t Fibers::enter_group(std::uint64_t index) {
  const mc_abi::Grid& grid = group_.grid;
  bool reshaped = false;
  for (int axis = 0; axis < 3; ++axis) {
    const auto position = static_cast<std::uint32_t>(index % grid.groups[axis]);
    index /= grid.groups[axis];
    const std::uint32_t size =
        std::min(grid.group_size[axis], grid.threads[axis] - position * grid.group_size[axis]);
    reshaped |= size != group_.size[axis];
    group_.position[axis] = position;
    group_.size[axis] = size;
  }
  const auto [width, height, depth] = group_.size;
  const std::uint32_t count = width * height * depth;
  for (std::uint32_t i = 0; reshaped && i < count; ++i) {
    Lane& lane = group_.lanes[i];
    lane.position[0] = i % width;
    lane.position[1] = i / width % height;
    lane.position[2] = i / width / height;
  }
  return count;
}

bool Fibers::run(const mc_abi::Program& program, std::uint64_t index, GroupObserver* observer) {
  const std::uint32_t count = enter_group(index);
  guard_stacks(count);
  for (std::uint32_t i = 0; i < count; ++i) {
    // Staggered, or the tops of all the stacks would fall in the same cache sets.
    std::byte* const top = mapping_.data() + (i + 1) * kStackBytes - 64 - i * 7 % 64 * 64;
    group_.lanes[i].context = entry_context(program, top);
    group_.lanes[i].met = 0;
    group_.lanes[i].frame = &group_.root;
  }

  const std::uint32_t simd_groups = (count + kSimdWidth - 1) / kSimdWidth;
  std::uint32_t waiting[mc_abi::kMaxThreads / kSimdWidth];
  std::fill_n(waiting, simd_groups, ~0u);
  waiting[simd_groups - 1] >>= simd_groups * kSimdWidth - count;
  for (;;) {
    bool any = false;
    for (std::uint32_t s = 0; s < simd_groups; ++s) {
      if (waiting[s]) waiting[s] = run_simd_group(s, waiting[s], observer);
      if (group_.checks.stopped) return false;
      any |= waiting[s] != 0;
    }
    if (!any) return true;
    if (observer && !observer->barrier_reached(count)) return false;
  }
}

bool Fibers::run_loop(const mc_abi::Program& program, std::uint64_t first, std::uint64_t last) {
  guard_stacks(1);
  __atomic_store_n(&group_.checks.unit, first, __ATOMIC_RELEASE);
  group_.checks.end = last;
  mc_abi::Context context = entry_context(program, mapping_.data() + kStacksBytes - 64);
  switch_to(&group_.scheduler, &context);
  return !group_.checks.stopped;
}

std::uint32_t Fibers::run_simd_group(std::uint32_t simd_group, std::uint32_t ready,
                                     GroupObserver* observer) {
  Lane* const lanes = group_.lanes + simd_group * kSimdWidth;
  std::uint32_t pending = ready, at_barrier = 0;
  for (std::uint32_t linked = 0;;) {
    if (ready != linked) link(lanes, linked = ready);
    switch_to(&group_.scheduler, &lanes[std::countr_zero(ready)].context);
    if (group_.checks.stopped) return 0;

    Lane* first = nullptr;
    ready = 0;
    for (std::uint32_t rest = pending; rest; rest &= rest - 1) {
      Lane& lane = lanes[std::countr_zero(rest)];
      const std::uint32_t bit = rest & -rest;
      if (lane.state != State::at_simd_call) {
        pending &= ~bit;
        if (lane.state == State::at_barrier) at_barrier |= bit;
      } else if (first && lane.site == first->site && lane.path == first->path &&
                 lane.combine == first->combine) {
        ready |= bit;
      } else if (!first || is_behind(lane, *first)) {
        first = &lane;
        ready = bit;
      }
    }
    if (!first) return at_barrier;
    if (first->combine) first->met = ready;
    if (observer) observer->lanes_met(simd_group, ready, pending | at_barrier);
  }
}

void Fibers::link(Lane* lanes, std::uint32_t ready) {
  Lane* previous = &lanes[std::countr_zero(ready)];
  while (ready &= ready - 1) {
    Lane* const lane = &lanes[std::countr_zero(ready)];
    previous->next = &lane->context;
    previous = lane;
  }
  previous->next = &group_.scheduler;
}

}  // namespace metalcore::driver::cpu
