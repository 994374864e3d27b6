// Extensions for quantised arithmetic: integer dot products, and two helps in feeding them.

// provides: dot_bytes
#if defined(MC_TARGET_CUDA)
// METALCORE_INTEGER_DOT. `sum` plus the products of four unsigned bytes with four signed shorts.
MC_FN int dot_bytes(unsigned bytes, vec<unsigned, 2> shorts, int sum) {
  asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(shorts.x), "r"(bytes));
  asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(shorts.y), "r"(bytes));
  return sum;
}
#endif

// provides: dot_shorts
#if defined(MC_TARGET_CPU)
// METALCORE_WIDE_VECTORS. Each lane of `sum` plus the products of its two signed shorts in `a` with
// its two in `b`.
template <int N>
MC_FN vec<int, N> dot_shorts(vec<unsigned, N> a, vec<unsigned, N> b, vec<int, N> sum) {
  using Ints = mc_types::mc_native<int, N>;
  const Ints x = (Ints)a.lanes, y = (Ints)b.lanes;
  Ints total = sum.lanes;
#if defined(__AVX512VNNI__) && defined(__AVX512VL__)
  asm("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(x), "v"(y));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(total) : "x"(x), "x"(y));
#elif defined(__AVX512BW__) || (defined(__AVX2__) && !defined(__AVX512F__))
  // In one statement, or the compiler keeps many products waiting and runs out of registers.
  Ints products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(total), "=&v"(products) : "v"(x), "v"(y));
#else
  total += (x << 16 >> 16) * (y << 16 >> 16) + (x >> 16) * (y >> 16);
#endif
  sum.lanes = total;
  return sum;
}
#endif

// provides: repeat_bytes
#if defined(MC_TARGET_CPU)
// METALCORE_WIDE_VECTORS. The 16 bytes at `from`, twice over.
MC_FN vec<unsigned, 8> repeat_bytes(const unsigned char* from) {
  using Part = mc_types::mc_register<unsigned, 4>::unaligned;
  mc_types::mc_native<unsigned, 8> both;
#if defined(__AVX2__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
  asm("vbroadcasti128 %1, %0" : "=x"(both) : "m"(*(const Part*)from));
#else
  both = __builtin_shufflevector(*(const Part*)from, *(const Part*)from, 0, 1, 2, 3, 0, 1, 2, 3);
#endif
  return vec<unsigned, 8>::mc_of(both);
}
#endif

// provides: prefetch
#if defined(MC_TARGET_CPU)
// METALCORE_WIDE_VECTORS. Starts to bring a line into the cache. Any address is harmless.
MC_FN void prefetch(const void* address) { __builtin_prefetch(address); }
#endif
