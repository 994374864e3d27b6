// Vectors and matrices. They are classes here because clang's own vectors lack Metal's constructors
// and boolean comparisons. Components are properties, so that, as in Metal, they have no address.
namespace metal {
template <class T, int N>
struct vec;
template <class T, int N>
struct packed_vec;
}  // namespace metal

namespace __msl {
using metal::enable_if_t;
using metal::packed_vec;
using metal::vec;

template <class T, int N>
struct components {};
#define MSL_COMPONENTS(N, ...) \
  template <class T>           \
  struct components<T, N> {    \
    __VA_ARGS__                \
  };
#define MSL_READ(size, name) __declspec(property(get = __get##size)) T name;
#define MSL_WRITE(size, name) __declspec(property(get = __get##size, put = __put##size)) T name;
MSL_NAMED_COMPONENTS

// How many elements of a vector of T an argument of type A fills; too many if it cannot be used.
template <class T, class A>
constexpr int lanes = __is_convertible(A, T) ? 1 : 99;
template <class T, int N>
constexpr int lanes<T, vec<T, N>> = N;
template <class T, int N>
constexpr int lanes<T, packed_vec<T, N>> = N;

#define MSL_BINARY(result, op) \
  friend constexpr vec<result, N> operator op(vec<T, N>, vec<T, N>) { return {}; }
#define MSL_UNARY(result, op) \
  friend constexpr vec<result, N> operator op(vec<T, N>) { return {}; }
#define MSL_ASSIGN(op) thread vec<T, N>& operator op(vec<T, N>);

template <class T, int N, bool = __is_integral(T)>
struct bitwise {};
template <class T, int N>
struct bitwise<T, N, true> {
  MSL_BINARY(T, %) MSL_BINARY(T, &) MSL_BINARY(T, |) MSL_BINARY(T, ^) MSL_UNARY(T, ~);
  MSL_BINARY(T, <<) MSL_BINARY(T, >>);
  MSL_ASSIGN(%=) MSL_ASSIGN(&=) MSL_ASSIGN(|=) MSL_ASSIGN(^=) MSL_ASSIGN(<<=) MSL_ASSIGN(>>=);
  template <class U>
  thread vec<T, N>& operator<<=(vec<U, N>);
  template <class U>
  thread vec<T, N>& operator>>=(vec<U, N>);
};

template <class T, int N>
struct operations : components<T, N>, bitwise<T, N> {
  static_assert(__is_arithmetic(T), "a vector's elements must be scalars");
  MSL_BINARY(T, +) MSL_BINARY(T, -) MSL_BINARY(T, *) MSL_BINARY(T, /);
  MSL_BINARY(bool, ==) MSL_BINARY(bool, !=) MSL_BINARY(bool, <) MSL_BINARY(bool, >);
  MSL_BINARY(bool, <=) MSL_BINARY(bool, >=) MSL_BINARY(bool, &&) MSL_BINARY(bool, ||);
  MSL_UNARY(T, +) MSL_UNARY(T, -) MSL_UNARY(bool, !);
  MSL_ASSIGN(+=) MSL_ASSIGN(-=) MSL_ASSIGN(*=) MSL_ASSIGN(/=);
  vec<T, N> operator++(), operator--(), operator++(int), operator--(int);
  thread T& operator[](long);
  constexpr T operator[](long) const { return T(1); }

  constexpr T __get1() const { return T(1); }
  constexpr vec<T, 2> __get2() const { return {}; }
  constexpr vec<T, 3> __get3() const { return {}; }
  constexpr vec<T, 4> __get4() const { return {}; }
  void __put1(T), __put2(vec<T, 2>), __put3(vec<T, 3>), __put4(vec<T, 4>);
};
}  // namespace __msl

