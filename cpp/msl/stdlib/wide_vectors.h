// vec<T, 8> and longer, as the CPU compiler's own vector types: the METALCORE_WIDE_VECTORS
// extension. They need only their element's alignment, so any element of a buffer can start one.

// provides: mc_wide_vectors mc_native
#if defined(MC_TARGET_CPU)
namespace mc_types {
template <class T, int N>
struct mc_register {
  typedef T type __attribute__((vector_size(sizeof(T) * N)));
  typedef T unaligned __attribute__((vector_size(sizeof(T) * N), aligned(sizeof(T))));
};
template <class T, int N>
using mc_native = typename mc_register<T, N>::type;

template <class T, int N, bool Packed>
struct vec {
  static_assert(N >= 8 && (N & (N - 1)) == 0, "a vector has 2, 3 or 4 components, or 8, 16 or 32");
  using Lane =
      mc_pick<mc_short_float<T>, unsigned short, mc_pick<mc_same<T, bool>, signed char, T>>;
  using Native = mc_native<Lane, N>;
  // What arithmetic is done in.
  using Value = mc_pick<mc_short_float<T>, float, Lane>;
  using Values = mc_native<Value, N>;
  using Mask = mc_native<
      mc_pick<sizeof(Lane) == 8, long,
              mc_pick<sizeof(Lane) == 4, int, mc_pick<sizeof(Lane) == 2, short, signed char>>>,
      N>;

  typename mc_register<Lane, N>::unaligned lanes;

  vec() = default;
  template <class S, mc_if<mc_rank<S> != 0> = 0>
  MC_INLINE vec(S s) : lanes(__builtin_bit_cast(Lane, T(s)) - Native{}) {}
  template <class... A, mc_if<(sizeof...(A) > 1) && mc_total_lanes<A...> == N> = 0>
  MC_INLINE vec(A... parts) : lanes{} {
    int at = 0;
    (mc_append(at, parts), ...);
  }
  MC_INLINE vec(const vec<T, N, !Packed>& v) : lanes(v.lanes) {}
  template <class U, bool P, mc_if<!mc_same<T, U>> = 0>
  MC_INLINE explicit vec(vec<U, N, P> v) {
    if constexpr (mc_same<T, bool>) {
      *this = mc_of_mask(v.mc_values() != 0);
    } else if constexpr (mc_short_float<T> && mc_same<U, double>) {
      for (int i = 0; i < N; ++i) (*this)[i] = T(v[i]);
    } else if constexpr (sizeof(v.mc_values()[0]) < 4 && mc_rank<Value> >= mc_float) {
      *this = mc_of(__builtin_convertvector(v.template mc_widened<int>(), Values));
    } else {
      *this = mc_of(v.template mc_widened<Value>());
    }
  }

  MC_INLINE T& operator[](int i) { return static_cast<T*>(static_cast<void*>(this))[i]; }
  MC_INLINE T operator[](int i) const { return __builtin_bit_cast(T, Lane(lanes[i])); }
  template <int I>
  MC_INLINE T mc_lane() const {
    return (*this)[I];
  }

  template <class A>
  MC_INLINE void mc_append(int& at, A part) {
    if constexpr (mc_lanes<A> > 1) {
      MC_UNROLL
      for (int i = 0; i < mc_lanes<A>; ++i) mc_append(at, part[i]);
    } else {
      lanes[at++] = __builtin_bit_cast(Lane, T(part));
    }
  }

