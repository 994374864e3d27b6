// half, bfloat and the traits that every other piece builds on.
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

// provides: mc_narrow_bits
namespace mc_types {
// Masks, not `?:`: of those g++ makes branches that it then cannot vectorise.
MC_FN constexpr int mc_below(int a, int b) { return (a - b) >> 31; }

// Rounds to nearest even. Adding a power of two 2^13 times the value's leaves a half's 11 digits
// at the bottom of the sum, and below 2^-14 that power stays put, as a subnormal's unit does.
MC_FN constexpr unsigned short mc_narrow_bits(float value) {
  const int bits = __builtin_bit_cast(int, value), size = bits & 0x7fffffff;
  const int finite = 0x47800000 + ((size - 0x47800000) & mc_below(size, 0x47800000));
  const int exponent =
      (finite - ((finite - 0x38800000) & mc_below(finite, 0x38800000))) & 0x7f800000;
  const int power = exponent + (13 << 23);
  const float sum = __builtin_bit_cast(float, finite) + __builtin_bit_cast(float, power);
  const int rounded = __builtin_bit_cast(int, sum) - power + ((exponent - 0x38800000) >> 13);
  return (unsigned short)(rounded | (mc_below(0x7f800000, size) & 0x200) | (bits >> 16 & 0x8000));
}

MC_FN constexpr float mc_widen_bits(unsigned short half_bits) {
  const int size = half_bits & 0x7fff, tiny = mc_below(size, 0x400);
  const int subnormal = __builtin_bit_cast(int, float(size) * 0x1p-24f);
  const int normal = (size << 13) + 0x38000000 + (mc_below(0x7bff, size) & 0x38000000);
  const unsigned magnitude = (subnormal & tiny) | (normal & ~tiny);
  return __builtin_bit_cast(float, magnitude | unsigned(half_bits ^ size) << 16);
}
}  // namespace mc_types

// provides: mc_round_to_odd mc_narrowed
namespace mc_types {
// A float from which one more rounding, to a shorter type, is the right rounding of `value`.
template <class T>
MC_FN constexpr float mc_round_to_odd(T value) {
  if constexpr (mc_rank<T> == mc_double) {
    const float near = float(value);
    if (!(near < value || near > value)) return near;
    const bool beyond = value < 0 ? near < value : near > value;
    return __builtin_bit_cast(float, (__builtin_bit_cast(unsigned, near) - beyond) | 1u);
  } else {
    return float(value);
  }
}

// A class's own conversion to a short float comes first: going through float would round twice.
template <class To, class T>
MC_FN constexpr auto mc_narrowed(T value, int) -> decltype(value.operator To().bits) {
  return value.operator To().bits;
}
template <class To, class T>
MC_FN constexpr unsigned short mc_narrowed(T value, long) {
  return To::narrow(static_cast<float>(value));
}
}  // namespace mc_types

// provides: half
namespace mc_types {
struct half {
  unsigned short bits;

  half() = default;
  template <class T, mc_if<mc_rank<T> != 0 && !mc_short_float<T>> = 0>
  MC_INLINE constexpr half(T value) : bits(narrow(mc_round_to_odd(value))) {}
  template <class T, mc_if<mc_rank<T> == mc_bfloat || (!mc_rank<T> && __is_class(T)), long> = 0,
            class = decltype(static_cast<float>(mc_value<T>())), mc_if<!__is_base_of(half, T)> = 0>
  MC_INLINE constexpr explicit half(T value) : bits(mc_narrowed<half>(value, 0)) {}
  MC_INLINE constexpr operator float() const { return widen(bits); }
  MC_VOLATILE_ACCESS(half, unsigned short, 1)
#if defined(MC_VOLATILE)
  MC_INLINE operator float() const volatile { return widen(bits); }
#endif

