// Vectors, packed vectors and swizzles.

// provides: vec mc_vector_result
namespace mc_types {
template <class T, int N, bool Packed>
constexpr int mc_alignment = Packed ? sizeof(T) : sizeof(T) * (N == 3 ? 4 : N);

template <class V, int... I>
struct mc_lanes_of;
template <class V, int... I>
struct mc_shape<mc_lanes_of<V, I...>> : mc_shape<vec<mc_element<V>, sizeof...(I)>> {};

// Lane I of the arguments of a constructor, laid end to end.
template <int I, class A, class... Rest>
MC_FN constexpr auto mc_nth(A first, Rest... rest) {
  if constexpr (I >= (mc_lanes<A> > 1 ? mc_lanes<A> : 1)) {
    return mc_nth<I - (mc_lanes<A> > 1 ? mc_lanes<A> : 1)>(rest...);
  } else if constexpr (mc_lanes<A> > 1) {
    return first.template mc_lane<I>();
  } else {
    return first;
  }
}
template <class... A>
constexpr int mc_total_lanes = ((mc_lanes<A> > 1 ? mc_lanes<A> : 1) + ... + 0);

// MC_COLOURS is defined where the source may name a lane as r, g, b or a.
#if defined(MC_COLOURS)
#define MC_LANE(name, colour) \
  union {                     \
    T name, colour;           \
  }
#else
#define MC_LANE(name, colour) T name
#endif

#define MC_LIST2(f) f(x, 0), f(y, 1)
#define MC_LIST3(f) f(x, 0), f(y, 1), f(z, 2)
#define MC_LIST4(f) f(x, 0), f(y, 1), f(z, 2), f(w, 3)
#define MC_SPLAT(name, i) name(mc_through<T, S>(s))
#define MC_CONVERT(name, i) name(mc_through<T, decltype(v.x)>(v.name))
#define MC_GATHER(name, i) name(mc_through<T, decltype(mc_nth<i>(parts...))>(mc_nth<i>(parts...)))
#define MC_PARAMETER(name, i) T name##_
#define MC_STORE(name, i) name(name##_)
#define MC_FROM_ARRAY(name, i) name(lanes[i])
#define MC_VECTOR(N, LIST, THIRD, FOURTH)                                                     \
  vec() = default;                                                                            \
  template <class S, mc_if<mc_rank<S> != 0> = 0>                                              \
  MC_INLINE constexpr vec(S s) : LIST(MC_SPLAT) MC_PADDED {}                                  \
  template <class S, mc_if<!mc_lanes<S> && __is_class(S), long> = 0,                          \
            class = decltype(mc_value<S>().operator T())>                                     \
  MC_INLINE constexpr explicit vec(S s) : LIST(MC_SPLAT) MC_PADDED {}                         \
  MC_INLINE constexpr vec(LIST(MC_PARAMETER)) : LIST(MC_STORE) MC_PADDED {}                   \
  template <class... A, mc_if<(sizeof...(A) > 1) && mc_total_lanes<A...> == N> = 0>           \
  MC_INLINE constexpr vec(A... parts) : LIST(MC_GATHER) MC_PADDED {}                          \
  MC_INLINE constexpr vec(const vec<T, N, !Packed>& v) : LIST(MC_CONVERT) MC_PADDED {}        \
  template <class U, bool P, mc_if<!mc_same<T, U>> = 0>                                       \
  MC_INLINE constexpr explicit vec(vec<U, N, P> v) : LIST(MC_CONVERT) MC_PADDED {}            \
  MC_VOLATILE_ACCESS(vec, T, N)                                                               \
  MC_INLINE constexpr T& operator[](int i) {                                                  \
    if (__builtin_is_constant_evaluated())                                                    \
      return i == 0 ? x : i == 1 ? y : i == 2 ? THIRD : FOURTH;                               \
    return static_cast<T*>(static_cast<void*>(this))[i];                                      \
  }                                                                                           \
  MC_INLINE constexpr const T& operator[](int i) const { return const_cast<vec&>(*this)[i]; } \
  template <int I>                                                                            \
  MC_INLINE constexpr T mc_lane() const {                                                     \
    static_assert(I < N, "the vector has no such component");                                 \
    return I == 0 ? x : I == 1 ? y : I == 2 ? THIRD : FOURTH;                                 \
  }                                                                                           \
  template <int... I>                                                                         \
  MC_INLINE constexpr const vec<T, sizeof...(I)> mc_read() const {                            \
    return {mc_lane<I>()...};                                                                 \
  }                                                                                           \
  template <int... I>                                                                         \
  MC_INLINE constexpr mc_lanes_of<vec, I...> mc_write() {                                     \
    static_assert(((I < N) && ...), "the vector has no such component");                      \
    return {*this};                                                                           \
  }

#define MC_PADDED
template <class T, bool Packed>
struct alignas(mc_alignment<T, 2, Packed>) vec<T, 2, Packed> {
  MC_LANE(x, r);
  MC_LANE(y, g);
  MC_VECTOR(2, MC_LIST2, y, y)
};
template <class T, bool Packed>
struct alignas(mc_alignment<T, 3, Packed>) vec<T, 3, Packed> {
  MC_LANE(x, r);
  MC_LANE(y, g);
  MC_LANE(z, b);
  MC_VECTOR(3, MC_LIST3, z, z)
};
template <class T, bool Packed>
struct alignas(mc_alignment<T, 4, Packed>) vec<T, 4, Packed> {
  MC_LANE(x, r);
  MC_LANE(y, g);
  MC_LANE(z, b);
  MC_LANE(w, a);
  MC_VECTOR(4, MC_LIST4, z, w)
};

#if defined(MC_TARGET_CUDA)
// NVRTC copies a struct with padding byte by byte.
#undef MC_PADDED
#define MC_PADDED , mc_padding()
template <class T>
struct alignas(4 * sizeof(T)) vec<T, 3, false> {
  static constexpr bool Packed = false;
  MC_LANE(x, r);
  MC_LANE(y, g);
  MC_LANE(z, b);
  T mc_padding;
  MC_VECTOR(3, MC_LIST3, z, z)
};
#endif

// The result of an operator with a vector in it.
template <class A, class B>
using mc_vector_result = mc_if<(mc_lanes<A> > 1 || mc_lanes<B> > 1), mc_common<A, B>>;

// Returns an R whose every lane is f(lane's name). Longer vectors have operators of their own.
#define MC_EACH_LANE(R, N, f, op)                     \
  if constexpr (N == 2) {                             \
    return R(f(x, op), f(y, op));                     \
  } else if constexpr (N == 3) {                      \
    return R(f(x, op), f(y, op), f(z, op));           \
  } else {                                            \
    return R(f(x, op), f(y, op), f(z, op), f(w, op)); \
  }
#define MC_APPLY(name, op) T(u.name op v.name)
#define MC_DIVIDE(name, op) T(u.name op mc_divisor(v.name))
#define MC_SHIFT(name, op) T(u.name op(v.name & (8 * sizeof(T) - 1)))
#define MC_TEST(name, op) bool(u.name op v.name)
#define MC_PREFIX(name, op) T(op v.name)

#define MC_ASSIGNMENT(op)                                                                     \
  template <class T, int N, bool P, class B, mc_if<mc_lanes<B> == 1 || mc_lanes<B> == N> = 0> \
  MC_FN constexpr vec<T, N, P>& operator op## = (vec<T, N, P> & a, B b) {                     \
    return a = a op b;                                                                        \
  }
