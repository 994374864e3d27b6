// The common, integer and relational functions.

// provides: MC_NUMBER MC_INTEGER MC_PREDICATE mc_whole mc_unsigned
namespace precise {}
namespace fast {}
template <class... A>
using mc_whole = mc_if<mc_rank<mc_element<mc_any_number<A...>>> == mc_integer, mc_any_number<A...>>;
template <class T>
using mc_unsigned = mc_pick<
    sizeof(T) == 1, unsigned char,
    mc_pick<sizeof(T) == 2, unsigned short, mc_pick<sizeof(T) == 4, unsigned, unsigned long>>>;
template <class T>
using mc_flags = mc_with<T, bool>;

#define MC_PARAMETERS1 T x
#define MC_PARAMETERS2 T x, T y
#define MC_PARAMETERS3 T x, T y, T z
#define MC_LANEWISE(name, count, Domain, Result, ...)    \
  template <class T>                                     \
  MC_FN constexpr auto mc_##name(MC_PARAMETERS##count) { \
    return __VA_ARGS__;                                  \
  }                                                      \
  MC_LIFT(name, mc_##name, count, Domain, Result)
#define MC_NUMBER(name, count, ...)                          \
  MC_LANEWISE(name, count, mc_any_number, T, T(__VA_ARGS__)) \
  namespace precise {                                        \
  using metal::name;                                         \
  }                                                          \
  namespace fast {                                           \
  using metal::name;                                         \
  }
#define MC_INTEGER(name, count, ...) MC_LANEWISE(name, count, mc_whole, T, T(__VA_ARGS__))
#define MC_PREDICATE(name, count, ...) \
  MC_LANEWISE(name, count, mc_any_number, mc_flags<T>, bool(__VA_ARGS__))

// provides: mc_larger mc_smaller
// A NaN loses to a number.
#if defined(MC_TARGET_CUDA)
#define MC_EXTREME(name, op, function, instruction)                                           \
  MC_FN unsigned short name##_half(unsigned short x, unsigned short y) {                      \
    asm(instruction " %0, %0, %1;" : "+h"(x) : "h"(y));                                       \
    return x;                                                                                 \
  }                                                                                           \
  template <class T>                                                                          \
  MC_FN constexpr T name(T x, T y) {                                                          \
    if constexpr (mc_rank<T> == mc_half && __CUDA_ARCH__ >= 800) {                            \
      if (!__builtin_is_constant_evaluated()) return x.bits = name##_half(x.bits, y.bits), x; \
    } else if constexpr (mc_rank<T> > mc_integer) {                                           \
      using Wide = mc_pick<mc_short_float<T>, float, T>;                                      \
      if (!__builtin_is_constant_evaluated()) return T(function(Wide(x), Wide(y)));           \
    }                                                                                         \
    return y op x || x != x ? y : x;                                                          \
  }
#else
#define MC_EXTREME(name, op, function, instruction) \
  template <class T>                                \
  MC_FN constexpr T name(T x, T y) {                \
    return (y op x) | (x != x) ? y : x;             \
  }
#endif
MC_EXTREME(mc_larger, >, ::max, "max.f16")
MC_EXTREME(mc_smaller, <, ::min, "min.f16")

// provides: mc_wide_larger mc_wide_smaller
template <class F>
MC_FN F mc_wide_larger(F x, F y) {
  const F plain = y > x ? y : x;
  return x != x ? y : plain;
}
template <class F>
MC_FN F mc_wide_smaller(F x, F y) {
  const F plain = y < x ? y : x;
  return x != x ? y : plain;
}

// provides: mc_magnitude
template <class T>
MC_FN constexpr T mc_magnitude(T x) {
  if constexpr (mc_rank<T> == mc_integer) {
    return x < T(0) ? T(0 - mc_unsigned<T>(x)) : x;
  } else if constexpr (mc_short_float<T>) {
    x.bits &= 0x7fff;
    return x;
  } else {
    if (__builtin_is_constant_evaluated()) return x <= 0 ? 0 - x : x;
#if defined(MC_TARGET_CUDA)
    return ::fabs(x);
#else
    return sizeof(T) == 4 ? T(__builtin_fabsf(float(x))) : T(__builtin_fabs(x));
#endif
  }
}

// provides: mc_count_ones mc_leading_zeros mc_trailing_zeros
template <class T>
MC_FN constexpr int mc_count_ones(T value) {
  auto x = mc_unsigned<T>(value);
#if defined(MC_TARGET_CUDA)
  if (!__builtin_is_constant_evaluated()) return sizeof(T) == 8 ? __popcll(x) : __popc(unsigned(x));
  int count = 0;
  for (; x; x &= x - 1) ++count;
  return count;
#else
  return sizeof(T) == 8 ? __builtin_popcountl(x) : __builtin_popcount(unsigned(x));
#endif
}
template <class T>
MC_FN constexpr int mc_leading_zeros(T value) {
  auto x = mc_unsigned<T>(value);
  constexpr int width = 8 * sizeof(T);
#if defined(MC_TARGET_CUDA)
  if (!__builtin_is_constant_evaluated())
    return width == 64 ? __clzll(x) : __clz(int(x)) - (32 - width);
  int count = width;
  for (; x; x >>= 1) --count;
  return count;
#else
  return x == 0        ? width
         : width == 64 ? __builtin_clzl(x)
                       : __builtin_clz(unsigned(x)) - (32 - width);
#endif
}
template <class T>
MC_FN constexpr int mc_trailing_zeros(T value) {
  const auto x = mc_unsigned<T>(value);
  return mc_count_ones(mc_unsigned<T>(~x & (x - 1)));
}

