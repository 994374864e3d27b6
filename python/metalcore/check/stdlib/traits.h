// Scalars and type traits. These headers only declare: they are parsed, never compiled.
typedef unsigned char uchar, uint8_t;
typedef unsigned short ushort, uint16_t;
typedef unsigned int uint, uint32_t;
typedef unsigned long ulong, uint64_t, size_t, uintptr_t;
typedef char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t, ptrdiff_t, intptr_t;
#if MSL_VERSION >= 310
typedef __bf16 bfloat;
#endif

namespace std {
template <class T>
class initializer_list {
  const T* first;
  size_t count;
};
}  // namespace std

namespace __msl {
// OpenCL makes `__private` part of a local variable's type. Metal does not.
template <class T>
struct unprivate {
  using type = T;
};
template <class T>
struct unprivate<thread T> {
  using type = T;
};
template <class T>
using plain = typename unprivate<T>::type;

template <class T>
struct remove_addrspace {
  using type = T;
};
#define MSL_REMOVE(space)            \
  template <class T>                 \
  struct remove_addrspace<space T> { \
    using type = T;                  \
  };
MSL_REMOVE(thread) MSL_REMOVE(device) MSL_REMOVE(threadgroup) MSL_REMOVE(__global);
template <class T>
using remove_addrspace_t = typename remove_addrspace<T>::type;

template <class T>
T any_value();
extern constant char text[1];  // Stands for every string literal.
}  // namespace __msl

