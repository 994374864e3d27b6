// half and bfloat.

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
// NVRTC does not find `value.operator To` here if the class was named by an alias.
template <class To, class T>
MC_FN constexpr auto mc_narrowed(T value, int) -> decltype((&value)->operator To().bits) {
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