#define MC_ARITHMETIC(op, f)                                                                   \
  template <class A, class B, class V = mc_vector_result<A, B>, mc_if<(mc_lanes<V> <= 4)> = 0> \
  MC_FN constexpr V operator op(A a, B b) {                                                    \
    using T = mc_element<V>;                                                                   \
    const V u(a), v(b);                                                                        \
    MC_EACH_LANE(V, mc_lanes<V>, f, op)                                                        \
  }                                                                                            \
  MC_ASSIGNMENT(op)
MC_ARITHMETIC(+, MC_APPLY)
MC_ARITHMETIC(-, MC_APPLY)
MC_ARITHMETIC(*, MC_APPLY)
MC_ARITHMETIC(/, MC_DIVIDE)
MC_ARITHMETIC(%, MC_DIVIDE)
MC_ARITHMETIC(&, MC_APPLY)
MC_ARITHMETIC(|, MC_APPLY)
MC_ARITHMETIC(^, MC_APPLY)

// The amount may be of another integer type, and counts modulo the width.
#define MC_SHIFTING(op)                                                                           \
  template <class A, class B, class V = mc_with<mc_pick<(mc_lanes<A> > 1), A, B>, mc_element<A>>, \
            mc_if<(mc_lanes<V> > 1 && mc_lanes<V> <= 4 && mc_lanes<A> && mc_lanes<B>)> = 0>       \
  MC_FN constexpr V operator op(A a, B b) {                                                       \
    using T = mc_element<V>;                                                                      \
    const V u(a), v(b);                                                                           \
    MC_EACH_LANE(V, mc_lanes<V>, MC_SHIFT, op)                                                    \
  }                                                                                               \
  MC_ASSIGNMENT(op)
MC_SHIFTING(<<)
MC_SHIFTING(>>)

#define MC_COMPARISON(op)                                                                      \
  template <class A, class B, class V = mc_vector_result<A, B>, mc_if<(mc_lanes<V> <= 4)> = 0> \
  MC_FN constexpr mc_with<V, bool> operator op(A a, B b) {                                     \
    using R = mc_with<V, bool>;                                                                \
    const V u(a), v(b);                                                                        \
    MC_EACH_LANE(R, mc_lanes<V>, MC_TEST, op)                                                  \
  }