// provides: mc_reversed
template <class T>
MC_FN T mc_reversed(T value) {
#if defined(MC_TARGET_CUDA)
  return sizeof(T) == 8 ? T(__brevll(value)) : T(__brev(unsigned(value)) >> (-8 * sizeof(T) & 31));
#else
  using Word = mc_pick<sizeof(T) == 8, unsigned long, unsigned>;
  Word x = sizeof(T) == 8 ? __builtin_bswap64(value) : __builtin_bswap32(unsigned(value));
  x = (x >> 4 & ~Word(0) / 17) | (x & ~Word(0) / 17) << 4;
  x = (x >> 2 & ~Word(0) / 5) | (x & ~Word(0) / 5) << 2;
  x = (x >> 1 & ~Word(0) / 3) | (x & ~Word(0) / 3) << 1;
  return T(x >> 8 * (sizeof(Word) - sizeof(T)));
#endif
}

// provides: mc_high_product
template <class T>
MC_FN T mc_high_product(T x, T y) {
  constexpr bool is_signed = T(-1) < T(0);
  if constexpr (sizeof(T) < 8) {
    using Wide = mc_pick<is_signed, long, unsigned long>;
    return T(Wide(x) * Wide(y) >> 8 * sizeof(T));
  } else {
#if defined(MC_TARGET_CUDA)
    return is_signed ? T(__mul64hi(x, y)) : T(__umul64hi(x, y));
#else
    using Wide = mc_pick<is_signed, __int128, unsigned __int128>;
    return T(Wide(x) * Wide(y) >> 64);
#endif
  }
}

// provides: mc_saturated_sum mc_saturated_difference mc_saturated_mad
template <class T>
MC_FN constexpr T mc_bound(bool upper) {
  const T top = T(mc_unsigned<T>(-1) >> (T(-1) < T(0)));
  return upper ? top : T(~top);
}
template <class T>
MC_FN constexpr T mc_saturated_sum(T x, T y) {
  const T sum = T(mc_unsigned<T>(x) + mc_unsigned<T>(y));
  return (sum < x) != (y < T(0)) ? mc_bound<T>(!(y < T(0))) : sum;
}
template <class T>
MC_FN constexpr T mc_saturated_difference(T x, T y) {
  const T difference = T(mc_unsigned<T>(x) - mc_unsigned<T>(y));
  return (difference > x) != (y < T(0)) ? mc_bound<T>(y < T(0)) : difference;
}
template <class T>
MC_FN T mc_saturated_mad(T x, T y, T z) {
  using U = mc_unsigned<T>;
  const U low = U(1ul * U(x) * U(y) + U(z));
  const T high = T(U(mc_high_product(x, y)) + U(low < U(z)) - U(z < T(0)));
  return high == T(T(low) < T(0) ? -1 : 0) ? T(low) : mc_bound<T>(!(high < T(0)));
}

// provides: mc_rotated
template <class T>
MC_FN constexpr T mc_rotated(T value, T by) {
  constexpr unsigned mask = 8 * sizeof(T) - 1;
  const auto x = mc_unsigned<T>(value);
  return T(x << (unsigned(by) & mask) | x >> (-unsigned(by) & mask));
}

// provides: mc_infinity
template <class T>
MC_FN constexpr T mc_infinity() {
  return T(__builtin_bit_cast(float, 0x7f800000));
}

// provides: mc_smallest_normal
template <class T>
MC_FN constexpr T mc_smallest_normal() {
  return mc_rank<T> == mc_half     ? T(0x1p-14f)
         : mc_rank<T> == mc_double ? T(0x1p-1022)
                                   : T(0x1p-126f);
}

