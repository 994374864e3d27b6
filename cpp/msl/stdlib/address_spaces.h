// How a call chooses among overloads that differ by address space. Each number is the space of
// `this` or of an argument, and 0 goes with any.

// provides: mc_takes mc_gives mc_local
template <int... Spaces>
struct mc_gives {
  static constexpr int at(unsigned position) {
    constexpr int all[] = {Spaces...};
    return position < sizeof...(Spaces) ? all[position] : 0;
  }
};

template <int... Spaces>
struct mc_takes {
  template <int... Given>
  static constexpr bool accepts() {
    constexpr int wanted[] = {Spaces...}, given[] = {Given...};
    for (unsigned i = 0; i < sizeof...(Spaces) && i < sizeof...(Given); ++i) {
      if (wanted[i] && given[i] && wanted[i] != given[i]) return false;
    }
    return true;
  }
  template <int... Given, mc_if<accepts<Given...>()> = 0>
  MC_INLINE constexpr mc_takes(mc_gives<Given...>) {}
};

// A local variable is in `thread`, unless its type leads elsewhere.
template <class T>
constexpr int mc_local = !mc_reference<T> && !is_pointer_v<T>;

// provides: mc_read_as
// `*(device const T*)block->bytes`. Packed formats leave such a field misaligned, which Apple GPUs
// and CPUs tolerate and CUDA does not.
template <class T, class Field>
MC_FN mc_plain<T> mc_read_as(const Field& field) {
  const auto* at = (const mc_plain<T>*)field;
#if defined(MC_TARGET_CUDA)
  if constexpr (is_array_v<Field> && alignof(Field) < sizeof(T)) {
    if ((unsigned long)at % sizeof(T)) {
      unsigned long bits = 0;
      MC_UNROLL
      for (unsigned i = 0; i < sizeof(T); ++i) {
        bits |= (unsigned long)((const unsigned char*)field)[i] << 8 * i;
      }
      return __builtin_bit_cast(mc_plain<T>, mc_unsigned<T>(bits));
    }
  }
#endif
  return *at;
}

// provides: mc_anywhere
// The target of a store, which may be aligned only as one of its components is.
template <class V>
struct mc_any_address {
  V* at;

  MC_INLINE void operator=(V value) const {
#if defined(MC_TARGET_CUDA)
    if (__builtin_expect((unsigned long)at % alignof(V) == 0, 1)) return void(*at = value);
    // Volatile, or the compiler would join them again.
    auto* lanes = (volatile mc_unsigned<mc_element<V>>*)at;
    MC_UNROLL
    for (int i = 0; i < mc_lanes<V>; ++i) lanes[i] = as_type<mc_unsigned<mc_element<V>>>(value[i]);
#else
    *(vec<mc_element<V>, mc_lanes<V>, true>*)at = value;
#endif
  }
};
template <class V>
MC_FN mc_any_address<V> mc_anywhere(V* at) {
  return {at};
}
