// What the generated entry point is made of. It follows the lowered kernel.

namespace mc_target {

// The bytes of an inline argument, which the kernel reads in place in the constant bank.
template <uint Capacity>
struct alignas(16) Bytes {
  unsigned char data[Capacity];
};

template <uint Capacity>
struct BytesOrPointer {
  using type = Bytes<Capacity>;
};
template <>
struct BytesOrPointer<0> {
  using type = const void*;
};

// A read-only reference of a modest size is most likely to be given a value. 0: a buffer.
template <uint I>
constexpr uint kLikelyCapacity =
    Kernel::Parameter<I>::size <= 1024 ? (Kernel::Parameter<I>::size + 15) / 16 * 16 : 0;

template <uint Capacity>
MC_INLINE void* address_of(const Bytes<Capacity>& bytes) {
  return const_cast<unsigned char*>(bytes.data);
}
MC_INLINE void* address_of(const void* pointer) { return const_cast<void*>(pointer); }
// The mask shows the compiler an alignment that the offset already has.
MC_INLINE void* address_of(uint threadgroup_offset) {
  return dynamic_memory + (threadgroup_offset & ~15u);
}

struct Arguments {
  void* pointers[Kernel::parameter_count + 1];

  template <uint I>
  MC_INLINE void* pointer() const {
    return pointers[I];
  }
};

struct Facts {
  ulong values[Kernel::fact_count];
};

constexpr Facts copy_facts() {
  Facts facts = {};
  for (uint i = 0; i < Kernel::fact_count; ++i) facts.values[i] = Kernel::facts[i];
  return facts;
}

// From Hopper on, a kernel may be started as the one before it ends, which hides much of the cost
// of a launch. This waits until that one's writes are visible. Starting it any sooner, with
// `launch_dependents`, slows large kernels by more than it saves.
MC_INLINE void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// A launch is made of whole blocks, so an edge threadgroup has threads to spare.
//
// Folded: the grid or the threadgroup has a shape that CUDA refuses, so both are launched flat.
// Synchronizes: the kernel can tell which threads share a warp, so those of an edge threadgroup
// are packed into its first warps, as they are on Apple GPUs.
template <bool Folded, bool Synchronizes>
class Thread {
 public:
  MC_INLINE explicit Thread(const Geometry& geometry) : geometry_(geometry) {}

  // Finds this thread's place. False for a spare thread.
  MC_INLINE bool locate() {
    if constexpr (Folded) {
      const ulong flat = ulong(blockIdx.y) * gridDim.x + blockIdx.x;
      const ulong row = flat / geometry_.groups[0];
      const ulong plane = row / geometry_.groups[1];
      group_[0] = flat - row * geometry_.groups[0];
      group_[1] = row - plane * geometry_.groups[1];
      group_[2] = plane;
      return plane < geometry_.groups[2] && unflatten(threadIdx.x);
    } else {
      group_[0] = blockIdx.x, group_[1] = blockIdx.y, group_[2] = blockIdx.z;
      local_[0] = threadIdx.x, local_[1] = threadIdx.y, local_[2] = threadIdx.z;
      return __builtin_expect(blockIdx.x < geometry_.whole_groups, 1) || locate_at_edge();
    }
  }

  MC_INLINE uint thread_position_in_grid(uint axis) const { return origin(axis) + local_[axis]; }
  MC_INLINE uint threads_per_grid(uint axis) const { return geometry_.grid[axis]; }
  MC_INLINE uint thread_position_in_threadgroup(uint axis) const {
    __builtin_assume(local_[axis] < 1024);
    return local_[axis];
  }
  MC_INLINE uint threads_per_threadgroup(uint axis) const {
    return ::umin(geometry_.grid[axis] - origin(axis), geometry_.threadgroup[axis]);
  }
  MC_INLINE uint dispatch_threads_per_threadgroup(uint axis) const {
    return geometry_.threadgroup[axis];
  }
  MC_INLINE uint threadgroup_position_in_grid(uint axis) const { return group_[axis]; }
  MC_INLINE uint threadgroups_per_grid(uint axis) const { return geometry_.groups[axis]; }
  MC_INLINE uint grid_origin(uint) const { return 0; }
  MC_INLINE uint thread_index_in_threadgroup() const {
    const uint index = Folded || Synchronizes
                           ? index_in_block()
                           : local_[0] + threads_per_threadgroup(0) *
                                             (local_[1] + threads_per_threadgroup(1) * local_[2]);
    __builtin_assume(index < 1024);
    return index;
  }

 private:
  MC_INLINE uint origin(uint axis) const { return group_[axis] * geometry_.threadgroup[axis]; }

  MC_INLINE uint index_in_block() const {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  }

  MC_INLINE bool unflatten(uint index) {
    const uint width = threads_per_threadgroup(0), height = threads_per_threadgroup(1);
    const uint row = index / width;
    local_[0] = index - row * width;
    local_[2] = row / height;
    local_[1] = row - local_[2] * height;
    return local_[2] < threads_per_threadgroup(2);
  }

  MC_INLINE bool locate_at_edge() {
    // Keeps these instructions behind the branch, off the path of whole threadgroups.
    asm volatile("");
    const bool inside = local_[0] < geometry_.grid[0] - origin(0) &&
                        local_[1] < geometry_.grid[1] - origin(1) &&
                        local_[2] < geometry_.grid[2] - origin(2);
    const bool in_order =
        threads_per_threadgroup(0) == blockDim.x && threads_per_threadgroup(1) == blockDim.y;
    return !Synchronizes || in_order ? inside : unflatten(index_in_block());
  }

  const Geometry& geometry_;
  uint group_[3];
  uint local_[3];
};

}  // namespace mc_target
