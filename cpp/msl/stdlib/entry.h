// What `mc_target::Kernel` is made of: a kernel's parameter types, their reflection and their
// values.

// provides: mc_parameter mc_describe mc_bind mc_input
template <int I, class Signature>
struct mc_parameter_of;
template <int I, class R, class A, class... Rest>
struct mc_parameter_of<I, R(A, Rest...)> : mc_parameter_of<I - 1, R(Rest...)> {};
template <class R, class A, class... Rest>
struct mc_parameter_of<0, R(A, Rest...)> {
  using type = A;
};
template <int I, class Signature>
using mc_parameter = typename mc_parameter_of<I, Signature>::type;

// `scalar` is a value of metalcore::Scalar.
template <class T, class = int>
struct mc_contents {
  static constexpr unsigned long scalar = 1, lanes = 1;
};
template <>
struct mc_contents<void> {
  static constexpr unsigned long scalar = 0, lanes = 1;
};
template <class T>
struct mc_contents<T, mc_if<(mc_rank<T> > mc_integer)>> {
  static constexpr unsigned long scalar = 11 + mc_rank<T> - mc_half, lanes = 1;
};
template <class T>
struct mc_contents<T, mc_if<mc_rank<T> == mc_integer && !__is_enum(T)>> {
  static constexpr int width = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  static constexpr unsigned long scalar = mc_same<T, bool> ? 2 : 3 + 2 * width + (T(-1) > T(0)),
                                 lanes = 1;
};
template <class T>
struct mc_contents<T, mc_if<__is_enum(T)>> : mc_contents<__underlying_type(T)> {};
template <class T, unsigned long N>
struct mc_repeated : mc_contents<mc_plain<T>> {
  using One = mc_contents<mc_plain<T>>;
  static constexpr unsigned long lanes = One::scalar == 1 ? 1 : One::lanes * N;
};
template <class T, unsigned long N>
struct mc_contents<T[N]> : mc_repeated<T, N> {};
template <class T, int N, bool Packed>
struct mc_contents<mc_types::vec<T, N, Packed>> : mc_repeated<T, N> {};
template <class T>
struct mc_contents<T, mc_if<(T::mc_count > 0)>> : mc_repeated<typename T::mc_item, T::mc_count> {};

template <class T>
struct mc_pointee {
  using Plain = mc_plain<T>;
  using Sized = mc_pick<mc_same<Plain, void>, char, Plain>;
  static constexpr unsigned long size = sizeof(Sized), alignment = alignof(Sized),
                                 scalar = mc_contents<Plain>::scalar,
                                 lanes = mc_contents<Plain>::lanes, writable = !mc_same<T, const T>;
};
template <class P>
struct mc_describe {
  static_assert(sizeof(P) == 0, "a buffer parameter must be a pointer or a reference");
};
template <class T>
struct mc_describe<T*> : mc_pointee<T> {
  static constexpr unsigned long reference = 0, form = 0;
  MC_FN T* bind(void* memory) { return static_cast<T*>(memory); }
};
template <class T>
struct mc_describe<T&> : mc_pointee<T> {
  static constexpr unsigned long reference = 1, form = 0;
  MC_FN T& bind(void* memory) { return *static_cast<T*>(memory); }
};

template <class P>
MC_FN mc_plain<P> mc_input(unsigned x, unsigned y = 0, unsigned z = 0) {
  using T = mc_plain<P>;
  using E = mc_element<T>;
  static_assert(mc_rank<E> == mc_integer && mc_lanes<T> <= 3,
                "a built-in input must be a uint or a ushort, or a vector of 2 or 3 of them");
  if constexpr (mc_lanes<T> == 1) {
    return T(x);
  } else if constexpr (mc_lanes<T> == 2) {
    return T(E(x), E(y));
  } else {
    return T(E(x), E(y), E(z));
  }
}

// provides: mc_field
// A member of an argument buffer, or a texture or sampler parameter. `form` is, from its lowest
// bits: 0 for a pointer or else a metalcore::AddressSpace, a texture's type and its access, four
// bits each; and from bit 16 an array's length. `Plain` is the struct that it holds or points to.
#if defined(MC_TARGET_CUDA)
#define MC_OFFSET(Struct, member) __INTADDR__(&((Struct*)0)->member)
#else
#define MC_OFFSET __builtin_offsetof
#endif
template <class M, class = int>
struct mc_field : mc_describe<const M&> {
  static constexpr unsigned long form = 5;
};
template <class T>
struct mc_field<T*> : mc_describe<T*> {};
template <class M>
struct mc_field<M, mc_if<M::mc_form == 4>> : mc_describe<const M&> {
  static constexpr unsigned long form = 4, scalar = 0;
};
template <class M>
struct mc_field<M, mc_if<(M::mc_form & 15) == 3>> : mc_describe<const M&> {
  static constexpr unsigned long form = M::mc_form, writable = form >> 9,
                                 scalar = mc_contents<typename M::mc_channel>::scalar, lanes = 4;
};
template <class M, class Item, unsigned long N, class One = mc_field<mc_plain<Item>>>
struct mc_fields : One {
  static_assert(One::form >> 16 == 0 || N == 1,
                "an argument buffer cannot hold an array of arrays of these");
  static constexpr unsigned long form = One::form | N << 16,
                                 size = One::form ? sizeof(M) : One::size;
  MC_FN const M& bind(void* memory) { return *static_cast<const M*>(memory); }
};
template <class T, unsigned long N>
struct mc_field<T[N], mc_if<mc_contents<mc_plain<T>>::scalar == 1>> : mc_fields<T[N], T, N> {};
template <class M>
struct mc_field<M, mc_if<(M::mc_count > 0) && mc_contents<M>::scalar == 1>>
    : mc_fields<M, typename M::mc_item, M::mc_count> {};
