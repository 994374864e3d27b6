// What lowering adds to a function: see msl/rewrite_functions.cpp.

// provides: mc_no_result
// What a function gives that ends with no `return`: zero, where the type has one.
template <class T>
MC_FN constexpr T mc_no_result() {
  if constexpr (mc_same<mc_plain<T>, void>) {
    return;
  } else if constexpr (__is_constructible(T)) {
    return T();
  } else if constexpr (mc_same<T, T&> || mc_same<T, T&&>) {
    return static_cast<T>(*static_cast<mc_plain<T>*>(nullptr));
  } else {
    alignas(T) unsigned char zeros[sizeof(T)] = {};
    return *static_cast<T*>(static_cast<void*>(zeros));
  }
}

// provides: MC_PERHAPS
#if defined(__clang__)
#define MC_PERHAPS
#else
#define MC_PERHAPS if (bool mc_runs = true; mc_runs)
#endif

// provides: MC_CALLED
// Clang weighs a function after it has unrolled it, and needs no telling.
#if defined(__clang__)
#define MC_CALLED
#else
#define MC_CALLED __attribute__((noinline))
#endif