namespace metal {
#define MSL_CONSTRUCTORS(Self, Twin)                                                          \
  Self() = default;                                                                           \
  constexpr Self(T) : __data{} {}                                                             \
  constexpr Self(Twin<T, N>) : __data{} {}                                                    \
  constexpr Self(std::initializer_list<T>) : __data{} {}                                      \
  template <class U, enable_if_t<__is_arithmetic(U), int> = 0>                                \
  constexpr explicit Self(U) : __data{} {}                                                    \
  template <class U>                                                                          \
  constexpr explicit Self(Self<U, N>) : __data{} {}                                           \
  template <class U>                                                                          \
  constexpr explicit Self(Twin<U, N>) : __data{} {}                                           \
  template <                                                                                  \
      class A, class... B,                                                                    \
      enable_if_t<(sizeof...(B) > 0) && (__msl::lanes<T, A> + ... + __msl::lanes<T, B>) == N, \
                  int> = 0>                                                                   \
  constexpr Self(A, B...) : __data{} {}

template <class T, int N>
struct vec : __msl::operations<T, N> {
  MSL_CONSTRUCTORS(vec, packed_vec)
  alignas(sizeof(T) * (N + (N == 3))) T __data[N + (N == 3)];
};

template <class T, int N>
struct packed_vec : __msl::operations<T, N> {
  MSL_CONSTRUCTORS(packed_vec, vec)
  T __data[N];
};

template <class T>
struct vec_elements : integral_constant<int, 1> {};
template <class T, int N>
struct vec_elements<vec<T, N>> : integral_constant<int, N> {};
template <class T, int N>
struct vec_elements<packed_vec<T, N>> : integral_constant<int, N> {};

template <class T>
struct make_scalar : remove_cv<T> {};
template <class T, int N>
struct make_scalar<vec<T, N>> : remove_cv<T> {};
template <class T, int N>
struct make_scalar<packed_vec<T, N>> : remove_cv<T> {};
template <class T>
using make_scalar_t = typename make_scalar<T>::type;

template <class T, class U, int N, enable_if_t<__is_integral(T) && __is_integral(U), int> = 0>
vec<T, N> operator<<(vec<T, N>, vec<U, N>);
template <class T, class U, int N, enable_if_t<__is_integral(T) && __is_integral(U), int> = 0>
vec<T, N> operator>>(vec<T, N>, vec<U, N>);

// A floating-point scalar does not widen an integer vector.
#define MSL_NO_MIXING(op)                                                     \
  template <class T, int N, class S,                                          \
            enable_if_t<__is_integral(T) && __is_floating_point(S), int> = 0> \
  void operator op(vec<T, N>, S) = delete;                                    \
  template <class T, int N, class S,                                          \
            enable_if_t<__is_integral(T) && __is_floating_point(S), int> = 0> \
  void operator op(S, vec<T, N>) = delete;
MSL_NO_MIXING(+) MSL_NO_MIXING(-) MSL_NO_MIXING(*) MSL_NO_MIXING(/);

#define MSL_SUBSCRIPT(Element, space)      \
  space Element& operator[](size_t) space; \
  const space Element& operator[](size_t) const space;

template <class T, int C, int R = C>
struct matrix {
  using __column = vec<T, R>;
  __column __columns[C];

  matrix() = default;
  constexpr explicit matrix(T) : __columns{} {}
  constexpr matrix(std::initializer_list<__column>) : __columns{} {}
  template <class U>
  constexpr explicit matrix(matrix<U, C, R>) : __columns{} {}
  template <class... A, enable_if_t<(sizeof...(A) == C && (__is_convertible(A, __column) && ...)) ||
                                        (sizeof...(A) == C * R && (__is_arithmetic(A) && ...)),
                                    long> = 0>
  constexpr matrix(A...) : __columns{} {}
  template <int K = C, enable_if_t<K == 2, int> = 0, class = void>
  constexpr matrix(__column, __column) : __columns{} {}
  template <int K = C, enable_if_t<K == 3, int> = 0, class = void>
  constexpr matrix(__column, __column, __column) : __columns{} {}
  template <int K = C, enable_if_t<K == 4, int> = 0, class = void>
  constexpr matrix(__column, __column, __column, __column) : __columns{} {}

