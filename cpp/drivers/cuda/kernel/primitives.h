// The primitives of msl/stdlib/target.h in CUDA C++. A SIMD group is a warp.
//
// The driver defines MC_MOVABLE_THREADGROUP_VARIABLES and MC_LOG_WORDS before this text.

#define MC_TARGET_CUDA 1
#define MC_INLINE inline __attribute__((always_inline))
#define MC_CONSTANT

extern "C" {
// Set by the driver when it loads a kernel that logs. See ../log.h for the layout of `words`.
__constant__ struct {
  unsigned long long* words;
  unsigned long long first_format;
} mc_log;
}

namespace mc_target {

using uint = unsigned int;
using ulong = unsigned long;

constexpr uint kAllLanes = 0xffffffffu;

extern __shared__ __attribute__((aligned(16))) unsigned char dynamic_memory[];

// The driver finds one of these in the cubin for each threadgroup variable. CUDA has room for
// 48 KiB of `__shared__` variables; past that they go in dynamic memory, and it fills in `offset`.
struct Placement {
  uint offset;
  uint size;
  uint alignment;
};

template <class T, class Tag>
__attribute__((used)) __constant__ Placement mc_placement = {0, sizeof(T), alignof(T)};

template <class T, class Tag>
MC_INLINE T& threadgroup_variable(const char*) {
  uint offset;  // Read in assembly, or the compiler would assume that it is still 0.
  asm("ld.const.u32 %0, [%1];"
      : "=r"(offset)
      : "l"(__cvta_generic_to_constant(&mc_placement<T, Tag>)));
#if MC_MOVABLE_THREADGROUP_VARIABLES
  return *reinterpret_cast<T*>(dynamic_memory + (offset & ~15u));
#else
  __shared__
      __attribute__((aligned(alignof(T) > 16 ? alignof(T) : 16))) unsigned char bytes[sizeof(T)];
  return *reinterpret_cast<T*>(bytes);
#endif
}

// The unused operand keeps the compiler from merging the calls of two branches into one.
MC_INLINE uint active_lanes(uint site) {
  uint mask;
  asm volatile("activemask.b32 %0;" : "=r"(mask) : "r"(site));
  return mask;
}

// Not __syncthreads, which may hang when only some of a warp's threads reach it.
MC_INLINE void threadgroup_barrier(uint) { __barrier_sync(0); }

MC_INLINE void simdgroup_barrier(uint site) { __syncwarp(active_lanes(site)); }

MC_INLINE uint simd_lane() {
  uint lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  __builtin_assume(lane < 32);
  return lane;
}

MC_INLINE uint simd_ballot(uint site, bool vote) { return __ballot_sync(active_lanes(site), vote); }

template <class T, class Exchange>
MC_INLINE T exchange_words(T value, Exchange exchange) {
  constexpr uint count = (sizeof(T) + 3) / 4;
  uint words[count] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (uint i = 0; i < count; ++i) words[i] = exchange(words[i]);
  memcpy(&value, words, sizeof(T));
  return value;
}

template <class T>
MC_INLINE T shuffle(uint mask, T value, uint lane) {
  return exchange_words(value, [=](uint word) { return __shfl_sync(mask, word, lane); });
}

template <class T>
MC_INLINE T simd_shuffle(uint site, T value, uint lane) {
  return shuffle(active_lanes(site), value, lane);
}

// A butterfly over the active lanes. Before the step of a given span, the active lanes of each
// aligned run of that many hold the run's total, so any one of them can speak for it. `meet` gets
// the neighbouring run's total, and whether that run comes first, unless it has no active lane.
template <uint Width, class T, class Meet>
MC_INLINE void butterfly(uint site, const T& total, Meet meet) {
  const uint mask = active_lanes(site);
  const uint lane = simd_lane();
  if (__builtin_expect(mask == kAllLanes, 1)) {
#pragma unroll
    for (uint span = 1; span < Width; span *= 2) {
      meet(exchange_words(total, [=](uint word) { return __shfl_xor_sync(kAllLanes, word, span); }),
           lane & span);
    }
  } else {
#pragma unroll 1
    for (uint span = 1; span < Width; span *= 2) {
      const uint neighbours = mask & (((1u << span) - 1) << ((lane ^ span) & ~(span - 1)));
      const T other = shuffle(mask, total, neighbours ? 31 - __clz(neighbours) : lane);
      if (neighbours) meet(other, lane & span);
    }
  }
}

template <uint Width, class T, class Op>
MC_INLINE T simd_reduce(uint site, T value, Op op) {
  butterfly<Width>(site, value, [&](T other, bool) { value = op(value, other); });
  return value;
}

template <uint Width, bool Inclusive, class T, class Op>
MC_INLINE T simd_scan(uint site, T value, T identity, Op op) {
  T prefix = Inclusive ? value : identity;
  butterfly<Width>(site, value, [&](T other, bool earlier) {
    if (earlier) prefix = op(other, prefix);
    value = op(value, other);
  });
  return prefix;
}

MC_INLINE void log(uint id, const ulong* words, uint count) {
  unsigned long long* const header = mc_log.words;
  const ulong start = 2 + atomicAdd(&header[0], count + 1ull);
  if (start + count + 1 > MC_LOG_WORDS) {
    if (start < MC_LOG_WORDS) header[start] = ~0ull;
    atomicAdd(&header[1], 1ull);
    return;
  }
  header[start] = (mc_log.first_format + id) << 32 | count;
  for (uint i = 0; i < count; ++i) header[start + 1 + i] = words[i];
}

}  // namespace mc_target
