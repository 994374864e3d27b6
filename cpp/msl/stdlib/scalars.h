// The traits of scalars and vectors that every other piece builds on.
//
// The files of this folder are cut into pieces at `provides:` comments, and a kernel gets only the
// pieces that it names, directly or through another piece. Under `provides: each`, every statement
// is a piece, named by the word after its first parenthesis. Pieces land in
// namespace metal. Types live in mc_types, so that argument-dependent lookup finds their operators
// and, as with Metal's built-in types, no functions.

// provides: always
#if !defined(MC_TARGET_CUDA)
#pragma GCC diagnostic ignored "-Wnarrowing"
#endif
#define MC_FN static MC_INLINE
#define MC_PRAGMA(text) _Pragma(#text)
#if defined(MC_FIBERS) && MC_FIBERS
// Switching fibers is what such a kernel spends its time on, and unrolling only slows its build.
#define MC_UNROLL
#define MC_UNROLL_BY(count)
#elif defined(MC_TARGET_CUDA) || defined(__clang__)
#define MC_UNROLL _Pragma("unroll")
#define MC_UNROLL_BY(count) MC_PRAGMA(unroll count)
#else
#define MC_UNROLL _Pragma("GCC unroll 16")
#define MC_UNROLL_BY(count) MC_PRAGMA(GCC unroll count)
#endif

// Says that no turn of a loop reads what another writes.
#if defined(MC_TARGET_CUDA) || (defined(MC_FIBERS) && MC_FIBERS)
#define MC_INDEPENDENT
#elif defined(__clang__)
#define MC_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define MC_INDEPENDENT _Pragma("GCC ivdep")
#endif
#if defined(__clang__) && !defined(MC_TARGET_CUDA)
#pragma clang diagnostic ignored "-Winvalid-constexpr"
#if defined(__F16C__) || defined(__aarch64__)
#define MC_NATIVE_HALF 1
#endif
#endif

// g++ does not vectorise its own conversions, so it gets them only where threads are no loop.
#if defined(MC_NATIVE_HALF) || (defined(__F16C__) && defined(MC_FIBERS) && MC_FIBERS)
#define MC_SCALAR_HALF 1
#endif

// MC_VOLATILE is defined where the source has that word. Metal's half and vectors are built in, and
// so can be read and written when volatile.
#if defined(MC_VOLATILE)
#define MC_VOLATILE_ACCESS(Self, Word, count)                                            \
  template <class V, mc_if<mc_same<const V, const volatile Self>, char> = 0>             \
  MC_INLINE Self(V& from) {                                                              \
    for (int i = 0; i < count; ++i) ((Word*)this)[i] = ((const volatile Word*)&from)[i]; \
  }                                                                                      \
  template <int = 0>                                                                     \
  MC_INLINE void operator=(const Self& from) volatile {                                  \
    for (int i = 0; i < count; ++i) ((volatile Word*)this)[i] = ((const Word*)&from)[i]; \
  }
#else
#define MC_VOLATILE_ACCESS(Self, Word, count)
#endif