  MSL_SUBSCRIPT(__column, thread) MSL_SUBSCRIPT(__column, device);
  MSL_SUBSCRIPT(__column, __global) MSL_SUBSCRIPT(__column, __generic);
  thread matrix& operator+=(matrix), &operator-=(matrix), &operator*=(T), &operator/=(T),
      &operator*=(matrix<T, C, C>);
  friend matrix operator+(matrix, matrix);
  friend matrix operator-(matrix, matrix);
  friend matrix operator-(matrix);
  friend matrix operator*(matrix, T);
  friend matrix operator*(T, matrix);
  friend matrix operator/(matrix, T);
  friend vec<T, R> operator*(matrix, vec<T, C>);
  friend vec<T, C> operator*(vec<T, R>, matrix);
};
template <class T, int K, int C, int R>
matrix<T, C, R> operator*(matrix<T, K, R>, matrix<T, C, K>);

#define MSL_MATRICES(T, C)          \
  typedef matrix<T, C, 2> T##C##x2; \
  typedef matrix<T, C, 3> T##C##x3; \
  typedef matrix<T, C, 4> T##C##x4;
MSL_MATRICES(float, 2) MSL_MATRICES(float, 3) MSL_MATRICES(float, 4);
MSL_MATRICES(half, 2) MSL_MATRICES(half, 3) MSL_MATRICES(half, 4);
#if MSL_VERSION >= 320
MSL_MATRICES(bfloat, 2) MSL_MATRICES(bfloat, 3) MSL_MATRICES(bfloat, 4);
#endif
}  // namespace metal

#define MSL_VECTOR(T, N)                        \
  typedef metal::vec<T, N> T##N, vector_##T##N; \
  typedef metal::packed_vec<T, N> packed_##T##N;
// Apple's <metal_types> takes these names, globally and in `metal`, for types that cannot be used.
#define MSL_RESERVED(name)                    \
  typedef struct __reserved_name_##name name; \
  namespace metal {                           \
  using ::name;                               \
  }
#define MSL_NO_VECTOR(T, N) \
  MSL_RESERVED(T##N) MSL_RESERVED(packed_##T##N) typedef T##N vector_##T##N;
#define MSL_NO_VECTORS(T) \
  MSL_NO_VECTOR(T, 2)     \
  MSL_NO_VECTOR(T, 3) MSL_NO_VECTOR(T, 4) MSL_NO_VECTOR(T, 8) MSL_NO_VECTOR(T, 16)
#define MSL_NO_WIDTHS(T) \
  MSL_RESERVED(T##2) MSL_RESERVED(T##3) MSL_RESERVED(T##4) MSL_RESERVED(T##8) MSL_RESERVED(T##16)
MSL_RESERVED(complex) MSL_RESERVED(imaginary) MSL_RESERVED(quad);
MSL_RESERVED(llong) MSL_RESERVED(ullong);
MSL_NO_VECTORS(double) MSL_NO_VECTORS(quad);
MSL_NO_WIDTHS(llong) MSL_NO_WIDTHS(ullong) MSL_NO_WIDTHS(packed_llong) MSL_NO_WIDTHS(packed_ullong);

#define MSL_VECTORS(T) \
  MSL_VECTOR(T, 2) MSL_VECTOR(T, 3) MSL_VECTOR(T, 4) MSL_NO_VECTOR(T, 8) MSL_NO_VECTOR(T, 16)
MSL_VECTORS(bool) MSL_VECTORS(char) MSL_VECTORS(uchar) MSL_VECTORS(short) MSL_VECTORS(ushort);
MSL_VECTORS(int) MSL_VECTORS(uint) MSL_VECTORS(long) MSL_VECTORS(ulong);
MSL_VECTORS(half) MSL_VECTORS(float);
#if MSL_VERSION >= 310
MSL_VECTORS(bfloat);
#endif

template <class T, class U>
constexpr T as_type(U)
    __attribute__((diagnose_if(sizeof(T) != sizeof(U),
                               "[as-type] as_type needs two types of the same size", "error"))) {
  return T();
}
