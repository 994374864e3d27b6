// Atomics. Each is one relaxed instruction, or a compare-and-swap loop where there is none.

// provides: memory_order memory_order_relaxed memory_order_seq_cst memory_order_acquire
// provides: memory_order_release memory_order_acq_rel
enum memory_order {
  memory_order_relaxed = 0,
  memory_order_acquire = 2,
  memory_order_release = 3,
  memory_order_acq_rel = 4,
  memory_order_seq_cst = 5,
};

// provides: thread_scope thread_scope_thread thread_scope_simdgroup thread_scope_threadgroup
// provides: thread_scope_device
enum thread_scope {
  thread_scope_thread,
  thread_scope_simdgroup,
  thread_scope_threadgroup,
  thread_scope_device,
};

// provides: mc_fence
MC_FN void mc_fence(memory_order order) {
  if (order == memory_order_relaxed) return;
#if defined(MC_TARGET_CUDA)
  __threadfence();
#else
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

// provides: atomic_thread_fence
MC_FN void atomic_thread_fence(mem_flags, memory_order order, thread_scope = thread_scope_device) {
  mc_fence(order);
}

// provides: atomic _atomic
template <class T>
struct atomic {
  using mc_item = T;
  static constexpr int mc_count = 1;
  T mc_stored;
};
template <class T>
using _atomic = atomic<T>;

// provides: mc_atomic mc_fenced
// Orders an access by a fence on either side of it.
struct mc_fenced {
  memory_order order;
  MC_INLINE mc_fenced(memory_order order) : order(order) { mc_fence(order); }
  MC_INLINE ~mc_fenced() { mc_fence(order); }
};

template <class T>
struct mc_atomic {
  using Word =
      mc_pick<sizeof(T) == 8, unsigned long long, mc_pick<sizeof(T) == 4, unsigned, unsigned char>>;

  MC_FN T* address(const volatile atomic<T>* object) { return const_cast<T*>(&object->mc_stored); }
  MC_FN T load(T* at) {
#if defined(MC_TARGET_CUDA)
    return *(volatile T*)at;
#else
    return __builtin_bit_cast(T, __atomic_load_n((Word*)at, __ATOMIC_RELAXED));
#endif
  }
  MC_FN void store(T* at, T value) {
#if defined(MC_TARGET_CUDA)
    *(volatile T*)at = value;
#else
    __atomic_store_n((Word*)at, __builtin_bit_cast(Word, value), __ATOMIC_RELAXED);
#endif
  }
  MC_FN bool swap_if(T* at, T& expected, T desired) {
    const Word before = __builtin_bit_cast(Word, expected),
               after = __builtin_bit_cast(Word, desired);
    Word found = before;
#if defined(MC_TARGET_CUDA)
    if constexpr (sizeof(T) == 1) {
      unsigned* word = (unsigned*)((unsigned long)at & ~3ul);
      const unsigned shift = 8 * ((unsigned long)at & 3);
      for (unsigned seen = *(volatile unsigned*)word; (found = Word(seen >> shift)) == before;) {
        const unsigned guess = seen;
        if ((seen = atomicCAS(word, guess, guess ^ unsigned(before ^ after) << shift)) == guess)
          break;
      }
    } else {
      found = atomicCAS((Word*)at, before, after);
    }
#else
    __atomic_compare_exchange_n((Word*)at, &found, after, false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
#endif
    expected = __builtin_bit_cast(T, found);
    return found == before;
  }
  template <class F>
  MC_FN T update(T* at, F f) {
    T seen = load(at);
    while (!swap_if(at, seen, f(seen))) {
    }
    return seen;
  }
};

// provides: atomic_load_explicit
template <class T>
MC_FN T atomic_load_explicit(const volatile atomic<T>* object, memory_order order) {
  const mc_fenced fenced(order);
  return mc_atomic<T>::load(mc_atomic<T>::address(object));
}

// provides: atomic_store_explicit
template <class T>
MC_FN void atomic_store_explicit(volatile atomic<T>* object, mc_plain<T> value,
                                 memory_order order) {
  const mc_fenced fenced(order);
  mc_atomic<T>::store(mc_atomic<T>::address(object), value);
}

// provides: atomic_compare_exchange_weak_explicit
template <class T>
MC_FN bool atomic_compare_exchange_weak_explicit(volatile atomic<T>* object, T* expected,
                                                 mc_plain<T> desired, memory_order order,
                                                 memory_order) {
  const mc_fenced fenced(order);
  return mc_atomic<T>::swap_if(mc_atomic<T>::address(object), *expected, desired);
}

// provides: MC_ATOMIC
// `general` is the new value given `seen`, for the types that the target's instruction does not
// take.
#if defined(MC_TARGET_CUDA)
#define MC_ATOMIC_INSTRUCTION(cuda_has, on_cuda, cpu_has, on_cpu)                            \
  using Native = mc_pick<sizeof(T) == 8 && mc_rank<T> == mc_integer, unsigned long long, T>; \
  if constexpr (sizeof(T) >= 4 && (cuda_has)) return on_cuda((Native*)at, Native(value))
#else
#define MC_ATOMIC_INSTRUCTION(cuda_has, on_cuda, cpu_has, on_cpu) \
  if constexpr (cpu_has && mc_rank<T> == mc_integer) return on_cpu(at, value, __ATOMIC_RELAXED)
#endif
#define MC_ATOMIC(name, general, cuda_has, on_cuda, cpu_has, on_cpu)                \
  template <class T>                                                                \
  MC_FN T name(volatile atomic<T>* object, mc_plain<T> value, memory_order order) { \
    const mc_fenced fenced(order);                                                  \
    T* at = mc_atomic<T>::address(object);                                          \
    MC_ATOMIC_INSTRUCTION(cuda_has, on_cuda, cpu_has, on_cpu);                      \
    return mc_atomic<T>::update(at, [value](T seen) { return T(general); });        \
  }
#define MC_ORDERED_ON_CUDA (mc_rank<T> == mc_integer && (sizeof(T) == 4 || T(-1) > T(0)))

// provides: each
MC_ATOMIC(atomic_exchange_explicit, value, mc_rank<T> != mc_double, atomicExch, true,
          __atomic_exchange_n);
MC_ATOMIC(atomic_fetch_add_explicit, seen + value, true, atomicAdd, true, __atomic_fetch_add);
MC_ATOMIC(atomic_fetch_and_explicit, (seen & value), true, atomicAnd, true, __atomic_fetch_and);
MC_ATOMIC(atomic_fetch_or_explicit, seen | value, true, atomicOr, true, __atomic_fetch_or);
MC_ATOMIC(atomic_fetch_xor_explicit, seen ^ value, true, atomicXor, true, __atomic_fetch_xor);
MC_ATOMIC(atomic_fetch_max_explicit, mc_larger(seen, value), MC_ORDERED_ON_CUDA, atomicMax, false,
          __atomic_exchange_n);
MC_ATOMIC(atomic_fetch_min_explicit, mc_smaller(seen, value), MC_ORDERED_ON_CUDA, atomicMin, false,
          __atomic_exchange_n);

// provides: atomic_fetch_sub_explicit
template <class T>
MC_FN T atomic_fetch_sub_explicit(volatile atomic<T>* object, mc_plain<T> value,
                                  memory_order order) {
  return atomic_fetch_add_explicit(object, -value, order);
}

// provides: atomic_max_explicit
template <class T>
MC_FN void atomic_max_explicit(volatile atomic<T>* object, mc_plain<T> value, memory_order order) {
  atomic_fetch_max_explicit(object, value, order);
}

// provides: atomic_min_explicit
template <class T>
MC_FN void atomic_min_explicit(volatile atomic<T>* object, mc_plain<T> value, memory_order order) {
  atomic_fetch_min_explicit(object, value, order);
}
