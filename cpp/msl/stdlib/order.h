// Evaluation from left to right. Under clang, which needs no help, the macros spell what was
// written:
//
//   f(a, b)       MC_CALL f MC_ARGUMENTS MC_COPY(a), b MC_ORDERED
//   a + b         MC_OPERANDS(+) a MC_THEN(+) b MC_ORDERED
//   float2(a, b)  float2 MC_PARTS a, b MC_LAST_PART

// provides: MC_CALL
#if defined(__clang__)
#define MC_CALL
#define MC_ARGUMENTS (
#define MC_COPY
#define MC_OPERANDS(op) (
#define MC_THEN(op) op
#define MC_ORDERED )
#else
template <class T>
MC_FN constexpr T mc_copy(T value) {
  return value;
}

template <class... A>
struct mc_held {
  template <class F, class... Given>
  MC_INLINE constexpr decltype(auto) mc_apply(F& f, Given&&... given) {
    return f(static_cast<Given&&>(given)...);
  }
};
template <class First, class... A>
struct mc_held<First, A...> : mc_held<A...> {
  First&& value;

  MC_INLINE constexpr mc_held(First&& first, A&&... rest)
      : mc_held<A...>(static_cast<A&&>(rest)...), value(static_cast<First&&>(first)) {}
  template <class F, class... Given>
  MC_INLINE constexpr decltype(auto) mc_apply(F& f, Given&&... given) {
    return mc_held<A...>::mc_apply(f, static_cast<Given&&>(given)..., static_cast<First&&>(value));
  }
};

// Made with braces. The arguments' temporaries live as long as they would have in the call.
template <class F, class... A>
struct mc_ordered : mc_held<A...> {
  F f;

  MC_INLINE constexpr mc_ordered(F f, A&&... a) : mc_held<A...>(static_cast<A&&>(a)...), f(f) {}
};
template <class F, class... A>
mc_ordered(F, A&&...) -> mc_ordered<F, A...>;

// In a call, g++ cannot take the class for the start of a declaration.
template <class Ordered>
MC_FN constexpr decltype(auto) mc_run(Ordered&& ordered) {
  return ordered.mc_apply(ordered.f);
}

// clang-format off
#define MC_IN_ORDER ::mc_source::metal::mc_run(::mc_source::metal::mc_ordered
#define MC_CALL MC_IN_ORDER{[&](auto&&... mc_a) -> decltype(auto) { return
#define MC_ARGUMENTS (static_cast<decltype(mc_a)&&>(mc_a)...); },
#define MC_COPY ::mc_source::metal::mc_copy
#define MC_OPERANDS(op) MC_IN_ORDER{[](auto&& mc_a, auto&& mc_b) { return mc_a op mc_b; }, MC_COPY(
#define MC_THEN(op) ),
#define MC_ORDERED })
// clang-format on
#endif

// NVRTC refuses braces that narrow, and constructs in order without them.
#if defined(__clang__) || defined(MC_TARGET_CUDA)
#define MC_PARTS (
#define MC_LAST_PART )
#else
#define MC_PARTS {
#define MC_LAST_PART }
#endif
