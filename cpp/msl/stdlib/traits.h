// <metal_type_traits> and <metal_utility>.

// provides: integral_constant bool_constant true_type false_type MC_TRAIT MC_TRAIT2 MC_TRANSFORM
template <class T, T Value>
struct integral_constant {
  static constexpr T value = Value;
  using value_type = T;
  using type = integral_constant;
  MC_INLINE constexpr operator T() const { return Value; }
  MC_INLINE constexpr T operator()() const { return Value; }
};
template <bool Value>
using bool_constant = integral_constant<bool, Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <class T>
struct mc_form {
  static constexpr bool pointer = false, lvalue = false, rvalue = false, bounded = false;
  using referred = T;
  using pointee = T;
  using item = T;
};
template <class T>
struct mc_form<T*> : mc_form<void> {
  static constexpr bool pointer = true;
  using referred = T*;
  using pointee = T;
  using item = T*;
};
template <class T>
struct mc_form<T&> : mc_form<void> {
  static constexpr bool lvalue = true;
  using referred = T;
  using pointee = T&;
  using item = T&;
};
template <class T>
struct mc_form<T&&> : mc_form<T&> {
  static constexpr bool lvalue = false, rvalue = true;
};
template <class T, unsigned long N>
struct mc_form<T[N]> : mc_form<void> {
  static constexpr bool bounded = true;
  using referred = T[N];
  using pointee = T[N];
  using item = T;
};
template <class T>
constexpr bool mc_reference = mc_form<T>::lvalue || mc_form<T>::rvalue;
template <class T>
using mc_unqualified = mc_pick<mc_reference<T>, T, mc_plain<T>>;
// The element of a scalar or a vector; void for an enumeration, and for anything else.
template <class T, class U = mc_unqualified<T>>
using mc_number = mc_pick<mc_lanes<U> && !__is_enum(U), mc_element<U>, void>;

#define MC_TRAIT(name, ...)                      \
  template <class T>                             \
  struct name : bool_constant<(__VA_ARGS__)> {}; \
  template <class T>                             \
  constexpr bool name##_v = name<T>::value
#define MC_TRAIT2(name, ...)                     \
  template <class A, class B>                    \
  struct name : bool_constant<(__VA_ARGS__)> {}; \
  template <class A, class B>                    \
  constexpr bool name##_v = name<A, B>::value
#define MC_TRANSFORM(name, ...) \
  template <class T>            \
  struct name {                 \
    using type = __VA_ARGS__;   \
  };                            \
  template <class T>            \
  using name##_t = typename name<T>::type

// provides: mc_converts
template <class To>
void mc_accept(To);
template <class From, class To, class = void>
constexpr bool mc_converts = mc_same<From, void> && mc_same<To, void>;
template <class From, class To>
constexpr bool mc_converts<From, To, decltype(mc_accept<To>(mc_value<From>()))> = true;

// provides: mc_has_sign
template <class T>
constexpr bool mc_has_sign() {
  if constexpr (mc_rank<T> == mc_integer) {
    return T(-1) < T(0);
  } else {
    return mc_rank<T> != 0;
  }
}

// provides: mc_without_const mc_without_volatile
template <class T>
using mc_without_const =
    mc_pick<mc_same<T, volatile T>, volatile mc_unqualified<T>, mc_unqualified<T>>;
template <class T>
using mc_without_volatile =
    mc_pick<mc_same<T, const T>, const mc_unqualified<T>, mc_unqualified<T>>;

// provides: mc_signed
template <class T>
using mc_signed = mc_pick<sizeof(T) == 1, char,
                          mc_pick<sizeof(T) == 2, short, mc_pick<sizeof(T) == 4, int, long>>>;

