// The sanitizer's part of a kernel. The compiler's -fsanitize=thread puts a call before each access
// to memory that is not plainly the thread's own; these are the functions that it calls.

#ifdef __clang__
#define MC_UNCHECKED __attribute__((disable_sanitizer_instrumentation))
#define MC_HOOK extern "C" MC_UNCHECKED __attribute__((used, noinline, visibility("hidden")))
#else
#define MC_UNCHECKED __attribute__((no_sanitize("thread")))
#define MC_HOOK \
  extern "C" MC_UNCHECKED __attribute__((used, noipa, externally_visible, visibility("hidden")))
#endif
#define MC_CHECK(address, size, access) \
  check(ulong(address), size, access, ulong(__builtin_return_address(0)))

namespace mc_target {

using mc_abi::kAtomic;
using mc_abi::kRead;
using mc_abi::kWrite;

MC_UNCHECKED __attribute__((noinline)) static void ask_driver(ulong address, ulong size,
                                                              uint access, ulong code) {
  mc_abi::Group& group = this_group();
  if (group.checks.check(group.checks.checker, address, size, access, lane_index(), code)) return;
  group.checks.stopped = 1;
  mc_abi::Context abandoned;
  mc_abi::switch_context(&abandoned, &group.scheduler);
}

MC_UNCHECKED MC_INLINE void check(ulong address, ulong size, uint access, ulong code) {
  const ulong stacks = stack_pointer() & ~(mc_abi::kStacksBytes - 1);
  if (address - stacks < mc_abi::kStacksBytes + sizeof(mc_abi::Group) || !program.checking) return;
  if (!(access & kWrite)) {
    const mc_abi::Checks& checks = this_group().checks;
    for (uint i = 0; i < checks.unwritten_count; ++i) {
      const ulong offset = address - checks.unwritten[i].start;
      if (offset < checks.unwritten[i].size && size <= checks.unwritten[i].size - offset) return;
    }
  }
  if (!MC_FIBERS && access == kWrite && size == 4 && address % 4 == 0) {
    const mc_abi::Checks& checks = this_group().checks;
    const mc_abi::Claims& claims = checks.claims;
    if (const ulong offset = address - claims.words.start; offset < claims.words.size) {
      volatile ulong* const cell = claims.cells + offset / 2;
      __builtin_prefetch(claims.cells + offset / 2 + 128, 1);
      if (cell[0] < claims.floor && cell[1] < claims.floor) {
        cell[0] =
            claims.floor + checks.unit * claims.unit_step + ((code - claims.code_origin) & ~3ul);
        return;
      }
    }
  }
  ask_driver(address, size, access, code);
}

MC_UNCHECKED __attribute__((noinline)) static void check_any(ulong address, ulong size, uint access,
                                                             ulong code) {
  if (size) check(address, size, access, code);
}
#define MC_CHECK_ANY(address, size, access) \
  check_any(ulong(address), size, access, ulong(__builtin_return_address(0)))

MC_HOOK void __tsan_init() {}

MC_HOOK void mc_stray_texel(const void* texels, int x, int y, int z, bool writes) {
  constexpr int most = (1 << (mc_abi::kTexelBits - 1)) - 1;
  const int place[] = {z, y, x};
  ulong size = 1;
  for (const int i : place) {
    size = size << mc_abi::kTexelBits | ((i > most    ? most
                                          : i < -most ? -most
                                                      : i) &
                                         (2 * most + 1));
  }
  MC_CHECK_ANY(texels, size, writes ? kWrite : kRead);
}

#define MC_SIZED_HOOKS(prefix, size, CHECK)                                       \
  MC_HOOK void prefix##read##size(void* address) { CHECK(address, size, kRead); } \
  MC_HOOK void prefix##write##size(void* address) { CHECK(address, size, kWrite); }

MC_SIZED_HOOKS(__tsan_, 1, MC_CHECK_ANY)
MC_SIZED_HOOKS(__tsan_, 2, MC_CHECK_ANY)
MC_SIZED_HOOKS(__tsan_, 4, MC_CHECK)
MC_SIZED_HOOKS(__tsan_, 8, MC_CHECK_ANY)
MC_SIZED_HOOKS(__tsan_, 16, MC_CHECK_ANY)

#ifdef __clang__

MC_SIZED_HOOKS(__tsan_unaligned_, 2, MC_CHECK_ANY)
MC_SIZED_HOOKS(__tsan_unaligned_, 4, MC_CHECK_ANY)
MC_SIZED_HOOKS(__tsan_unaligned_, 8, MC_CHECK_ANY)
MC_SIZED_HOOKS(__tsan_unaligned_, 16, MC_CHECK_ANY)

MC_HOOK void* __tsan_memmove(void* to, const void* from, ulong size) {
  MC_CHECK_ANY(from, size, kRead);
  MC_CHECK_ANY(to, size, kWrite);
  return __builtin_memmove(to, from, size);
}
MC_HOOK void* __tsan_memcpy(void* to, const void* from, ulong size) {
  MC_CHECK_ANY(from, size, kRead);
  MC_CHECK_ANY(to, size, kWrite);
  return __builtin_memmove(to, from, size);
}
MC_HOOK void* __tsan_memset(void* to, int value, ulong size) {
  MC_CHECK_ANY(to, size, kWrite);
  return __builtin_memset(to, value, size);
}

#else

MC_HOOK void __tsan_read_range(void* address, long size) { MC_CHECK_ANY(address, size, kRead); }
MC_HOOK void __tsan_write_range(void* address, long size) { MC_CHECK_ANY(address, size, kWrite); }

// GCC checks a copy only if it becomes one load and one store.
MC_INLINE void* checked_copy(void* to, const void* from, ulong size) {
  if (size > 8 || (size & (size - 1))) {
    __tsan_read_range(const_cast<void*>(from), size);
    __tsan_write_range(to, size);
  }
  return __builtin_memcpy(to, from, size);
}
#define __builtin_memcpy ::mc_target::checked_copy

#endif

#define MC_FENCE publish(this_group().checks.fenced, this_group().checks.unit)
MC_HOOK void __tsan_atomic_thread_fence(int) { MC_FENCE; }
MC_HOOK void __tsan_atomic_signal_fence(int) { MC_FENCE; }

#if MC_USES_ATOMICS

MC_UNCHECKED
__attribute__((noinline)) static void check_atomic(ulong address, ulong size, uint access,
                                                   int order, ulong code) {
  if (order != __ATOMIC_RELAXED) MC_FENCE;
  check_any(address, size, access | kAtomic, code);
}
#define MC_CHECK_ATOMIC(access) \
  check_atomic(ulong(at), sizeof(*at), access, order, ulong(__builtin_return_address(0)))

#define MC_UPDATE_HOOK(bits, T, name, builtin)                                 \
  MC_HOOK T __tsan_atomic##bits##_##name(volatile T* at, T value, int order) { \
    MC_CHECK_ATOMIC(kRead | kWrite);                                           \
    return builtin(at, value, __ATOMIC_SEQ_CST);                               \
  }