  // g++ converts lane by lane unless it is given one instruction's worth.
  template <class U>
  MC_INLINE mc_native<U, N> mc_widened() const {
#if !defined(__clang__) && defined(__AVX2__)
    if constexpr (sizeof(U) == 4 && mc_rank<U> == mc_integer && sizeof(Value) < 4 && N == 8) {
      constexpr bool is_signed = Value(-1) < 0;
      if constexpr (sizeof(Value) == 1) {
        const auto bytes = (mc_native<char, 16>)mc_native<long, 2>{__builtin_bit_cast(long, lanes)};
        return (mc_native<U, N>)(is_signed ? __builtin_ia32_pmovsxbd256(bytes)
                                           : __builtin_ia32_pmovzxbd256(bytes));
      } else {
        const auto words = (mc_native<short, 8>)lanes;
        return (mc_native<U, N>)(is_signed ? __builtin_ia32_pmovsxwd256(words)
                                           : __builtin_ia32_pmovzxwd256(words));
      }
    }
#endif
#if !defined(__clang__) && defined(__AVX512F__)
    if constexpr (sizeof(U) == 4 && mc_rank<U> == mc_integer && sizeof(Value) < 4 && N == 16) {
      constexpr bool is_signed = Value(-1) < 0;
      constexpr mc_native<int, N> none = {};
      if constexpr (sizeof(Value) == 1) {
        const auto bytes = (mc_native<char, N>)lanes;
        return (mc_native<U, N>)(is_signed ? __builtin_ia32_pmovsxbd512_mask(bytes, none, -1)
                                           : __builtin_ia32_pmovzxbd512_mask(bytes, none, -1));
      } else {
        const auto words = (mc_native<short, N>)lanes;
        return (mc_native<U, N>)(is_signed ? __builtin_ia32_pmovsxwd512_mask(words, none, -1)
                                           : __builtin_ia32_pmovzxwd512_mask(words, none, -1));
      }
    }
#endif
    return __builtin_convertvector(mc_values(), mc_native<U, N>);
  }

  MC_INLINE Values mc_values() const {
    if constexpr (mc_rank<T> == mc_bfloat) {
      const auto words = __builtin_bit_cast(vec<unsigned short, N>, *this);
      return (Values)(words.template mc_widened<unsigned>() << 16);
    } else if constexpr (mc_rank<T> == mc_half) {
#if defined(MC_NATIVE_HALF)
      return __builtin_convertvector((mc_native<mc_pick<true, _Float16, T>, N>)lanes, Values);
#else
      Values result;
#if defined(__AVX512F__)
      if constexpr (N == 16)
        return __builtin_ia32_vcvtph2ps512_mask((mc_native<short, N>)lanes, Values{}, -1, 4);
#endif
#if defined(__F16C__)
      MC_UNROLL
      for (int i = 0; i < N / 8; ++i) {
        const auto part = ((const typename mc_register<short, 8>::unaligned*)&lanes)[i];
        ((mc_native<float, 8>*)&result)[i] = __builtin_ia32_vcvtph2ps256(part);
      }
#else
      for (int i = 0; i < N; ++i) result[i] = (*this)[i];
#endif
      return result;
#endif
    } else {
      return lanes;
    }
  }

  MC_FN vec mc_of(Values values) {
    vec v;
    if constexpr (!mc_short_float<T>) {
      v.lanes = values;
#if defined(MC_NATIVE_HALF)
    } else if constexpr (mc_rank<T> == mc_half) {
      v.lanes = (Native) __builtin_convertvector(values, mc_native<mc_pick<true, _Float16, T>, N>);
#elif defined(__F16C__)
#if defined(__AVX512F__)
    } else if constexpr (mc_rank<T> == mc_half && N == 16) {
      v.lanes = (Native)__builtin_ia32_vcvtps2ph512_mask(values, 0, mc_native<short, N>{}, -1);
#endif
    } else if constexpr (mc_rank<T> == mc_half) {
      MC_UNROLL
      for (int i = 0; i < N / 8; ++i) {
        ((typename mc_register<short, 8>::unaligned*)&v.lanes)[i] =
            __builtin_ia32_vcvtps2ph256(((mc_native<float, 8>*)&values)[i], 0);
      }
#endif
    } else {
      for (int i = 0; i < N; ++i) v[i] = T(values[i]);
    }
    return v;
  }

  template <class M>
  MC_FN vec mc_of_mask(M mask) {
#if !defined(__clang__) && defined(__AVX512F__)
    if constexpr (sizeof(M) == 64 && N == 16) {
      return mc_of(
          (Values)__builtin_ia32_pmovdb512_mask((mc_native<int, N>)mask, mc_native<char, N>{}, -1) &
          1);
    }
#endif
    return mc_of(__builtin_convertvector(mask, Values) & 1);
  }

  MC_FN vec mc_select(vec otherwise, vec chosen, vec<bool, N> condition) {
    const Mask mask = condition.template mc_widened<mc_plain<decltype(Mask{}[0])>>() != 0;
    otherwise.lanes = mask ? chosen.lanes : otherwise.lanes;
    return otherwise;
  }