// provides: each
MC_TRAIT(is_void, mc_same<mc_plain<T>, void>);
MC_TRAIT(is_integral, mc_rank<mc_number<T>> == mc_integer);
MC_TRAIT(is_floating_point, mc_rank<mc_number<T>> > mc_integer);
MC_TRAIT(is_arithmetic, mc_rank<mc_number<T>> != 0);
MC_TRAIT(is_signed, mc_has_sign<mc_number<T>>());
MC_TRAIT(is_unsigned, mc_rank<mc_number<T>> && !mc_has_sign<mc_number<T>>());
MC_TRAIT(is_scalar, mc_lanes<mc_unqualified<T>> == 1 || mc_form<mc_unqualified<T>>::pointer);
MC_TRAIT(is_vector, mc_lanes<mc_unqualified<T>> > 1);
MC_TRAIT(is_enum, __is_enum(T));
MC_TRAIT(is_class, __is_class(T) && !mc_lanes<mc_plain<T>>);
MC_TRAIT(is_union, __is_union(T));
MC_TRAIT(is_array, mc_form<T>::bounded);
MC_TRAIT(is_pointer, mc_form<mc_unqualified<T>>::pointer);
MC_TRAIT(is_reference, mc_reference<T>);
MC_TRAIT(is_lvalue_reference, mc_form<T>::lvalue);
MC_TRAIT(is_rvalue_reference, mc_form<T>::rvalue);
MC_TRAIT(is_const, mc_same<T, const T> && !mc_reference<T>);
MC_TRAIT(is_volatile, mc_same<T, volatile T> && !mc_reference<T>);
MC_TRAIT(is_trivially_copyable, __is_trivially_copyable(T));
MC_TRAIT(is_empty, __is_empty(T));
MC_TRAIT(__is_valid_simdgroup_type,
         mc_rank<mc_number<T>>&& mc_rank<mc_number<T>> != mc_bfloat &&
             !mc_same<mc_number<T>, bool> &&
             sizeof(mc_pick<mc_lanes<T> != 0, mc_element<T>, long>) <= 4);
MC_TRAIT2(is_same, mc_same<A, B>);
MC_TRAIT2(is_base_of, __is_base_of(A, B));
MC_TRAIT2(is_convertible, mc_converts<A, B>);
MC_TRANSFORM(remove_cv, mc_unqualified<T>);
MC_TRANSFORM(remove_const, mc_without_const<T>);
MC_TRANSFORM(remove_volatile, mc_without_volatile<T>);
MC_TRANSFORM(remove_reference, typename mc_form<T>::referred);
MC_TRANSFORM(
    remove_pointer,
    mc_pick<mc_form<mc_unqualified<T>>::pointer, typename mc_form<mc_unqualified<T>>::pointee, T>);
MC_TRANSFORM(remove_extent, typename mc_form<T>::item);
MC_TRANSFORM(remove_addrspace, T);
MC_TRANSFORM(remove_cvref, mc_plain<T>);
MC_TRANSFORM(decay, mc_plain<T>);
MC_TRANSFORM(add_const, const T);
MC_TRANSFORM(add_volatile, volatile T);
MC_TRANSFORM(add_cv, const volatile T);
MC_TRANSFORM(underlying_type, __underlying_type(T));
MC_TRANSFORM(make_signed, mc_with<T, mc_signed<mc_element<T>>>);
MC_TRANSFORM(make_unsigned, mc_with<T, mc_unsigned<mc_element<T>>>);
MC_TRANSFORM(make_scalar, mc_element<mc_plain<T>>);

// provides: enable_if enable_if_t
template <bool Condition, class T = void>
struct enable_if {};
template <class T>
struct enable_if<true, T> {
  using type = T;
};
template <bool Condition, class T = void>
using enable_if_t = typename enable_if<Condition, T>::type;

// provides: conditional conditional_t
template <bool Condition, class A, class B>
struct conditional {
  using type = mc_pick<Condition, A, B>;
};
template <bool Condition, class A, class B>
using conditional_t = typename conditional<Condition, A, B>::type;

// provides: conjunction conjunction_v disjunction disjunction_v negation negation_v
// provides: _conjunction _disjunction
template <class... B>
struct conjunction : bool_constant<(bool(B::value) && ...)> {};
template <class... B>
struct disjunction : bool_constant<(bool(B::value) || ...)> {};
MC_TRAIT(negation, !T::value);
template <class... B>
constexpr bool conjunction_v = conjunction<B...>::value;
template <class... B>
constexpr bool disjunction_v = disjunction<B...>::value;
template <class... B>
using _conjunction = conjunction<B...>;
template <class... B>
using _disjunction = disjunction<B...>;

// provides: is_constructible is_constructible_v
template <class T, class... A>
struct is_constructible : bool_constant<__is_constructible(T, A...)> {};
template <class T, class... A>
constexpr bool is_constructible_v = is_constructible<T, A...>::value;

// provides: vec_elements vec_elements_v
template <class T>
struct vec_elements : integral_constant<int, mc_lanes<mc_plain<T>>> {};
template <class T>
constexpr int vec_elements_v = vec_elements<T>::value;

// provides: nullptr_t
using nullptr_t = decltype(nullptr);

// provides: declval
template <class T>
T&& declval();

// provides: move
template <class T>
MC_FN constexpr remove_reference_t<T>&& move(T&& value) {
  return static_cast<remove_reference_t<T>&&>(value);
}

// provides: forward
template <class T>
MC_FN constexpr T&& forward(remove_reference_t<T>& value) {
  return static_cast<T&&>(value);
}
