// array, uniform and numeric_limits.

// provides: array
template <class T, unsigned long N>
struct array {
  using value_type = T;
  using size_type = unsigned long;
  using mc_item = T;
  static constexpr int mc_count = N;
  T mc_items[N ? N : 1];

  MC_INLINE constexpr size_type size() const { return N; }
  MC_INLINE constexpr size_type max_size() const { return N; }
  MC_INLINE constexpr bool empty() const { return N == 0; }
#define MC_ACCESSORS(qualifier)                                                              \
  MC_INLINE constexpr qualifier T& operator[](size_type i) qualifier { return mc_items[i]; } \
  MC_INLINE constexpr qualifier T& front() qualifier { return mc_items[0]; }                 \
  MC_INLINE constexpr qualifier T& back() qualifier { return mc_items[N - 1]; }              \
  MC_INLINE constexpr qualifier T* data() qualifier { return mc_items; }                     \
  MC_INLINE constexpr qualifier T* begin() qualifier { return mc_items; }                    \
  MC_INLINE constexpr qualifier T* end() qualifier { return mc_items + N; }
  MC_ACCESSORS()
  MC_ACCESSORS(const)
  MC_INLINE constexpr void fill(const T& value) {
    for (T& item : *this) item = value;
  }
};

// provides: uniform make_uniform
// A promise that all threads hold one value, which only Apple's compiler can use.
template <class T>
using uniform = T;
template <class T>
MC_FN constexpr T make_uniform(T value) {
  return value;
}

// provides: numeric_limits
template <class T, int Rank = __is_enum(T) ? 0 : mc_rank<T>>
struct mc_limits {
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false,
                        is_exact = false, is_bounded = true, is_modulo = false,
                        is_iec559 = Rank != mc_bfloat, has_infinity = true, has_quiet_NaN = true,
                        has_signaling_NaN = true;
  static constexpr int radix = 2;
  static constexpr int digits = Rank == mc_half     ? 11
                                : Rank == mc_bfloat ? 8
                                : Rank == mc_float  ? 24
                                                    : 53;
  static constexpr int max_exponent = Rank == mc_half ? 16 : Rank == mc_double ? 1024 : 128;
  static constexpr int min_exponent = 3 - max_exponent;
  static constexpr int digits10 = (digits - 1) * 30103 / 100000,
                       max_digits10 = digits * 30103 / 100000 + 2;
  static constexpr int max_exponent10 = max_exponent * 30103 / 100000;
  static constexpr int min_exponent10 = (min_exponent - 1) * 30103 / 100000;

  using Bits = mc_unsigned<T>;
  static constexpr Bits mc_unit = Bits(1) << (digits - 1),
                        mc_top = mc_unit * (2 * max_exponent - 1);
  MC_FN constexpr T min() { return as_type<T>(Bits(mc_unit)); }
  MC_FN constexpr T max() { return as_type<T>(Bits(mc_top - 1)); }
  MC_FN constexpr T lowest() { return -max(); }
  MC_FN constexpr T epsilon() { return as_type<T>(Bits(mc_unit * (max_exponent - digits))); }
  MC_FN constexpr T round_error() { return T(0.5f); }
  MC_FN constexpr T infinity() { return as_type<T>(Bits(mc_top)); }
  MC_FN constexpr T quiet_NaN() { return as_type<T>(Bits(mc_top + mc_unit / 2)); }
  MC_FN constexpr T signaling_NaN() { return as_type<T>(Bits(mc_top + mc_unit / 4)); }
  MC_FN constexpr T denorm_min() { return as_type<T>(Bits(1)); }
};
template <class T>
struct mc_limits<T, 0> {
  static constexpr bool is_specialized = false, is_signed = false, is_integer = false,
                        is_exact = false, is_bounded = false, is_modulo = false, is_iec559 = false,
                        has_infinity = false, has_quiet_NaN = false, has_signaling_NaN = false;
  static constexpr int radix = 0, digits = 0, digits10 = 0, max_digits10 = 0, min_exponent = 0,
                       max_exponent = 0, min_exponent10 = 0, max_exponent10 = 0;
#define MC_NO_LIMIT(name) \
  MC_FN constexpr T name() { return T(); }
  MC_NO_LIMIT(min)
  MC_NO_LIMIT(max)
  MC_NO_LIMIT(lowest)
  MC_NO_LIMIT(epsilon)
  MC_NO_LIMIT(round_error)
  MC_NO_LIMIT(infinity)
  MC_NO_LIMIT(quiet_NaN)
  MC_NO_LIMIT(signaling_NaN)
  MC_NO_LIMIT(denorm_min)
};
template <class T>
struct mc_limits<T, mc_integer> : mc_limits<T, 0> {
  static constexpr bool is_specialized = true, is_signed = T(-1) < T(0), is_integer = true,
                        is_exact = true, is_bounded = true,
                        is_modulo = !is_signed && !mc_same<T, bool>;
  static constexpr int radix = 2, digits = mc_same<T, bool> ? 1 : 8 * sizeof(T) - is_signed;
  static constexpr int digits10 = digits * 30103 / 100000;
  MC_FN constexpr T max() { return T(~0ul >> (64 - digits)); }
  MC_FN constexpr T min() { return is_signed ? T(-1 - max()) : T(0); }
  MC_FN constexpr T lowest() { return min(); }
};
template <class T>
struct numeric_limits : mc_limits<mc_plain<T>> {};

// provides: initializer_list
// The language builds these, and looks for the class in the real `std`. NVRTC has it built in.
}  // namespace metal
}  // namespace mc_source
}  // namespace
#if !defined(MC_TARGET_CUDA)
namespace std {
template <class T>
class initializer_list {
  const T* items_ = nullptr;
  unsigned long count_ = 0;
  constexpr initializer_list(const T* items, unsigned long count) : items_(items), count_(count) {}

 public:
  constexpr initializer_list() = default;
  constexpr unsigned long size() const { return count_; }
  constexpr const T* begin() const { return items_; }
  constexpr const T* end() const { return items_ + count_; }
};
}  // namespace std
#endif
namespace {
namespace mc_source {
namespace metal {
using ::std::initializer_list;