#ifdef __clang__
#define MC_EXCHANGE_HOOKS(bits, T)                                                          \
  MC_HOOK T __tsan_atomic##bits##_compare_exchange_val(volatile T* at, T expected, T value, \
                                                       int order, int) {                    \
    MC_CHECK_ATOMIC(kRead | kWrite);                                                        \
    return __sync_val_compare_and_swap(at, expected, value);                                \
  }
#else
#define MC_EXCHANGE_HOOK(bits, T, name)                                                      \
  MC_HOOK bool __tsan_atomic##bits##_##name(volatile T* at, T* expected, T value, int order, \
                                            int) {                                           \
    MC_CHECK_ATOMIC(kRead | kWrite);                                                         \
    return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST,         \
                                       __ATOMIC_SEQ_CST);                                    \
  }
#define MC_EXCHANGE_HOOKS(bits, T)                 \
  MC_EXCHANGE_HOOK(bits, T, compare_exchange_weak) \
  MC_EXCHANGE_HOOK(bits, T, compare_exchange_strong)
#endif

#define MC_ATOMIC_HOOKS(bits, T)                                                 \
  MC_HOOK T __tsan_atomic##bits##_load(const volatile T* at, int order) {        \
    MC_CHECK_ATOMIC(kRead);                                                      \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                \
  }                                                                              \
  MC_HOOK void __tsan_atomic##bits##_store(volatile T* at, T value, int order) { \
    MC_CHECK_ATOMIC(kWrite);                                                     \
    __atomic_store_n(at, value, __ATOMIC_SEQ_CST);                               \
  }                                                                              \
  MC_UPDATE_HOOK(bits, T, exchange, __atomic_exchange_n)                         \
  MC_UPDATE_HOOK(bits, T, fetch_add, __atomic_fetch_add)                         \
  MC_UPDATE_HOOK(bits, T, fetch_sub, __atomic_fetch_sub)                         \
  MC_UPDATE_HOOK(bits, T, fetch_and, __atomic_fetch_and)                         \
  MC_UPDATE_HOOK(bits, T, fetch_or, __atomic_fetch_or)                           \
  MC_UPDATE_HOOK(bits, T, fetch_xor, __atomic_fetch_xor)                         \
  MC_EXCHANGE_HOOKS(bits, T)

MC_ATOMIC_HOOKS(8, unsigned char)
MC_ATOMIC_HOOKS(32, uint)
MC_ATOMIC_HOOKS(64, ulong)

#endif

}  // namespace mc_target
