// os_log. Lowering replaces each format string by its number.

// provides: os_log os_log_default mc_format
struct mc_format {
  unsigned id;
};

template <class T>
MC_FN void mc_add_words(unsigned long*& words, T value) {
  if constexpr (mc_lanes<T> > 1) {
    for (int i = 0; i < mc_lanes<T>; ++i) mc_add_words(words, value[i]);
  } else if constexpr (mc_rank<T> > mc_integer) {
    *words++ = __builtin_bit_cast(unsigned long, double(value));
  } else {
    *words++ = (unsigned long)value;
  }
}

struct os_log {
  constexpr os_log(const char*, const char*) {}
#define MC_LOG_LEVEL(name)                                                     \
  template <class... A>                                                        \
  void name(mc_format format, A... values) const {                             \
    unsigned long words[(1 + ... + (mc_lanes<A> > 1 ? mc_lanes<A> : 1))] = {}; \
    unsigned long* end = words;                                                \
    (mc_add_words(end, values), ...);                                          \
    ::mc_target::log(format.id, words, unsigned(end - words));                 \
  }
  MC_LOG_LEVEL(log)
  MC_LOG_LEVEL(log_debug)
  MC_LOG_LEVEL(log_info)
  MC_LOG_LEVEL(log_error)
  MC_LOG_LEVEL(log_fault)
};
MC_CONSTANT constexpr os_log os_log_default("", "");
