// The CPU's side of msl/stdlib/target.h. It follows abi.h in a kernel's text.
//
// A SIMD-group call is one rendezvous: each lane leaves its operand in its Lane and suspends, and
// the first to resume runs the call's Combine for all the lanes that met.

#define MC_TARGET_CPU 1
#define MC_INLINE __attribute__((always_inline)) inline
#define MC_CONSTANT

// A function that is better called than inlined. The sanitizer finds a user's line through
// inlining.
#if MC_SANITIZE
#define MC_OUTLINE MC_INLINE
#else
#define MC_OUTLINE __attribute__((noinline))
#endif

#ifdef __clang__
#define MC_EXPORT __attribute__((visibility("default")))
#else
#define MC_EXPORT __attribute__((visibility("default"), externally_visible))
#endif

namespace mc_target {

using mc_abi::Lane;
using mc_abi::uint;
using mc_abi::ulong;

extern mc_abi::Program program;

MC_INLINE ulong stack_pointer() {
  ulong address;
#ifdef __x86_64__
  __asm__("movq %%rsp, %0" : "=r"(address));
#else
  __asm__("mov %0, sp" : "=r"(address));
#endif
  return address;
}

MC_INLINE mc_abi::Group& this_group() {
  return *reinterpret_cast<mc_abi::Group*>((stack_pointer() | (mc_abi::kStacksBytes - 1)) + 1);
}

MC_INLINE uint lane_index() { return stack_pointer() / mc_abi::kStackBytes % mc_abi::kMaxThreads; }
MC_INLINE Lane& this_lane() { return this_group().lanes[lane_index()]; }
MC_INLINE uint simd_lane() { return lane_index() % mc_abi::kSimdWidth; }

MC_INLINE void suspend(mc_abi::State state, uint site, mc_abi::Combine combine) {
  Lane& lane = this_lane();
  lane.state = state;
  lane.site = site;
  lane.combine = combine;
  if (state == mc_abi::State::at_simd_call)
    lane.path = lane.frame->outer_hash + lane.frame->position;
  mc_abi::switch_context(&lane.context, lane.next);
}

#if MC_FIBERS

struct Frame : mc_abi::Frame {
  MC_INLINE Frame() {
    outer = this_lane().frame;
    outer_hash = (outer->outer_hash + outer->position + 1) * 0x9e3779b97f4a7c15;
    outer_hash ^= outer_hash >> 29;
    position = 0;
    this_lane().frame = this;
  }
  // The root is shared, and counts nothing.
  MC_INLINE ~Frame() {
    this_lane().frame = outer;
    if (outer->outer) ++outer->position;
  }

  MC_INLINE void reach(ulong place) { position = iteration + (place << 8); }

  ulong iteration = 0;
};

struct Iteration {
  MC_INLINE ~Iteration() { frame.position = frame.iteration += 1ul << 32; }

  Frame& frame;
};

/// After a comma, it marks the frame and leaves the expression its value, if it has one.
struct Rejoin {
  MC_INLINE Rejoin(Frame& frame, ulong place) { frame.reach(place); }