// provides: each
MC_WIDE(abs, 1, (decltype(x))((decltype(x < x))x & 0x7fffffff)) MC_NUMBER(abs, 1, mc_magnitude(x));
MC_WIDE(max, 2, mc_wide_larger(x, y)) MC_NUMBER(max, 2, mc_larger(x, y));
MC_WIDE(min, 2, mc_wide_smaller(x, y)) MC_NUMBER(min, 2, mc_smaller(x, y));
MC_WIDE(clamp, 3, mc_wide_smaller(mc_wide_larger(x, y), z))
MC_NUMBER(clamp, 3, mc_smaller(mc_larger(x, y), z));
MC_NUMBER(max3, 3, mc_larger(mc_larger(x, y), z));
MC_NUMBER(min3, 3, mc_smaller(mc_smaller(x, y), z));
MC_NUMBER(median3, 3, mc_larger(mc_smaller(x, y), mc_smaller(mc_larger(x, y), z)));
MC_INTEGER(addsat, 2, mc_saturated_sum(x, y));
MC_INTEGER(subsat, 2, mc_saturated_difference(x, y));
MC_INTEGER(madsat, 3, mc_saturated_mad(x, y, z));
MC_INTEGER(clz, 1, mc_leading_zeros(x));
MC_INTEGER(ctz, 1, mc_trailing_zeros(x));
MC_INTEGER(popcount, 1, mc_count_ones(x));
MC_INTEGER(reverse_bits, 1, mc_reversed(x));
MC_INTEGER(rotate, 2, mc_rotated(x, y));
MC_INTEGER(hadd, 2, (x >> 1) + (y >> 1) + (x & y & 1));
MC_INTEGER(rhadd, 2, (x >> 1) + (y >> 1) + ((x | y) & 1));
MC_INTEGER(mulhi, 2, mc_high_product(x, y));
MC_INTEGER(madhi, 3, mc_unsigned<T>(mc_high_product(x, y)) + mc_unsigned<T>(z));
MC_INTEGER(mul24, 2, mc_unsigned<T>(x) * mc_unsigned<T>(y));
MC_INTEGER(mad24, 3, mc_unsigned<T>(x) * mc_unsigned<T>(y) + mc_unsigned<T>(z));
MC_PREDICATE(isnan, 1, x != x);
MC_PREDICATE(isinf, 1, mc_rank<T> != mc_integer && mc_magnitude(x) == mc_infinity<mc_as_real<T>>());
MC_PREDICATE(isfinite, 1, mc_magnitude(x) < mc_infinity<mc_as_real<T>>());
MC_PREDICATE(isnormal, 1, isfinite(x) && mc_magnitude(x) >= mc_smallest_normal<T>());
MC_PREDICATE(isordered, 2, x == x && y == y);
MC_PREDICATE(isunordered, 2, x != x || y != y);
MC_PREDICATE(signbit, 1, __builtin_bit_cast(mc_unsigned<T>, x) >> (8 * sizeof(T) - 1));

// provides: absdiff
template <class T>
MC_FN constexpr mc_unsigned<T> mc_absdiff(T x, T y) {
  return mc_unsigned<T>(mc_larger(x, y)) - mc_unsigned<T>(mc_smaller(x, y));
}
template <class T>
using mc_distances = mc_with<T, mc_unsigned<mc_element<T>>>;
MC_LIFT(absdiff, mc_absdiff, 2, mc_whole, mc_distances<T>)

// provides: extract_bits
template <class A, class T = mc_whole<A>>
MC_FN constexpr T extract_bits(A x, unsigned offset, unsigned bits) {
  using E = mc_element<T>;
  constexpr unsigned width = 8 * sizeof(E);
  if (bits == 0) return T(0);
  return T(T(mc_with<T, mc_unsigned<E>>(x) << ((width - offset - bits) % width)) >>
           ((width - bits) % width));
}

// provides: insert_bits
template <class A, class B, class T = mc_whole<A, B>>
MC_FN constexpr T insert_bits(A base, B insert, unsigned offset, unsigned bits) {
  using E = mc_element<T>;
  const E mask = E((bits >= 64 ? ~0ul : (1ul << bits) - 1) << offset % 64);
  return T((T(base) & E(~mask)) | (T(T(insert) << offset % (8 * sizeof(E))) & mask));
}

// provides: select
template <class A, class B, class C, class M = mc_common<A, B>,
          class T = mc_pick<(mc_lanes<C> > 1), mc_with<C, mc_element<M>>, M>>
MC_FN constexpr T select(A otherwise, B chosen, C condition) {
  if constexpr (mc_lanes<C> <= 1) {
    return condition ? T(chosen) : T(otherwise);
  } else if constexpr (mc_lanes<C> > 4) {
    return T::mc_select(T(otherwise), T(chosen), condition);
  } else {
    const auto pick = [](auto a, auto b, bool c) MC_LAMBDA { return c ? b : a; };
    return mc_map<T>(pick, T(otherwise), T(chosen), condition);
  }
}

// provides: all any
#define MC_ACROSS(name, op)                                       \
  template <class... A, class T = mc_any_number<A...>>            \
  MC_FN constexpr bool name(A... flags) {                         \
    const T v(flags...);                                          \
    if constexpr (mc_lanes<T> == 1) {                             \
      return bool(v);                                             \
    } else {                                                      \
      bool result = bool(v[0]);                                   \
      MC_UNROLL                                                   \
      for (int i = 1; i < mc_lanes<T>; ++i) result op bool(v[i]); \
      return result;                                              \
    }                                                             \
  }
MC_ACROSS(all, &=)
MC_ACROSS(any, |=)