  MC_FN constexpr unsigned short narrow(float value) {
#if defined(MC_TARGET_CUDA) || defined(MC_SCALAR_HALF)
    if (!__builtin_is_constant_evaluated()) return hardware_narrow(value);
#endif
    return mc_narrow_bits(value);
  }
  MC_FN constexpr float widen(unsigned short bits) {
#if defined(MC_TARGET_CUDA) || defined(MC_SCALAR_HALF)
    if (!__builtin_is_constant_evaluated()) return hardware_widen(bits);
#endif
    return mc_widen_bits(bits);
  }
#if defined(MC_TARGET_CUDA)
  MC_FN unsigned short hardware_narrow(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }
  MC_FN float hardware_widen(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
#elif defined(MC_SCALAR_HALF)
  MC_FN unsigned short hardware_narrow(float value) {
    return __builtin_bit_cast(unsigned short, _Float16(value));
  }
  MC_FN float hardware_widen(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
#endif
};

#if defined(MC_TARGET_CUDA)
// Without a rounding mode the assembler may fuse a product into a sum, as Metal's compiler may.
#if defined(MC_NO_CONTRACTION)
#define MC_HALF_ROUNDING ".rn"
#else
#define MC_HALF_ROUNDING ""
#endif
#define MC_HALF_INSTRUCTION(op, name)                                                             \
  MC_FN half mc_half_##name(half a, half b) {                                                     \
    half r;                                                                                       \
    asm(#name MC_HALF_ROUNDING ".f16 %0, %1, %2;" : "=h"(r.bits) : "h"(a.bits), "h"(b.bits));     \
    return r;                                                                                     \
  }                                                                                               \
  template <class T, mc_if<mc_same<T, half>> = 0>                                                 \
  MC_FN constexpr half operator op(T a, T b) {                                                    \
    return __builtin_is_constant_evaluated() ? half(float(a) op float(b)) : mc_half_##name(a, b); \
  }
MC_HALF_INSTRUCTION(+, add)
MC_HALF_INSTRUCTION(-, sub)
MC_HALF_INSTRUCTION(*, mul)
#endif
using mc_half_needs = mc_short_arithmetic;
}  // namespace mc_types

// provides: bfloat
namespace mc_types {
struct bfloat {
  unsigned short bits;

  bfloat() = default;
  template <class T, mc_if<mc_rank<T> != 0 && !mc_short_float<T>> = 0>
  MC_INLINE constexpr bfloat(T value) : bits(narrow(mc_round_to_odd(value))) {}
  template <class T, mc_if<mc_rank<T> == mc_half || (!mc_rank<T> && __is_class(T)), long> = 0,
            class = decltype(static_cast<float>(mc_value<T>())),
            mc_if<!__is_base_of(bfloat, T)> = 0>
  MC_INLINE constexpr explicit bfloat(T value) : bits(mc_narrowed<bfloat>(value, 0)) {}
  MC_INLINE constexpr operator float() const {
    return __builtin_bit_cast(float, unsigned(bits) << 16);
  }
  MC_VOLATILE_ACCESS(bfloat, unsigned short, 1)
#if defined(MC_VOLATILE)
  MC_INLINE operator float() const volatile { return bfloat(*this); }
#endif

