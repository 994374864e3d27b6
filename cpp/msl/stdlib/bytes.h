// Extensions for quantised arithmetic: integer dot products, and helps in feeding them.

// provides: dot_bytes
#if defined(MC_TARGET_CUDA)
// METALCORE_INTEGER_DOT. `sum` plus the products of four unsigned bytes with four signed shorts.
MC_FN int dot_bytes(unsigned bytes, vec<unsigned, 2> shorts, int sum) {
  asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(shorts.x), "r"(bytes));
  asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(shorts.y), "r"(bytes));
  return sum;
}
#endif

// provides: interleave_bytes fma_halves
#if defined(MC_TARGET_CUDA)
// METALCORE_INTEGER_DOT. The two low bytes, or the two high ones, each followed by `filler`.
MC_FN unsigned interleave_bytes(unsigned bytes, bool high, unsigned filler) {
  return __byte_perm(bytes, filler, high ? 0x4342 : 0x4140);
}

// METALCORE_INTEGER_DOT. `fma` of the pairs of halves that have these bits, in one instruction.
MC_FN unsigned fma_halves(unsigned a, unsigned b, unsigned c) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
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

// The same from zero.
template <int N>
MC_FN vec<int, N> dot_shorts(vec<unsigned, N> a, vec<unsigned, N> b) {
#if defined(__AVX512BW__) || (defined(__AVX2__) && !defined(__AVX512F__))
  mc_types::mc_native<int, N> products;
  asm("vpmaddwd %2, %1, %0" : "=v"(products) : "v"(a.lanes), "v"(b.lanes));
  return vec<int, N>::mc_of(products);
#else
  return dot_shorts(a, b, vec<int, N>(0));
#endif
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

// provides: lookup_bytes
// METALCORE_INTEGER_DOT or METALCORE_WIDE_VECTORS. For each byte of `indices`, all below 16, that
// byte of `table`.
#if defined(MC_TARGET_CUDA)
MC_FN unsigned lookup_bytes(vec<unsigned, 4> table, unsigned indices) {
  const unsigned packed = __byte_perm(indices | indices >> 4, 0, 0x20);
  return __byte_perm(__byte_perm(table.x, table.y, packed), __byte_perm(table.z, table.w, packed),
                     0x3210 | (packed >> 1 & 0x4444));
}
#elif defined(MC_TARGET_CPU)
MC_FN unsigned lookup_bytes(vec<unsigned, 4> table, unsigned indices) {
  unsigned found = 0;
  for (int i = 0; i < 32; i += 8) {
    found |= (table[indices >> i >> 2 & 3] >> (indices >> i & 3) * 8 & 255) << i;
  }
  return found;
}
#endif
#if defined(MC_TARGET_CUDA) || defined(MC_TARGET_CPU)
template <int N>
MC_FN vec<unsigned, N> lookup_bytes(vec<unsigned, 4> table, vec<unsigned, N> indices) {
#if defined(__AVX2__)
  if constexpr (N == 8) {
    const mc_types::mc_native<unsigned, 8> twice = {table.x, table.y, table.z, table.w,
                                                    table.x, table.y, table.z, table.w};
    mc_types::mc_native<unsigned, 8> found;
    asm("vpshufb %2, %1, %0" : "=x"(found) : "x"(twice), "x"(indices.lanes));
    return vec<unsigned, 8>::mc_of(found);
  }
#endif
  for (int i = 0; i < N; ++i) indices[i] = lookup_bytes(table, unsigned(indices[i]));
  return indices;
}
#endif

// provides: prefetch
// METALCORE_INTEGER_DOT or METALCORE_WIDE_VECTORS. Starts to bring a line into the cache, which on
// a GPU is the second level. Any address is harmless.
#if defined(MC_TARGET_CUDA)
MC_FN void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}
#elif defined(MC_TARGET_CPU)
MC_FN void prefetch(const void* address) { __builtin_prefetch(address); }
#endif

// provides: shuffle_vectors
#if defined(MC_TARGET_CPU)
// METALCORE_WIDE_VECTORS. These lanes of `a`, where those of `b` count on from 8.
template <int... Lanes>
MC_FN vec<float, 8> shuffle_vectors(vec<float, 8> a, vec<float, 8> b) {
#if defined(__clang__)
  a.lanes = __builtin_shufflevector(a.lanes, b.lanes, Lanes...);
#else
  a.lanes = __builtin_shuffle(a.lanes, b.lanes, mc_native<int, 8>{Lanes...});
#endif
  return a;
}
#endif

// provides: transpose_vectors
#if defined(MC_TARGET_CPU)
// METALCORE_WIDE_VECTORS. Eight vectors, as the rows of a matrix, become its columns.
MC_FN void transpose_vectors(vec<float, 8>* rows) {
  vec<float, 8> pairs[8], fours[8];
  MC_UNROLL
  for (int i = 0; i < 8; i += 2) {
    pairs[i] = shuffle_vectors<0, 8, 1, 9, 4, 12, 5, 13>(rows[i], rows[i + 1]);
    pairs[i + 1] = shuffle_vectors<2, 10, 3, 11, 6, 14, 7, 15>(rows[i], rows[i + 1]);
  }
  MC_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int from = i / 2 * 4 + i % 2;
    fours[2 * i] = shuffle_vectors<0, 1, 8, 9, 4, 5, 12, 13>(pairs[from], pairs[from + 2]);
    fours[2 * i + 1] = shuffle_vectors<2, 3, 10, 11, 6, 7, 14, 15>(pairs[from], pairs[from + 2]);
  }
  MC_UNROLL
  for (int i = 0; i < 4; ++i) {
    rows[i] = shuffle_vectors<0, 1, 2, 3, 8, 9, 10, 11>(fours[i], fours[i + 4]);
    rows[i + 4] = shuffle_vectors<4, 5, 6, 7, 12, 13, 14, 15>(fours[i], fours[i + 4]);
  }
}
#endif

// provides: vector_register
#if defined(MC_TARGET_CPU)
// METALCORE_WIDE_VECTORS. N sums in exactly one register, which no `vec` of four doubles is.
template <class T, int N>
struct vector_register {
  mc_native<T, N> lanes;

  vector_register() = default;
  MC_INLINE explicit vector_register(T each) : lanes(each - mc_native<T, N>{}) {}
  MC_INLINE vector_register operator+(vector_register other) const {
    return other.lanes += lanes, other;
  }
  MC_INLINE vector_register operator*(vector_register other) const {
    return other.lanes *= lanes, other;
  }
};
#endif