namespace metal {
using ::size_t;
using nullptr_t = decltype(nullptr);

template <class T, T V>
struct integral_constant {
  static constexpr T value = V;
  using value_type = T;
  using type = integral_constant;
  constexpr operator T() const { return V; }
  constexpr T operator()() const { return V; }
};
template <bool V>
using bool_constant = integral_constant<bool, V>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <bool, class T = void>
struct enable_if {};
template <class T>
struct enable_if<true, T> {
  using type = T;
};
template <bool B, class T = void>
using enable_if_t = typename enable_if<B, T>::type;

template <bool, class T, class>
struct conditional {
  using type = T;
};
template <class T, class F>
struct conditional<false, T, F> {
  using type = F;
};
template <bool B, class T, class F>
using conditional_t = typename conditional<B, T, F>::type;

#define MSL_TRANSFORM(name, ...) \
  template <class T>             \
  struct name {                  \
    using type = __VA_ARGS__;    \
  };                             \
  template <class T>             \
  using name##_t = typename name<T>::type;
MSL_TRANSFORM(remove_const, __remove_const(T));
MSL_TRANSFORM(remove_volatile, __remove_volatile(T));
MSL_TRANSFORM(remove_cv, __remove_cv(T));
MSL_TRANSFORM(remove_reference, __msl::plain<__remove_reference_t(T)>);
MSL_TRANSFORM(make_signed, __make_signed(T));
MSL_TRANSFORM(make_unsigned, __make_unsigned(T));
MSL_TRANSFORM(underlying_type, __underlying_type(T));

#define MSL_PREDICATE(name, ...)               \
  template <class T>                           \
  struct name : bool_constant<__VA_ARGS__> {}; \
  template <class T>                           \
  constexpr bool name##_v = __VA_ARGS__;
MSL_PREDICATE(is_integral, __is_integral(T));
MSL_PREDICATE(is_floating_point, __is_floating_point(T));
MSL_PREDICATE(is_arithmetic, __is_arithmetic(T));
MSL_PREDICATE(is_scalar, __is_scalar(T));
MSL_PREDICATE(is_signed, __is_signed(T));
MSL_PREDICATE(is_unsigned, __is_unsigned(T));
MSL_PREDICATE(is_const, __is_const(T));
MSL_PREDICATE(is_pointer, __is_pointer(T));
MSL_PREDICATE(is_lvalue_reference, __is_lvalue_reference(T));
MSL_PREDICATE(is_function, __is_function(T));
MSL_PREDICATE(is_enum, __is_enum(T));
MSL_PREDICATE(is_class, __is_class(T));

#define MSL_RELATION(name, ...)                \
  template <class A, class B>                  \
  struct name : bool_constant<__VA_ARGS__> {}; \
  template <class A, class B>                  \
  constexpr bool name##_v = __VA_ARGS__;
MSL_RELATION(is_same, __is_same(__msl::plain<A>, __msl::plain<B>));
MSL_RELATION(is_convertible,
             (__is_convertible(A, B) &&
              !(__is_same(B, __bf16) && __is_floating_point(A) && !__is_same(A, B)) &&
              !(__is_same(A, __bf16) && __is_same(B, half))));

template <class... B>
struct _conjunction : bool_constant<(B::value && ...)> {};
template <class... B>
struct _disjunction : bool_constant<(B::value || ...)> {};
template <class... B>
struct conjunction : _conjunction<B...> {};
template <class... B>
struct disjunction : _disjunction<B...> {};
template <class... B>
constexpr bool conjunction_v = conjunction<B...>::value;
template <class... B>
constexpr bool disjunction_v = disjunction<B...>::value;

template <class T>
T declval();

// The headers for 3.1 have none of these.
#if MSL_VERSION >= 320
using __msl::remove_addrspace, __msl::remove_addrspace_t;
MSL_TRANSFORM(remove_pointer, __msl::plain<__remove_pointer(T)>);
MSL_TRANSFORM(remove_extent, __remove_extent(T));
MSL_TRANSFORM(add_const, const T);
MSL_TRANSFORM(decay, remove_addrspace_t<__decay(T)>);
MSL_PREDICATE(is_void, __is_void(T));
MSL_PREDICATE(is_volatile, __is_volatile(T));
MSL_PREDICATE(is_reference, __is_reference(T));
MSL_PREDICATE(is_array, __is_array(T));
MSL_PREDICATE(negation, !T::value);
template <class T, class... A>
struct is_constructible : bool_constant<__is_constructible(T, A...)> {};
template <class T, class... A>
constexpr bool is_constructible_v = __is_constructible(T, A...);
#endif

// Shipping shaders specialise this for their own types.
template <class T, class = void>
struct _numeric_limits_impl {
  static constexpr bool is_specialized = __is_arithmetic(T), is_signed = __is_signed(T),
                        is_integer = __is_integral(T), is_exact = is_integer,
                        has_infinity = __is_floating_point(T), has_quiet_NaN = has_infinity;
  static constexpr int radix = 2;
  static constexpr int digits = __is_same(T, float)    ? 24
                                : __is_same(T, half)   ? 11
                                : __is_same(T, __bf16) ? 8
                                : __is_same(T, bool)   ? 1
                                                       : 8 * sizeof(T) - is_signed;
  static constexpr int digits10 = (digits - !is_integer) * 301 / 1000;
  static constexpr int max_exponent = is_integer ? 0 : __is_same(T, half) ? 16 : 128;
  static constexpr int min_exponent = is_integer ? 0 : 3 - max_exponent;
  static constexpr T max() {
    if constexpr (is_integer) return T(~0ul >> (64 - digits));
    return T(1);
  }
  static constexpr T lowest() {
    if constexpr (is_integer) return is_signed ? T(-max() - 1) : T(0);
    return T(-1);
  }
  static constexpr T min() { return is_integer ? lowest() : T(1); }
  static constexpr T epsilon() { return T(1); }
  static constexpr T round_error() { return T(1); }
  static constexpr T infinity() { return T(1); }
  static constexpr T quiet_NaN() { return T(1); }
  static constexpr T denorm_min() { return T(1); }
};
template <class T>
struct numeric_limits : _numeric_limits_impl<T> {};
}  // namespace metal

template <class T>
bool is_function_constant_defined(T);
