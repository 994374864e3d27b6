// How a function of scalars becomes one of vectors.

// provides: MC_WIDE
// An overload of `name` for wide vectors of floats, as an expression of the registers x, y and z.
#if defined(MC_TARGET_CPU)
#define MC_WIDE(name, count, ...)                                                                 \
  template <                                                                                      \
      class V, class... A,                                                                        \
      mc_if<(mc_lanes<V> > 4 && sizeof...(A) + 1 == count && mc_same<mc_element<V>, float>)> = 0> \
  MC_FN V name(V first, A... rest) {                                                              \
    const V all[3] = {first, V(rest)...};                                                         \
    const auto x = all[0].mc_values(), y = all[1].mc_values(), z = all[2].mc_values();            \
    return V::mc_of(__VA_ARGS__);                                                                 \
  }
#else
#define MC_WIDE(name, count, ...)
#endif

// provides: mc_map MC_LIFT MC_LAMBDA mc_real mc_any_number
// Applies f lane by lane. R and the arguments are all scalars, or all vectors of one length.
template <class R, class F, class... V>
MC_FN constexpr R mc_map(F f, V... v) {
  using T = mc_element<R>;
  if constexpr (mc_lanes<R> == 1) {
    return R(f(v...));
  } else if constexpr (mc_lanes<R> == 2) {
    return R(T(f(v.x...)), T(f(v.y...)));
  } else if constexpr (mc_lanes<R> == 3) {
    return R(T(f(v.x...)), T(f(v.y...)), T(f(v.z...)));
  } else if constexpr (mc_lanes<R> == 4) {
    return R(T(f(v.x...)), T(f(v.y...)), T(f(v.z...)), T(f(v.w...)));
  } else {
    // g++ vectorises a loop better than straight code, and clang the other way round.
    R result{};
#if defined(__clang__)
    MC_UNROLL
#else
    MC_UNROLL_BY(1)
#endif
    for (int i = 0; i < mc_lanes<R>; ++i) result[i] = T(f(v[i]...));
    return result;
  }
}

// The type in which all the arguments of a function meet.
template <class... A>
struct mc_meet_all {};
template <class A>
struct mc_meet_all<A> : mc_meet<A, A> {};
template <class A, class B>
struct mc_meet_all<A, B> : mc_meet<A, B> {};
template <class A, class B, class C, class = int>
struct mc_meet_three {};
template <class A, class B, class C>
struct mc_meet_three<A, B, C, mc_if<sizeof(mc_common<A, B>) != 0>> : mc_meet<mc_common<A, B>, C> {};
template <class A, class B, class C>
struct mc_meet_all<A, B, C> : mc_meet_three<A, B, C> {};
template <class... A>
using mc_any_number = typename mc_meet_all<A...>::type;
// The same for a function of real numbers, to which an integer or a bfloat is a float.
template <class T>
using mc_as_real = mc_pick<mc_rank<T> == mc_integer || mc_rank<T> == mc_bfloat, float, T>;
template <class... A>
using mc_real = mc_as_real<mc_any_number<A...>>;

#if defined(MC_TARGET_CUDA)
#define MC_LAMBDA
#else
#define MC_LAMBDA __attribute__((always_inline))
#endif

// Defines `name` for scalars and vectors from mc_scalar::name. Being variadic, it yields to any
// template of that name in the source, as the overloads of Metal's library would not clash with it.
#define MC_LIFT(name, scalar, count, Domain, Result)                                  \
  template <class... A, class T = Domain<A...>, mc_if<sizeof...(A) == count> = 0>     \
  MC_FN constexpr Result name(A... a) {                                               \
    return mc_map<Result>([](auto... x) MC_LAMBDA { return scalar(x...); }, T(a)...); \
  }