MC_COMPARISON(==)
MC_COMPARISON(!=)
MC_COMPARISON(<)
MC_COMPARISON(>)
MC_COMPARISON(<=)
MC_COMPARISON(>=)
MC_COMPARISON(&&)
MC_COMPARISON(||)

#define MC_UNARY(op, Lane)                                   \
  template <class U, int N, bool P, mc_if<(N <= 4)> = 0>     \
  MC_FN constexpr vec<Lane, N> operator op(vec<U, N, P> v) { \
    using T = Lane;                                          \
    using R = vec<T, N>;                                     \
    MC_EACH_LANE(R, N, MC_PREFIX, op)                        \
  }
MC_UNARY(+, U)
MC_UNARY(-, U)
MC_UNARY(~, U)
MC_UNARY(!, bool)

#define MC_VECTOR_STEP(op, by)                                  \
  template <class T, int N, bool P>                             \
  MC_FN constexpr vec<T, N, P>& operator op(vec<T, N, P>& a) {  \
    return a by 1;                                              \
  }                                                             \
  template <class T, int N, bool P>                             \
  MC_FN constexpr vec<T, N> operator op(vec<T, N, P>& a, int) { \
    const vec<T, N> before = a;                                 \
    a by 1;                                                     \
    return before;                                              \
  }
MC_VECTOR_STEP(++, +=)
MC_VECTOR_STEP(--, -=)
}  // namespace mc_types

// provides: mc_padded
template <class V, class... A>
MC_FN constexpr V mc_padded(A... parts) {
  if constexpr (mc_total_lanes<A...> < mc_lanes<V>) {
    return mc_padded<V>(parts..., 0);
  } else {
    return V(parts...);
  }
}
using mc_padded_needs = vec<int, 2>;

// provides: mc_read_half mc_write_half
// `.lo`, `.hi`, `.even` and `.odd`, by the lanes that each is of four. Of two, it is one lane.
// Three count as four, the last undefined.
template <int I, int J, class V>
MC_FN constexpr auto mc_read_half(const V& v) {
  constexpr int N = mc_lanes<V>;
  static_assert(N <= 4, "a wide vector has no swizzles");
  if constexpr (N == 2) {
    return v.template mc_lane<I != 0>();
  } else {
    return v.template mc_read<I, (J < N ? J : I)>();
  }
}
template <int I, int J, class T, int N, bool Packed>
MC_FN decltype(auto) mc_write_half(vec<T, N, Packed>& v) {
  static_assert(N == 2 || J < N, "this half of a vector of 3 cannot be assigned to here");
  if constexpr (N == 2) {
    return v[I != 0];
  } else if constexpr (J == I + 1) {
    return *reinterpret_cast<vec<T, 2, Packed>*>(&v[I]);
  } else {
    return v.template mc_write<I, J>();
  }
}

// provides: packed_vec
template <class T, int N>
using packed_vec = vec<T, N, true>;

// provides: mc_swizzle_writes
namespace mc_types {
// Some lanes of a vector, as the target of an assignment. The other lanes are not touched.
template <class V, int... I>
struct mc_lanes_of {
  using Value = vec<mc_element<V>, sizeof...(I)>;
  V& whole;

  MC_INLINE constexpr operator Value() const { return whole.template mc_read<I...>(); }
  template <int J>
  MC_INLINE constexpr mc_element<V> mc_lane() const {
    return Value(*this).template mc_lane<J>();
  }
  MC_INLINE constexpr mc_element<V>& operator[](int j) const {
    int lane = 0, at = 0;
    ((lane = at++ == j ? I : lane), ...);
    return whole[lane];
  }
  MC_INLINE constexpr Value operator=(Value value) const {
    static_assert(((1 << I) + ...) == ((1 << I) | ...), "a component is assigned twice");
    int at = 0;
    ((whole[I] = value[at++]), ...);
    return value;
  }
#define MC_UPDATE(op)                                     \
  template <class B>                                      \
  MC_INLINE constexpr Value operator op## = (B b) const { \
    return *this = Value(*this) op b;                     \
  }
  MC_UPDATE(+)
  MC_UPDATE(-)
  MC_UPDATE(*)
  MC_UPDATE(/)
  MC_UPDATE(%)
  MC_UPDATE(&)
  MC_UPDATE(|)
  MC_UPDATE(^)
  MC_UPDATE(<<)
  MC_UPDATE(>>)
  MC_INLINE constexpr Value operator++() const { return *this += 1; }
  MC_INLINE constexpr Value operator--() const { return *this -= 1; }
  MC_INLINE constexpr Value operator++(int) const {
    const Value before = *this;
    return *this += 1, before;
  }
  MC_INLINE constexpr Value operator--(int) const {
    const Value before = *this;
    return *this -= 1, before;
  }
};
}  // namespace mc_types