  template <class T>
  friend MC_INLINE T operator,(T&& value, Rejoin) {
    return static_cast<T&&>(value);
  }
};

#define MC_FRAME ::mc_target::Frame mc_frame;
#define MC_ITERATION ::mc_target::Iteration mc_iteration{mc_frame};
#define MC_AT(statement) mc_frame.reach(statement);
#define MC_ARM(place) mc_frame.reach(place),
#define MC_REJOIN(place) , ::mc_target::Rejoin(mc_frame, place)

#endif

/// A store that the sanitizer does not see, and that no earlier access may pass.
template <class T>
MC_INLINE void publish(T& place, T value) {
  static_assert(sizeof(T) == 8);
#ifdef __x86_64__
  __asm__ volatile("movq %1, (%0)" : : "r"(&place), "r"(value) : "memory");
#else
  __asm__ volatile("stlr %1, [%0]" : : "r"(&place), "r"(value) : "memory");
#endif
}

/// Joins `program.variables` when the kernel is loaded.
struct Declaration : mc_abi::Variable {
  Declaration(ulong size, ulong element_size, ulong alignment)
      : Variable{program.variables, "", size, element_size, alignment, 0} {
    program.variables = this;
  }
};

template <class T>
constexpr ulong kElementSize = sizeof(T);
template <class T, ulong N>
constexpr ulong kElementSize<T[N]> = kElementSize<T>;

template <class T, class Tag>
struct Declared {
  static inline Declaration variable{sizeof(T), kElementSize<T>, alignof(T)};
};

template <class T, class Tag>
MC_INLINE T& threadgroup_variable(const char* name) {
  if (MC_SANITIZE) publish(Declared<T, Tag>::variable.name, name);
  return *reinterpret_cast<T*>(this_group().memory + Declared<T, Tag>::variable.offset);
}

MC_INLINE void threadgroup_barrier(uint site) { suspend(mc_abi::State::at_barrier, site, nullptr); }
MC_INLINE void simdgroup_barrier(uint site) { suspend(mc_abi::State::at_simd_call, site, nullptr); }

template <class T>
MC_INLINE T& value_of(Lane& lane) {
  static_assert(sizeof(T) <= sizeof(lane.value), "too large for a SIMD-group function");
  return *reinterpret_cast<T*>(lane.value);
}

template <class T>
MC_INLINE T exchange(uint site, const T& value, mc_abi::Combine combine) {
  value_of<T>(this_lane()) = value;
  suspend(mc_abi::State::at_simd_call, site, combine);
  Lane& lane = this_lane();
  if (const uint met = lane.met) {
    lane.met = 0;
    lane.combine(&lane - simd_lane(), met);
  }
  return value_of<T>(this_lane());
}

#define MC_FOR_LANES(i, mask) \
  for (uint rest = (mask), i = 0; rest && (i = __builtin_ctz(rest), true); rest &= rest - 1)

inline void combine_ballot(Lane* lanes, uint active) {
  uint votes = 0;
  MC_FOR_LANES(i, active) votes |= value_of<uint>(lanes[i]) << i;
  MC_FOR_LANES(i, active) value_of<uint>(lanes[i]) = votes;
}

MC_INLINE uint simd_ballot(uint site, bool vote) {
  return exchange<uint>(site, vote, combine_ballot);
}

template <ulong Size>
void combine_shuffle(Lane* lanes, uint active) {
  unsigned char values[mc_abi::kSimdWidth][Size];
  MC_FOR_LANES(i, active) __builtin_memcpy(values[i], lanes[i].value, Size);
  MC_FOR_LANES(i, active) {
    const uint source = lanes[i].source % mc_abi::kSimdWidth;
    if (active >> source & 1) __builtin_memcpy(lanes[i].value, values[source], Size);
  }
}

template <class T>
MC_INLINE T simd_shuffle(uint site, T value, uint lane) {
  this_lane().source = lane;
  return exchange(site, value, combine_shuffle<sizeof(T)>);
}

/// A tree, as on a GPU, so that sums round as theirs do.
template <uint Width, class T, class Op>
void combine_reduce(Lane* lanes, uint active) {
  alignas(T) unsigned char storage[mc_abi::kSimdWidth * sizeof(T)];
  T* const values = reinterpret_cast<T*>(storage);
  MC_FOR_LANES(i, active) values[i] = value_of<T>(lanes[i]);
  uint filled = active;
#pragma GCC unroll 1
  for (uint step = Width / 2; step; step /= 2) {
    const uint lower = ((1u << step) - 1) * (Width == 4 ? 0x11111111u : 1u);
    const uint upper = filled >> step & lower;
    MC_FOR_LANES(i, upper) {
      values[i] = filled >> i & 1 ? T(Op()(values[i], values[i + step])) : values[i + step];
    }
    filled = (filled & lower) | upper;
  }
  MC_FOR_LANES(i, active) value_of<T>(lanes[i]) = values[i & ~(Width - 1)];
}

template <uint Width, class T, class Op>
MC_INLINE T simd_reduce(uint site, T value, Op) {
  return exchange(site, value, combine_reduce<Width, T, Op>);
}

/// An exclusive scan leaves the first lane of a run alone, and tells it so in `source`.
template <uint Width, bool Inclusive, class T, class Op>
void combine_scan(Lane* lanes, uint active) {
  T total = value_of<T>(lanes[__builtin_ctz(active)]);
  uint run = ~0u;
  MC_FOR_LANES(i, active) {
    T& value = value_of<T>(lanes[i]);
    const T before = total;
    const bool first = i / Width != run;
    run = i / Width;
    total = first ? value : T(Op()(total, value));
    value = Inclusive ? total : before;
    lanes[i].source = first;
  }
}

template <uint Width, bool Inclusive, class T, class Op>
MC_INLINE T simd_scan(uint site, T value, T identity, Op) {
  const T result = exchange(site, value, combine_scan<Width, Inclusive, T, Op>);
  return !Inclusive && this_lane().source ? identity : result;
}

MC_INLINE void log(uint id, const ulong* words, uint count) { program.log(id, words, count); }

}  // namespace mc_target
