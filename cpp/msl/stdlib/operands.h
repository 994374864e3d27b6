// What lowering wraps around an operand or a type, where C++'s rule is not Metal's.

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
#define MC_MODULAR_SHIFT(op)                                                \
  template <class A, class U>                                               \
  MC_FN constexpr auto operator op(A a, mc_amount<U> n) {                   \
    if constexpr (mc_lanes<A> != 1) {                                       \
      return a op n.value;                                                  \
    } else {                                                                \
      return a op(unsigned(n.value) & (8 * sizeof(+a) - 1));                \
    }                                                                       \
  }                                                                         \
  template <class A, class U>                                               \
  MC_FN constexpr decltype(auto) operator op## = (A && a, mc_amount<U> n) { \
    if constexpr (mc_lanes<mc_plain<A>> != 1) {                             \
      return a op## = n.value;                                              \
    } else {                                                                \
      return a = a op n, static_cast<A&&>(a);                               \
    }                                                                       \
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

// provides: mc_saturated mc_through
namespace mc_types {
// A float as an integer: toward zero, the nearest value if it does not fit, and 0 for NaN.
template <class I>
struct mc_saturated {
  I value;

  template <class F>
  MC_INLINE constexpr explicit mc_saturated(F from)
      : value(of(mc_pick<mc_rank<F> == mc_double, F, float>(from))) {}
  MC_INLINE constexpr operator I() const { return value; }

  template <class F>
  MC_FN constexpr I of(F x) {
    constexpr bool is_signed = I(-1) < I(0);
    constexpr I highest = I(~0ul >> (64 - 8 * sizeof(I) + is_signed));
    constexpr F lowest = is_signed ? -F(highest / 2 + 1) * 2 : 0, beyond = F(highest / 2 + 1) * 2;
#if defined(MC_TARGET_CUDA)
    if constexpr (sizeof(I) <= 4 && sizeof(F) == 4) {
      if (!__builtin_is_constant_evaluated()) {
        if constexpr (!is_signed) return I(::umin(::__float2uint_rz(x), highest));
        return I(::max(::min(::__float2int_rz(x), int(highest)), int(lowest)));
      }
    }
#endif
    if constexpr (is_signed) x = x == x ? x : 0;
    x = x > lowest ? x : lowest;
    if constexpr (sizeof(I) < sizeof(F)) {
      return I(mc_pick<sizeof(I) < 4, int, long>(x < F(highest) ? x : F(highest)));
    } else {
      const I fitting = I(x < beyond ? x : 0);
      return x < beyond ? fitting : highest;
    }
  }
};

template <class To, class From>
constexpr bool mc_saturates =
    mc_rank<From> > mc_integer&& mc_rank<To> == mc_integer && !mc_same<To, bool> && !__is_enum(To);
// `To(mc_through<To, From>(x))` converts a scalar as Metal does.
template <class To, class From>
using mc_through = mc_pick<mc_saturates<To, From>, mc_saturated<To>, To>;
}  // namespace mc_types

// provides: mc_fit
// A value on its way to a `To`, or to a lane of one. What is no such conversion passes as it came.
template <class To, class From, class I = mc_element<mc_plain<To>>,
          mc_if<mc_saturates<I, From>> = 0>
MC_FN constexpr I mc_fit(From value) {
  return mc_saturated<I>(value);
}
template <class To, class From,
          mc_if<mc_rank<From> && !mc_saturates<mc_element<mc_plain<To>>, From>, long> = 0>
MC_FN constexpr From mc_fit(From value) {
  return value;
}
template <class To, class From, mc_if<!mc_rank<mc_plain<From>>, char> = 0>
MC_FN constexpr From&& mc_fit(From&& value) {
  return static_cast<From&&>(value);
}

// provides: mc_fit_result
// The right side of `integer += x` and its kin.
namespace mc_types {
template <class F>
struct mc_real_operand {
  F value;
};
#define MC_FITTING(op)                                               \
  template <class I, class F>                                        \
  MC_FN constexpr I& operator op## = (I & a, mc_real_operand<F> b) { \
    return a = mc_fit<I>(a op b.value), a;                           \
  }
MC_FITTING(+)
MC_FITTING(-)
MC_FITTING(*)
MC_FITTING(/)
}  // namespace mc_types
template <class To, class From>
MC_FN constexpr auto mc_fit_result(From value) {
  if constexpr (mc_rank<From> > mc_integer) {
    return mc_real_operand<From>{value};
  } else {
    return value;
  }
}

// provides: mc_dependent
template <class Owner, class T>
using mc_dependent = typename mc_branch<mc_same<Owner*, Owner*>>::template type<T, T>;
