// Barriers, and the functions across a SIMD group or a quad. Lowering gives each call its site.

// provides: mc_site
namespace mc_types {
struct mc_site {
  unsigned id;
};
}  // namespace mc_types

// provides: MC_FRAME
#if !defined(MC_FRAME)
#define MC_FRAME
#define MC_ITERATION
#define MC_AT(statement)
#define MC_ARM(place)
#define MC_REJOIN(place)
#endif

// provides: mem_flags
enum class mem_flags {
  mem_none = 0,
  mem_device = 1,
  mem_threadgroup = 2,
  mem_texture = 4,
  mem_threadgroup_imageblock = 8,
  mem_object_data = 16,
};
MC_FN constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }
MC_FN constexpr mem_flags operator&(mem_flags a, mem_flags b) { return mem_flags(int(a) & int(b)); }

// provides: threadgroup_barrier
MC_FN void threadgroup_barrier(mem_flags, mc_site at) { ::mc_target::threadgroup_barrier(at.id); }

// provides: simdgroup_barrier
MC_FN void simdgroup_barrier(mem_flags, mc_site at) { ::mc_target::simdgroup_barrier(at.id); }

// provides: mc_in_step
// The language promises no such thing, so the sanitizer still sees the race.
MC_FN void mc_in_step(mc_site at) {
#if !defined(MC_SANITIZE) || !MC_SANITIZE
  ::mc_target::simdgroup_barrier(at.id);
#endif
}

// provides: mc_lane_index
MC_FN unsigned short mc_lane_index() { return (unsigned short)::mc_target::simd_lane(); }

// provides: MC_SHUFFLE MC_SHUFFLE_AND_FILL mc_exchanged
template <class A>
using mc_exchanged = mc_with<mc_if<mc_lanes<A> != 0, A>, mc_element<A>>;

// `source` is the lane to read, within the run of `width` lanes, given `own` and `n`.
#define MC_SHUFFLE(name, width, source)                                              \
  template <class A, class T = mc_exchanged<A>>                                      \
  MC_FN T name(A data, unsigned short n, mc_site at) {                               \
    const unsigned lane = ::mc_target::simd_lane(), own = lane % width;              \
    return ::mc_target::simd_shuffle(at.id, T(data), lane - own + (source) % width); \
  }
#define MC_SHUFFLE_AND_FILL(name, width, sign)                                                     \
  template <class A, class T = mc_exchanged<A>>                                                    \
  MC_FN T name(A data, mc_plain<T> filling, unsigned short n, unsigned short modulo, mc_site at) { \
    const unsigned lane = ::mc_target::simd_lane(), own = lane & (modulo - 1);                     \
    const T offered = unsigned(own - (sign n)) < modulo ? T(data) : filling;                       \
    return ::mc_target::simd_shuffle(at.id, offered, lane - own + ((own sign n) & (modulo - 1)));  \
  }                                                                                                \
  template <class A, class T = mc_exchanged<A>>                                                    \
  MC_FN T name(A data, mc_plain<T> filling, unsigned short n, mc_site at) {                        \
    return name(data, filling, n, width, at);                                                      \
  }

// provides: MC_BROADCAST_FIRST
#define MC_BROADCAST_FIRST(name, width)                                          \
  template <class A, class T = mc_exchanged<A>>                                  \
  MC_FN T name(A data, mc_site at) {                                             \
    const unsigned start = ::mc_target::simd_lane() / width * width;             \
    const unsigned first = start + mc_trailing_zeros(mc_votes<width>(true, at)); \
    return ::mc_target::simd_shuffle(at.id, T(data), first);                     \
  }

// provides: MC_REDUCE MC_SCAN
#define MC_COMBINE(name, ...)                \
  struct mc_combine_##name {                 \
    template <class T>                       \
    MC_INLINE T operator()(T a, T b) const { \
      return T(__VA_ARGS__);                 \
    }                                        \
  };
