// The end of a kernel's text: its entry point. The driver defines
//
//   MC_FIBERS                1 if threads run on fibers, 0 if they are the iterations of a loop.
//   MC_SANITIZE              1 if hooks.h checks every access.
//   MC_READS_GROUP_POSITION  1 if the kernel seems to ask for its place in or of its threadgroup.
//                            Either value is correct.
//   MC_EACH_PARAMETER(F)     F(index, qualifier, is a constant reference) for each parameter.

namespace mc_target {

struct Arguments {
  void* const* pointers;

  template <uint I>
  MC_INLINE void* pointer() const {
    return pointers[I];
  }
};

struct Thread {
  mc_abi::Grid grid;
  uint group[3];
  uint local[3];
  uint size[3];
  uint position[3];

  MC_INLINE uint thread_position_in_grid(uint axis) const { return position[axis]; }
  MC_INLINE uint threads_per_grid(uint axis) const { return grid.threads[axis]; }
  MC_INLINE uint thread_position_in_threadgroup(uint axis) const { return local[axis]; }
  MC_INLINE uint threads_per_threadgroup(uint axis) const { return size[axis]; }
  MC_INLINE uint dispatch_threads_per_threadgroup(uint axis) const { return grid.group_size[axis]; }
  MC_INLINE uint threadgroup_position_in_grid(uint axis) const { return group[axis]; }
  MC_INLINE uint threadgroups_per_grid(uint axis) const { return grid.groups[axis]; }
  MC_INLINE uint grid_origin(uint axis) const { return grid.origin[axis]; }
  MC_INLINE uint thread_index_in_threadgroup() const {
    return (local[2] * size[1] + local[1]) * size[0] + local[0];
  }
};

#if MC_FIBERS

static void run_lane() {
  const mc_abi::Group& group = this_group();
  const Lane& lane = this_lane();
  Thread thread;
#define MC_AXIS(a)                                      \
  thread.grid.threads[a] = group.grid.threads[a];       \
  thread.grid.group_size[a] = group.grid.group_size[a]; \
  thread.grid.groups[a] = group.grid.groups[a];         \
  thread.grid.origin[a] = group.grid.origin[a];         \
  thread.group[a] = group.position[a];                  \
  thread.local[a] = lane.position[a];                   \
  thread.size[a] = group.size[a];                       \
  thread.position[a] = group.position[a] * group.grid.group_size[a] + lane.position[a]
  MC_AXIS(0);
  MC_AXIS(1);
  MC_AXIS(2);
  Kernel::run(thread, Arguments{group.arguments});
  suspend(mc_abi::State::exited, 0, nullptr);
  __builtin_unreachable();
}

mc_abi::Program program = {Kernel::facts, Kernel::fact_count, nullptr, run_lane};

#else

/// A small constant is copied, so that the compiler may read it before the loop even where the
/// kernel reads it under a condition.
template <uint I, bool Constant, bool Copied = Constant && Kernel::Parameter<I>::size <= 512>
struct Argument {
  void* address;

  MC_INLINE explicit Argument(void* from) : address(from) {}
  MC_INLINE void* pointer() { return address; }
};

template <uint I>
struct Argument<I, true, true> {
  alignas(Kernel::Parameter<I>::alignment) unsigned char bytes[Kernel::Parameter<I>::size];

  MC_INLINE explicit Argument(void* from) { __builtin_memcpy(bytes, from, sizeof(bytes)); }
  MC_INLINE void* pointer() { return bytes; }
};

/// The divisions vanish from a kernel that reads only its position in the grid.
template <uint Axis>
MC_INLINE void place(Thread& thread, uint position) {
  const uint full = thread.grid.group_size[Axis];
  thread.position[Axis] = position;
  thread.group[Axis] = position / full;
  thread.local[Axis] = position % full;
  const uint left = thread.grid.threads[Axis] - thread.group[Axis] * full;
  thread.size[Axis] = left < full ? left : full;
}

#define MC_DECLARE(i, qualifier, constant) , void* qualifier pointer##i
#define MC_PREPARE(i, qualifier, constant) Argument<i, constant> argument##i(pointer##i);
#define MC_COLLECT(i, qualifier, constant) argument##i.pointer(),
#define MC_PASS(i, qualifier, constant) , arguments[i]

// Not inlined, because `__restrict` is dependable only on a real function's parameters. Device
// pointers do not get it: one buffer may be bound twice, so the vectoriser checks at run time.
__attribute__((noinline)) static void run_rows(const mc_abi::Grid& grid, ulong first,
                                               ulong last MC_EACH_PARAMETER(MC_DECLARE)) {
  MC_EACH_PARAMETER(MC_PREPARE)
  void* const pointers[] = {MC_EACH_PARAMETER(MC_COLLECT) nullptr};
  Thread thread;
  thread.grid = grid;
  const uint width = grid.threads[0], height = grid.threads[1];
  uint x = first % width, y = first / width % height, z = first / width / height;
  for (ulong left = last - first; left;) {
    uint end = left < width - x ? x + uint(left) : width;
    place<1>(thread, y);
    place<2>(thread, z);
#if MC_READS_GROUP_POSITION
    place<0>(thread, x);
    const uint origin = x - thread.local[0];
    if (end - origin > thread.size[0]) end = origin + thread.size[0];
#endif
    // With a 32-bit counter GCC cannot tell that `if (i < n) y[i]` is a contiguous access.
    for (ulong wide = x; wide < end; ++wide) {
      const uint i = uint(wide);
#if MC_READS_GROUP_POSITION
      thread.position[0] = i;
      thread.local[0] = i - origin;
#else
      place<0>(thread, i);
#endif
      if (MC_SANITIZE) publish(this_group().checks.unit, first++);
      Kernel::run(thread, Arguments{pointers});
    }
    left -= end - x;
    x = end;
    if (x == width) {
      x = 0;
      if (++y == height) y = 0, ++z;
    }
  }
}

static void run_threads(const mc_abi::Grid& grid, void* const* arguments, ulong first, ulong last) {
  run_rows(grid, first, last MC_EACH_PARAMETER(MC_PASS));
}

/// The hooks find their state from the stack pointer, so a sanitized loop runs on one large fiber.
inline void run_loop_on_fiber() {
  mc_abi::Group& group = this_group();
  run_threads(group.grid, group.arguments, group.checks.unit, group.checks.end);
  mc_abi::switch_context(&group.lanes[0].context, &group.scheduler);
}

mc_abi::Program program = {Kernel::facts, Kernel::fact_count, run_threads,
                           MC_SANITIZE ? run_loop_on_fiber : nullptr};

#endif

}  // namespace mc_target

extern "C" MC_EXPORT mc_abi::Program* mc_program() { return &mc_target::program; }
