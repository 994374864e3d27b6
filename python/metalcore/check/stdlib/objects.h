// The classes of <metal_stdlib>. Its free functions are in library.py.
namespace metal {
namespace fast {}
namespace precise {}
uint mc_lane_index();  // The front end's macros expand to it.

enum class mem_flags {
  mem_none = 0,
  mem_device = 1,
  mem_threadgroup = 2,
  mem_texture = 4,
  mem_threadgroup_imageblock = 8,
  mem_object_data = 16
};
constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }

enum memory_order {
  memory_order_relaxed,
#if MSL_VERSION >= 320
  memory_order_seq_cst,
#endif
#if MSL_VERSION >= 410
  memory_order_acquire,
  memory_order_release,
  memory_order_acq_rel,
#endif
};
#if MSL_VERSION >= 320
enum thread_scope {
  thread_scope_thread,
  thread_scope_simdgroup,
  thread_scope_threadgroup,
  thread_scope_device
};
void atomic_thread_fence(mem_flags, memory_order, thread_scope = thread_scope_device);
#endif
#define MSL_ORDER(order)                                                         \
  __attribute__((diagnose_if(MSL_VERSION < 410 && order != memory_order_relaxed, \
                             "[atomic] atomics take only memory_order_relaxed", "error")))

template <class T>
struct atomic {
  static_assert(__is_same(T, int) || __is_same(T, uint) || __is_same(T, bool) ||
                    __is_same(T, float) || __is_same(T, ulong),
                "[atomic] an atomic holds int, uint, bool, float or ulong");
  atomic() = default;
  atomic(const atomic&) = delete;
  void operator=(const atomic&) = delete;
  T __value;
};
// OpenCL has types of these names, so the source's are given a suffix.
typedef atomic<int> atomic_int__msl_name;
typedef atomic<uint> atomic_uint__msl_name;
typedef atomic<bool> atomic_bool;
typedef atomic<float> atomic_float__msl_name;
typedef atomic<ulong> atomic_ulong__msl_name;

template <class T, size_t N>
struct array {
  T __elements[N ? N : 1];

  using value_type = T;
#if MSL_VERSION >= 320
#define MSL_RANGE(space) , *begin() space, *end() space
#else
#define MSL_RANGE(space)
#endif
  constexpr size_t size() const { return N; }
  constexpr size_t max_size() const { return N; }
  constexpr bool empty() const { return N == 0; }
#define MSL_ELEMENTS(space)                                               \
  constexpr space T& operator[](size_t i) space { return __elements[i]; } \
  space T &front() space, &back() space, *data() space MSL_RANGE(space);
  MSL_ELEMENTS(thread) MSL_ELEMENTS(device) MSL_ELEMENTS(__generic);
  MSL_ELEMENTS(const thread) MSL_ELEMENTS(const device) MSL_ELEMENTS(const __generic);
  MSL_ELEMENTS(constant);
};

template <class T>
struct uniform {
  constexpr uniform(T value) : __value(value) {}
  constexpr operator T() const { return __value; }
  T __value;
};
template <class T>
constexpr uniform<T> make_uniform(T value) {
  return value;
}

struct simd_vote {
  typedef ulong vote_t;
  explicit simd_vote(vote_t = 0);
  explicit operator vote_t() const;
  bool all() const, any() const;
};
struct quad_vote {
  typedef ushort vote_t;
  explicit quad_vote(vote_t = 0);
  explicit operator vote_t() const;
  bool all() const, any() const;
};

template <class T, int C, int R = C>
struct simdgroup_matrix {
  static_assert(__is_floating_point(T) && C == 8 && R == 8,
                "a simdgroup_matrix is 8 x 8, of half, bfloat or float");
  using storage_type = vec<T, C * R>;
  simdgroup_matrix() = default;
  explicit simdgroup_matrix(T);
  thread storage_type& thread_elements() thread;
  storage_type thread_elements() const thread;
  friend simdgroup_matrix operator*(simdgroup_matrix, simdgroup_matrix);
  storage_type __elements;
};
typedef simdgroup_matrix<half, 8> simdgroup_half8x8;
typedef simdgroup_matrix<float, 8> simdgroup_float8x8;
#if MSL_VERSION >= 310
typedef simdgroup_matrix<bfloat, 8> simdgroup_bfloat8x8;
#endif

#if MSL_VERSION >= 320
struct os_log {
  constexpr os_log(constant char*, constant char*) {}
#define MSL_LOG(name)   \
  template <class... A> \
  void name(constant char*, A...) const;
  MSL_LOG(log) MSL_LOG(log_info) MSL_LOG(log_debug) MSL_LOG(log_error) MSL_LOG(log_fault);
};
extern constant os_log os_log_default;
#endif
}  // namespace metal
