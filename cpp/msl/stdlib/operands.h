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