#define MC_REDUCE(name, width, ...)                                              \
  MC_COMBINE(name, __VA_ARGS__)                                                  \
  template <class A, class T = mc_exchanged<A>>                                  \
  MC_FN T name(A data, mc_site at) {                                             \
    return ::mc_target::simd_reduce<width>(at.id, T(data), mc_combine_##name()); \
  }
#define MC_SCAN(name, width, inclusive, identity, ...)                           \
  MC_COMBINE(name, __VA_ARGS__)                                                  \
  template <class A, class T = mc_exchanged<A>>                                  \
  MC_FN T name(A data, mc_site at) {                                             \
    return ::mc_target::simd_scan<width, inclusive>(at.id, T(data), T(identity), \
                                                    mc_combine_##name());        \
  }

// provides: mc_votes MC_VOTE
template <unsigned Width>
MC_FN unsigned mc_votes(bool vote, mc_site at) {
  const unsigned votes = ::mc_target::simd_ballot(at.id, vote);
  return Width == 32 ? votes : votes >> (::mc_target::simd_lane() & 28) & 15;
}
#define MC_VOTE(name, Result, parameters, ...) \
  MC_FN Result name parameters { return Result(__VA_ARGS__); }

// provides: simd_vote quad_vote
template <class Bits, Bits Everyone>
struct mc_vote {
  using vote_t = Bits;
  MC_INLINE constexpr explicit mc_vote(vote_t votes = 0) : votes_(votes) {}
  MC_INLINE constexpr explicit operator vote_t() const { return votes_; }
  MC_INLINE constexpr bool all() const { return (votes_ & Everyone) == Everyone; }
  MC_INLINE constexpr bool any() const { return (votes_ & Everyone) != 0; }

 private:
  vote_t votes_;
};
using simd_vote = mc_vote<unsigned long, 0xffffffff>;
using quad_vote = mc_vote<unsigned short, 15>;

// provides: each
MC_SHUFFLE(simd_shuffle, 32, n);
MC_SHUFFLE(simd_broadcast, 32, n);
MC_SHUFFLE(simd_shuffle_xor, 32, own ^ n);
MC_SHUFFLE(simd_shuffle_down, 32, own + n < 32 ? own + n : own);
MC_SHUFFLE(simd_shuffle_up, 32, own >= n ? own - n : own);
MC_SHUFFLE(simd_shuffle_rotate_down, 32, own + n);
MC_SHUFFLE(simd_shuffle_rotate_up, 32, own - n);
MC_SHUFFLE_AND_FILL(simd_shuffle_and_fill_down, 32, +);
MC_SHUFFLE_AND_FILL(simd_shuffle_and_fill_up, 32, -);
MC_BROADCAST_FIRST(simd_broadcast_first, 32);
MC_REDUCE(simd_sum, 32, a + b);
MC_REDUCE(simd_product, 32, (a * b));
MC_REDUCE(simd_max, 32, max(a, b));
MC_REDUCE(simd_min, 32, min(a, b));
MC_REDUCE(simd_and, 32, (a & b));
MC_REDUCE(simd_or, 32, a | b);
MC_REDUCE(simd_xor, 32, a ^ b);
MC_SCAN(simd_prefix_inclusive_sum, 32, true, 0, a + b);
MC_SCAN(simd_prefix_inclusive_product, 32, true, 1, (a * b));
MC_SCAN(simd_prefix_exclusive_sum, 32, false, 0, a + b);
MC_SCAN(simd_prefix_exclusive_product, 32, false, 1, (a * b));
MC_VOTE(simd_ballot, simd_vote, (bool vote, mc_site at), mc_votes<32>(vote, at));
MC_VOTE(simd_active_threads_mask, simd_vote, (mc_site at), mc_votes<32>(true, at));
MC_VOTE(simd_all, bool, (bool vote, mc_site at), !mc_votes<32>(!vote, at));
MC_VOTE(simd_any, bool, (bool vote, mc_site at), mc_votes<32>(vote, at));
MC_VOTE(simd_is_first, bool, (mc_site at),
        !(mc_votes<32>(true, at) & ((1u << mc_lane_index() % 32) - 1)));
MC_VOTE(simd_is_helper_thread, bool, (mc_site), false);
MC_SHUFFLE(quad_shuffle, 4, n);
MC_SHUFFLE(quad_broadcast, 4, n);
MC_SHUFFLE(quad_shuffle_xor, 4, own ^ n);
MC_SHUFFLE(quad_shuffle_down, 4, own + n < 4 ? own + n : own);
MC_SHUFFLE(quad_shuffle_up, 4, own >= n ? own - n : own);
MC_SHUFFLE(quad_shuffle_rotate_down, 4, own + n);
MC_SHUFFLE(quad_shuffle_rotate_up, 4, own - n);
MC_SHUFFLE_AND_FILL(quad_shuffle_and_fill_down, 4, +);
MC_SHUFFLE_AND_FILL(quad_shuffle_and_fill_up, 4, -);
MC_BROADCAST_FIRST(quad_broadcast_first, 4);
MC_REDUCE(quad_sum, 4, a + b);
MC_REDUCE(quad_product, 4, (a * b));
MC_REDUCE(quad_max, 4, max(a, b));
MC_REDUCE(quad_min, 4, min(a, b));
MC_REDUCE(quad_and, 4, (a & b));
MC_REDUCE(quad_or, 4, a | b);
MC_REDUCE(quad_xor, 4, a ^ b);
MC_SCAN(quad_prefix_inclusive_sum, 4, true, 0, a + b);
MC_SCAN(quad_prefix_inclusive_product, 4, true, 1, (a * b));
MC_SCAN(quad_prefix_exclusive_sum, 4, false, 0, a + b);
MC_SCAN(quad_prefix_exclusive_product, 4, false, 1, (a * b));
MC_VOTE(quad_ballot, quad_vote, (bool vote, mc_site at), mc_votes<4>(vote, at));
MC_VOTE(quad_active_threads_mask, quad_vote, (mc_site at), mc_votes<4>(true, at));
MC_VOTE(quad_all, bool, (bool vote, mc_site at), !mc_votes<4>(!vote, at));
MC_VOTE(quad_any, bool, (bool vote, mc_site at), mc_votes<4>(vote, at));
MC_VOTE(quad_is_first, bool, (mc_site at),
        !(mc_votes<4>(true, at) & ((1u << mc_lane_index() % 4) - 1)));
MC_VOTE(quad_is_helper_thread, bool, (mc_site), false);