namespace mc_types {
struct half;
struct bfloat;
template <class T, int N, bool Packed = false>
struct vec;

template <bool>
struct mc_when {};
template <>
struct mc_when<true> {
  template <class T>
  using type = T;
};
template <bool B, class T = int>
using mc_if = typename mc_when<B>::template type<T>;

template <bool>
struct mc_branch {
  template <class A, class B>
  using type = A;
};
template <>
struct mc_branch<false> {
  template <class A, class B>
  using type = B;
};
template <bool C, class A, class B>
using mc_pick = typename mc_branch<C>::template type<A, B>;

template <class A, class B>
constexpr bool mc_same = false;
template <class A>
constexpr bool mc_same<A, A> = true;

template <class T>
T mc_value();

template <class T>
struct mc_strip {
  using type = T;
};
template <class T>
struct mc_strip<const T> : mc_strip<T> {};
template <class T>
struct mc_strip<volatile T> : mc_strip<T> {};
template <class T>
struct mc_strip<const volatile T> : mc_strip<T> {};
template <class T>
struct mc_strip<T&> : mc_strip<T> {};
template <class T>
struct mc_strip<T&&> : mc_strip<T> {};
template <class T>
using mc_plain = typename mc_strip<T>::type;

// The order in which scalars convert in mixed arithmetic; 0 for a type that is no scalar.
enum { mc_integer = 1, mc_half, mc_bfloat, mc_float, mc_double };
template <class T>
constexpr int mc_rank = __is_enum(T) ? mc_integer : 0;
#define MC_RANK(T, rank) \
  template <>            \
  constexpr int mc_rank<T> = rank
MC_RANK(bool, mc_integer);
MC_RANK(char, mc_integer);
MC_RANK(signed char, mc_integer);
MC_RANK(unsigned char, mc_integer);
MC_RANK(short, mc_integer);
MC_RANK(unsigned short, mc_integer);
MC_RANK(int, mc_integer);
MC_RANK(unsigned, mc_integer);
MC_RANK(long, mc_integer);
MC_RANK(unsigned long, mc_integer);
MC_RANK(long long, mc_integer);
MC_RANK(unsigned long long, mc_integer);
MC_RANK(half, mc_half);
MC_RANK(bfloat, mc_bfloat);
MC_RANK(float, mc_float);
MC_RANK(double, mc_double);
template <class T>
constexpr bool mc_short_float = mc_rank<T> == mc_half || mc_rank<T> == mc_bfloat;

// `lanes` is 1 for a scalar and 0 for what is neither a scalar nor a vector.
template <class T>
struct mc_shape {
  static constexpr int lanes = mc_rank<T> != 0;
  using element = T;
  template <class U>
  using with = U;
};
template <class T, int N, bool Packed>
struct mc_shape<vec<T, N, Packed>> {
  static constexpr int lanes = N;
  using element = T;
  template <class U>
  using with = vec<U, N>;
};
template <class T>
constexpr int mc_lanes = mc_shape<T>::lanes;
template <class T>
using mc_element = typename mc_shape<T>::element;
template <class T, class U>
using mc_with = typename mc_shape<T>::template with<U>;

// The type that two operands meet in; absent where they do not.
template <class A, class B, int LanesA = mc_lanes<A>, int LanesB = mc_lanes<B>>
struct mc_meet {};
template <class A, class B, bool Integers>
struct mc_meet_scalars {
  using type = mc_pick<mc_rank<A> + mc_rank<B> == mc_half + mc_bfloat && mc_short_float<A>, float,
                       mc_pick<(mc_rank<A> >= mc_rank<B>), A, B>>;
};
template <class A, class B>
struct mc_meet_scalars<A, B, true> {
  using type = decltype(mc_value<A>() + mc_value<B>());
};
template <class A>
struct mc_meet_scalars<A, A, true> {
  using type = A;
};
template <class A, class B>
struct mc_meet<A, B, 1, 1>
    : mc_meet_scalars<A, B, mc_rank<A> == mc_integer && mc_rank<B> == mc_integer> {};
template <class T, int N, bool P, class B>
struct mc_meet<vec<T, N, P>, B, N, 1> {
  using type = vec<T, N>;
};
template <class A, class T, int N, bool P>
struct mc_meet<A, vec<T, N, P>, 1, N> {
  using type = vec<T, N>;
};
template <class T, int N, bool P, bool Q>
struct mc_meet<vec<T, N, P>, vec<T, N, Q>, N, N> {
  using type = vec<T, N>;
};
template <class A, class B>
using mc_common = typename mc_meet<A, B>::type;
}  // namespace mc_types
using namespace mc_types;

// provides: as_type
template <class To, class From>
MC_FN constexpr To as_type(From value) {
  static_assert(sizeof(To) == sizeof(From), "as_type needs two types of the same size");
  return __builtin_bit_cast(To, value);
}
