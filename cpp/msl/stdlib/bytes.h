// Extensions for quantised arithmetic: integer dot products, and two helps in feeding them.

// provides: dot_bytes
#if defined(MC_TARGET_CUDA)
// METALCORE_INTEGER_DOT. `sum` plus the products of four unsigned bytes with four signed shorts.
MC_FN int dot_bytes(unsigned bytes, vec<unsigned, 2> shorts, int sum) {
  asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(shorts.x), "r"(bytes));
  asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(shorts.y), "r"(bytes));
  return sum;
}
#else
// METALCORE_WIDE_VECTORS. Each lane of `sum` plus the products of its four unsigned bytes in `a`,
// which are below 2^Bits, with its four signed bytes in `b`.
template <unsigned Bits, int N>
MC_FN vec<int, N> dot_bytes(vec<unsigned, N> a, vec<unsigned, N> b, vec<int, N> sum) {
  using Ints = mc_types::mc_native<int, N>;
  using Shorts = mc_types::mc_native<short, 2 * N>;
  using Ushorts = mc_types::mc_native<unsigned short, 2 * N>;
  const Ints x = (Ints)a.lanes, y = (Ints)b.lanes;
  Ints total = sum.lanes;
#if defined(__AVX512VNNI__) && defined(__AVX512VL__)
  asm("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(x), "v"(y));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(x), "x"(y));
#elif defined(__AVX2__)
  // Pairs of products are summed in 16 bits, which the top bit of `a` could overflow.
  const Ints ones = 0x00010001 - Ints{},
             parts[2] = {Bits < 8 ? x : x & 0x7f7f7f7f, x & ~0x7f7f7f7f};
  MC_UNROLL
  for (int i = 0; i < (Bits < 8 ? 1 : 2); ++i) {
    Ints pairs, fours;
    asm("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(parts[i]), "v"(y));
    asm("vpmaddwd %2, %1, %0" : "=v"(fours) : "v"(pairs), "v"(ones));
    total += fours;
  }
#else
  const Ints even = (Ints)((Shorts)((Ushorts)x & 255) * ((Shorts)y << 8 >> 8));
  const Ints odd = (Ints)((Shorts)((Ushorts)x >> 8) * ((Shorts)y >> 8));
  total += (even << 16 >> 16) + (even >> 16) + (odd << 16 >> 16) + (odd >> 16);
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