  MC_FN constexpr unsigned short narrow(float value) {
#if defined(MC_TARGET_CUDA) && __CUDA_ARCH__ >= 800
    if (!__builtin_is_constant_evaluated()) return hardware_narrow(value);
#endif
    const unsigned bits = __builtin_bit_cast(unsigned, value);
    const bool nan = (bits & 0x7fffffff) > 0x7f800000;
    return (unsigned short)((nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  }
#if defined(MC_TARGET_CUDA) && __CUDA_ARCH__ >= 800
  MC_FN unsigned short hardware_narrow(float value) {
    unsigned short bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }
#endif
};
using mc_bfloat_needs = mc_short_arithmetic;
}  // namespace mc_types

// provides: mc_short_arithmetic
namespace mc_types {
struct mc_short_arithmetic;

// Scalar arithmetic with a half or a bfloat in it: done in float, then rounded once.
template <class A, class B>
using mc_short_result =
    mc_if<mc_lanes<A> == 1 && mc_lanes<B> == 1 && (mc_short_float<A> || mc_short_float<B>),
          mc_common<A, B>>;
template <class R, class T>
MC_FN constexpr auto mc_operand(T value) {
  if constexpr (mc_short_float<R>) {
    return float(R(value));
  } else {
    return R(value);
  }
}

#define MC_SHORT_ARITHMETIC(op)                                                         \
  template <class A, class B, class R = mc_short_result<A, B>>                          \
  MC_FN constexpr R operator op(A a, B b) {                                             \
    return R(mc_operand<R>(a) op mc_operand<R>(b));                                     \
  }                                                                                     \
  template <class A, class B, class = mc_short_result<mc_plain<A>, B>>                  \
  MC_FN constexpr mc_if<mc_short_float<mc_plain<A>>, A&> operator op## = (A & a, B b) { \
    return a = mc_plain<A>(a op b), a;                                                  \
  }
MC_SHORT_ARITHMETIC(+)
MC_SHORT_ARITHMETIC(-)
MC_SHORT_ARITHMETIC(*)
MC_SHORT_ARITHMETIC(/)

#define MC_SHORT_COMPARISON(op)                                \
  template <class A, class B, class R = mc_short_result<A, B>> \
  MC_FN constexpr bool operator op(A a, B b) {                 \
    return mc_operand<R>(a) op mc_operand<R>(b);               \
  }
MC_SHORT_COMPARISON(==)
MC_SHORT_COMPARISON(!=)
MC_SHORT_COMPARISON(<)
MC_SHORT_COMPARISON(>)
MC_SHORT_COMPARISON(<=)
MC_SHORT_COMPARISON(>=)

template <class T, mc_if<mc_short_float<T>> = 0>
MC_FN constexpr T operator-(T a) {
  a.bits ^= 0x8000;
  return a;
}
template <class T, mc_if<mc_short_float<T>> = 0>
MC_FN constexpr T operator+(T a) {
  return a;
}

#define MC_STEP(op, by)                                                \
  template <class T>                                                   \
  MC_FN constexpr mc_if<mc_short_float<T>, T&> operator op(T& a) {     \
    return a += by;                                                    \
  }                                                                    \
  template <class T>                                                   \
  MC_FN constexpr mc_if<mc_short_float<T>, T> operator op(T& a, int) { \
    const T before = a;                                                \
    a += by;                                                           \
    return before;                                                     \
  }
MC_STEP(++, 1)
MC_STEP(--, -1)
}  // namespace mc_types

// provides: as_type
template <class To, class From>
MC_FN constexpr To as_type(From value) {
  static_assert(sizeof(To) == sizeof(From), "as_type needs two types of the same size");
  return __builtin_bit_cast(To, value);
}

// provides: mc_arm
// What an arm of `?:`, of type A, is cast to when the other is of type B. C++ finds the choice
// between a half and a float ambiguous, and a bit-field binds to no reference.
template <class A, class B, class X = mc_plain<A>, class Y = mc_plain<B>,
          bool Scalars = mc_rank<X> && mc_rank<Y>>
struct mc_arm_of {
  using type = A;
};
template <class A, class B, class X, class Y>
struct mc_arm_of<A, B, X, Y, true> {
  using type = mc_pick<mc_short_float<X> || mc_short_float<Y>, mc_common<X, Y>, X>;
};
template <class T, class X>
struct mc_arm_of<T&, T&, X, X, true> {
  using type = T&;
};
template <class B, class T>
struct mc_arm_of<int, B, int, T*, false> {
  using type = T*;
};
template <class A, class B>
using mc_arm = typename mc_arm_of<A, B>::type;

// Only ever unevaluated: `mc_either(a, b)` has the type of `c ? a : b`.
template <class A, class B>
auto mc_either(A&& a, B&& b)
    -> decltype(true ? (mc_arm<A, B>)mc_value<A>() : (mc_arm<B, A>)mc_value<B>());

// provides: mc_divisor
// On a GPU an integer divided by zero is some value; a CPU traps, and its compilers delete the
// code.
template <class T>
MC_FN constexpr T mc_divisor(T value) {
#if defined(MC_TARGET_CPU)
  if constexpr (mc_rank<T> == mc_integer && !__is_enum(T)) return value == 0 ? T(1) : value;
#endif
  return value;
}

// provides: mc_shift
// A shift's amount counts modulo the width of what is shifted, where C++ leaves it undefined.
namespace mc_types {
template <class U>
struct mc_amount {
  U value;
};
#define MC_MODULAR_SHIFT(op)                                     \
  template <class A, class U>                                    \
  MC_FN constexpr auto operator op(A a, mc_amount<U> n) {        \
    if constexpr (mc_lanes<A> > 1) {                             \
      return a op n.value;                                       \
    } else {                                                     \
      return a op(unsigned(n.value) & (8 * sizeof(+a) - 1));     \
    }                                                            \
  }                                                              \
  template <class A, class U>                                    \
  MC_FN constexpr A&& operator op## = (A && a, mc_amount<U> n) { \
    return a = a op n, static_cast<A&&>(a);                      \
  }
MC_MODULAR_SHIFT(<<)
MC_MODULAR_SHIFT(>>)
}  // namespace mc_types
template <class U>
MC_FN constexpr auto mc_shift(U amount) {
  if constexpr (mc_lanes<U> == 1) {
    return mc_amount<U>{amount};
  } else {
    return amount;
  }
}

// provides: mc_dependent
template <class Owner, class T>
using mc_dependent = typename mc_branch<mc_same<Owner*, Owner*>>::template type<T, T>;