  MC_FN vec mc_fma(vec a, vec b, vec c) {
#if __has_builtin(__builtin_elementwise_fma)
    return mc_of(__builtin_elementwise_fma(a.mc_values(), b.mc_values(), c.mc_values()));
#else
#if defined(__AVX512F__)
    if constexpr (sizeof(vec) == 64 && sizeof(T) == 4) {
      return mc_of(__builtin_ia32_vfmaddps512_mask(a.lanes, b.lanes, c.lanes, -1, 4));
    } else if constexpr (sizeof(vec) == 64) {
      return mc_of(__builtin_ia32_vfmaddpd512_mask(a.lanes, b.lanes, c.lanes, -1, 4));
    }
#endif
#if defined(__FMA__)
    using Part = typename mc_register<T, 32 / sizeof(T)>::unaligned;
    MC_UNROLL
    for (int i = 0; i < int(sizeof(vec) / 32); ++i) {
      const Part x = ((Part*)&a.lanes)[i], y = ((Part*)&b.lanes)[i], z = ((Part*)&c.lanes)[i];
      if constexpr (sizeof(T) == 4) {
        ((Part*)&c.lanes)[i] = __builtin_ia32_vfmaddps256(x, y, z);
      } else {
        ((Part*)&c.lanes)[i] = __builtin_ia32_vfmaddpd256(x, y, z);
      }
    }
#else
    MC_UNROLL
    for (int i = 0; i < N; ++i) {
      c.lanes[i] = sizeof(T) == 4 ? __builtin_fmaf(a.lanes[i], b.lanes[i], c.lanes[i])
                                  : __builtin_fma(a.lanes[i], b.lanes[i], c.lanes[i]);
    }
#endif
    return c;
#endif
  }
};

template <class A, class B>
using mc_wide_result = mc_if<(mc_lanes<A> > 4 || mc_lanes<B> > 4), mc_common<A, B>>;

#define MC_WIDE_ARITHMETIC(op)                             \
  template <class A, class B>                              \
  MC_FN mc_wide_result<A, B> operator op(A a, B b) {       \
    using V = mc_common<A, B>;                             \
    return V::mc_of(V(a).mc_values() op V(b).mc_values()); \
  }
MC_WIDE_ARITHMETIC(+)
MC_WIDE_ARITHMETIC(-)
MC_WIDE_ARITHMETIC(*)
MC_WIDE_ARITHMETIC(/)
MC_WIDE_ARITHMETIC(%)
MC_WIDE_ARITHMETIC(&)
MC_WIDE_ARITHMETIC(|)
MC_WIDE_ARITHMETIC(^)

#define MC_WIDE_SHIFT(op)                                                         \
  template <class T, int N, bool P, class B, mc_if<(N > 4 && mc_lanes<B>)> = 0>   \
  MC_FN vec<T, N> operator op(vec<T, N, P> a, B b) {                              \
    using V = vec<T, N>;                                                          \
    if constexpr (mc_lanes<B> == 1) {                                             \
      return V::mc_of(a.mc_values() op T(b & (8 * sizeof(T) - 1)));               \
    } else {                                                                      \
      return V::mc_of(a.mc_values() op(V(b).mc_values() & T(8 * sizeof(T) - 1))); \
    }                                                                             \
  }
MC_WIDE_SHIFT(<<)
MC_WIDE_SHIFT(>>)

#define MC_WIDE_COMPARISON(op)                                                 \
  template <class A, class B>                                                  \
  MC_FN mc_with<mc_wide_result<A, B>, bool> operator op(A a, B b) {            \
    using V = mc_common<A, B>;                                                 \
    return mc_with<V, bool>::mc_of_mask(V(a).mc_values() op V(b).mc_values()); \
  }
MC_WIDE_COMPARISON(==)
MC_WIDE_COMPARISON(!=)
MC_WIDE_COMPARISON(<)
MC_WIDE_COMPARISON(>)
MC_WIDE_COMPARISON(<=)
MC_WIDE_COMPARISON(>=)
MC_WIDE_COMPARISON(&&)
MC_WIDE_COMPARISON(||)

#define MC_WIDE_UNARY(op)                                       \
  template <class T, int N, bool P>                             \
  MC_FN mc_if<(N > 4), vec<T, N>> operator op(vec<T, N, P> v) { \
    return vec<T, N>::mc_of(op v.mc_values());                  \
  }
MC_WIDE_UNARY(+)
MC_WIDE_UNARY(-)
MC_WIDE_UNARY(~)
template <class T, int N, bool P>
MC_FN mc_if<(N > 4), vec<bool, N>> operator!(vec<T, N, P> v) {
  return v == T(0);
}
}  // namespace mc_types
#endif
