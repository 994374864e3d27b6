// 8 x 8 blocks spread over a warp, two neighbours of one row to a lane. They make up both
// simdgroup_matrix (matrix.h) and the 16 x 16 tiles of shaders/matrix/tile.h.

// Capability 7.5 has no background copies, and only half products of depth 8. Define this to run
// its code on a newer GPU.
#ifndef MC_BEFORE_AMPERE
#define MC_BEFORE_AMPERE (__CUDA_ARCH__ < 800)
#endif

namespace mc_target {

// Where tensor cores keep a block.
struct NativeLayout {
  static MC_INLINE uint row(uint lane) { return lane / 4; }
  static MC_INLINE uint column(uint lane) { return lane % 4 * 2; }
  static MC_INLINE uint lane(uint row, uint column) { return row * 4 + column / 2; }
};

// Where Apple GPUs keep it.
struct AppleLayout {
  static MC_INLINE uint row(uint lane) { return (lane / 4 & 4) + lane / 2 % 4; }
  static MC_INLINE uint column(uint lane) { return (lane / 4 & 2) * 2 + lane % 2 * 2; }
  static MC_INLINE uint lane(uint row, uint column) {
    return (row & 4) * 4 + (column & 4) * 2 + row % 4 * 2 + column / 2 % 2;
  }
};

// A lane's two elements, in the registers that tensor cores take.
template <class T>
struct alignas(2 * sizeof(T)) Pair {
  uint words[sizeof(T) / 2];

  static MC_INLINE Pair of(T first, T second) {
    Pair pair;
    if constexpr (sizeof(T) == 2) {
      unsigned short low, high;
      memcpy(&low, &first, 2), memcpy(&high, &second, 2);
      asm("mov.b32 %0, {%1, %2};" : "=r"(pair.words[0]) : "h"(low), "h"(high));
    } else {
      memcpy(&pair.words[0], &first, 4), memcpy(&pair.words[1], &second, 4);
    }
    return pair;
  }

  MC_INLINE T operator[](uint index) const {
    const uint bits = sizeof(T) == 2 ? words[0] >> 16 * index : words[index];
    T value;
    memcpy(&value, &bits, sizeof(T));
    return value;
  }
};

template <class To, class From>
MC_INLINE Pair<To> convert_pair(Pair<From> pair) {
  return Pair<To>::of(To(float(pair[0])), To(float(pair[1])));
}

// Whether each row of a matrix in memory starts on a multiple of Bytes.
template <uint Bytes, class T>
MC_INLINE bool rows_aligned(const T* matrix, ulong stride) {
  const uint address = __isShared(matrix) ? __cvta_generic_to_shared(matrix) : ulong(matrix);
  return address % Bytes == 0 && stride * sizeof(T) % Bytes == 0;
}

// Block `index` of a 16 x 16 tile starts at row 8 * (index % 2) and column 8 * (index / 2).
template <class Layout, class Index>
MC_INLINE Index pair_offset(uint index, Index stride, bool transposed) {
  const uint row = Layout::row(simd_lane()) + index % 2 * 8;
  const uint column = Layout::column(simd_lane()) + index / 2 * 8;
  return transposed ? column * stride + row : row * stride + column;
}

template <class Layout, uint Count, class T, class Index>
MC_INLINE void gather_blocks(Pair<T>* blocks, const T* source, Index stride, bool transposed,
                             bool aligned = false, bool by_rows = false) {
  const bool whole = !transposed && (aligned || rows_aligned<sizeof(Pair<T>)>(source, stride));
#pragma unroll
  for (uint i = 0; i < Count; ++i) {
    const T* first =
        source + pair_offset<Layout>(by_rows ? i % 2 * 2 + i / 2 : i, stride, transposed);
    blocks[i] = whole ? *reinterpret_cast<const Pair<T>*>(first)
                      : Pair<T>::of(first[0], first[transposed ? stride : 1]);
  }
}

// The warp meets on both sides, since code written for lock-step SIMD groups expects it to.
template <class Layout, uint Count, class T, class Index>
MC_INLINE void store_blocks(const Pair<T>* blocks, T* destination, Index stride, bool transposed,
                            bool aligned = false) {
  const bool whole = !transposed && (aligned || rows_aligned<sizeof(Pair<T>)>(destination, stride));
  __syncwarp();
#pragma unroll
  for (uint i = 0; i < Count; ++i) {
    T* first = destination + pair_offset<Layout>(i, stride, transposed);
    if (whole) {
      *reinterpret_cast<Pair<T>*>(first) = blocks[i];
    } else {
      first[0] = blocks[i][0];
      first[transposed ? stride : 1] = blocks[i][1];
    }
  }
  __syncwarp();
}

// Loads one block or four, in the native layout. `aligned` promises threadgroup rows that start on
// 16 bytes. `by_rows` numbers the blocks across and then down. Swizzled rows are those of
// shaders/matrix/rows.h, and are read from their column `first`, which is below 64.
template <uint Count, bool Swizzled = false, class T, class Index>
MC_INLINE void load_blocks(Pair<T>* blocks, const T* source, Index stride, bool transposed,
                           bool aligned = false, bool by_rows = false, uint first = 0) {
  if constexpr (sizeof(T) == 2) {
    if (aligned || (__isShared(source) && __builtin_expect(rows_aligned<16>(source, stride), 1))) {
      // Lane 8 * i + r gives the address of row r of block i, as it lies in memory.
      const uint lane = simd_lane() % (8 * Count), down = lane & 8, right = lane / 16 * 8;
      const uint row = lane % 8 + (transposed != by_rows ? right : down);
      const uint column = transposed != by_rows ? down : right;
      const uint address =
          __cvta_generic_to_shared(source) +
          2 * (row * uint(stride) + (Swizzled ? first ^ (column ^ lane % 8 * 8) : column));
#define MC_LOAD_BLOCKS(kind)                                                                     \
  if constexpr (Count == 1) {                                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x1" kind ".shared.b16 {%0}, [%1];"                  \
                 : "=r"(blocks[0].words[0])                                                      \
                 : "r"(address)                                                                  \
                 : "memory");                                                                    \
  } else {                                                                                       \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" kind ".shared.b16 {%0,%1,%2,%3}, [%4];"         \
                 : "=r"(blocks[0].words[0]), "=r"(blocks[1].words[0]), "=r"(blocks[2].words[0]), \
                   "=r"(blocks[3].words[0])                                                      \
                 : "r"(address)                                                                  \
                 : "memory");                                                                    \
  }
      if (transposed) {
        MC_LOAD_BLOCKS(".trans")
      } else {
        MC_LOAD_BLOCKS("")
      }
#undef MC_LOAD_BLOCKS
      return;
    }
  }
  gather_blocks<NativeLayout, Count>(blocks, source, stride, transposed, aligned, by_rows);
}

// For shaders/matrix/copies.h.
#if MC_BEFORE_AMPERE

template <uint Bytes, bool Cached>
MC_INLINE void copy_async(void* to, const void* from, bool inside) {
  uint words[Bytes / 4] = {};
  if (inside) memcpy(words, __builtin_assume_aligned(from, Bytes), Bytes);
  memcpy(__builtin_assume_aligned(to, Bytes), words, Bytes);
}

MC_INLINE void commit_copies() {}

template <uint Unfinished>
MC_INLINE void wait_for_copies() {}

#else

// Only a copy of 16 bytes can pass by the first-level cache.
template <uint Bytes, bool Cached>
MC_INLINE void copy_async(void* to, const void* from, bool inside) {
#define MC_COPY(level)                                                                         \
  asm volatile("cp.async." level                                                               \
               ".shared.global [%0], [%1], %2, %3;" ::"r"(uint(__cvta_generic_to_shared(to))), \
               "l"(from), "n"(Bytes), "r"(inside ? Bytes : 0)                                  \
               : "memory")
  if constexpr (Cached || Bytes < 16) {
    MC_COPY("ca");
  } else {
    MC_COPY("cg");
  }
#undef MC_COPY
}

MC_INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <uint Unfinished>
MC_INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Unfinished) : "memory");
}

#endif

// These two are not volatile, so that products which share an operand share the work on it. Their
// results must feed a volatile statement, which keeps them where the whole warp runs them.
MC_INLINE uint word_of_lane(uint word, uint lane) {
  asm("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(word) : "r"(lane));
  return word;
}
MC_INLINE uint transpose_block(uint word) {
  asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
  return word;
}

template <class T>
MC_INLINE Pair<T> pair_of_lane(Pair<T> pair, uint lane) {
  for (uint& word : pair.words) word = word_of_lane(word, lane);
  return pair;
}

// sum += a * b in float32, without tensor cores, which would round float operands to 10 bits.
template <class Layout, class A, class B>
MC_INLINE void multiply_block_exactly(Pair<float>& sum, Pair<A> a, Pair<B> b) {
  const uint row = Layout::row(simd_lane()), column = Layout::column(simd_lane());
  float first = sum[0], second = sum[1];
#pragma unroll
  for (uint k = 0; k < 8; ++k) {
    const float left = float(pair_of_lane(a, Layout::lane(row, k))[k % 2]);
    const Pair<B> right = pair_of_lane(b, Layout::lane(k, column));
    first = __fmaf_rn(left, float(right[0]), first);
    second = __fmaf_rn(left, float(right[1]), second);
  }
  asm volatile("" : "+f"(first), "+f"(second));
  sum = Pair<float>::of(first, second);
}

// Out of line, or a kernel of many such products takes minutes to compile. `b` is transposed.
template <class T>
__noinline__ Pair<float> plus_block_product(Pair<float> sum, Pair<T> a, Pair<T> b) {
  multiply_block_exactly<NativeLayout>(sum, a, Pair<T>{transpose_block(b.words[0])});
  return sum;
}

// A 16 x 8 product: `top` and `bottom` += a * b, for the blocks `a` of a 16 x Depth matrix and the
// transposed blocks `b` of a Depth x 8 one.
template <bool Bfloat, uint Depth, class T>
MC_INLINE void multiply_on_tensor_cores(Pair<float>& top, Pair<float>& bottom,
                                        const Pair<T> (&a)[Depth / 4],
                                        const Pair<T> (&b)[Depth / 8]) {
  float s0 = top[0], s1 = top[1], s2 = bottom[0], s3 = bottom[1];
#define MC_MULTIPLY(types)                                                                         \
  if constexpr (Depth == 8) {                                                                      \
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32" types                                      \
                 ".f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"                               \
                 : "+f"(s0), "+f"(s1), "+f"(s2), "+f"(s3)                                          \
                 : "r"(a[0].words[0]), "r"(a[1].words[0]), "r"(b[0].words[0]));                    \
  } else {                                                                                         \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32" types                                     \
                 ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                      \
                 : "+f"(s0), "+f"(s1), "+f"(s2), "+f"(s3)                                          \
                 : "r"(a[0].words[0]), "r"(a[1].words[0]), "r"(a[2].words[0]), "r"(a[3].words[0]), \
                   "r"(b[0].words[0]), "r"(b[1].words[0]));                                        \
  }
  if constexpr (Bfloat) {
    MC_MULTIPLY(".bf16.bf16")
  } else {
    MC_MULTIPLY(".f16.f16")
  }
#undef MC_MULTIPLY
  top = Pair<float>::of(s0, s1);
  bottom = Pair<float>::of(s2, s3);
}

// The same for a depth of 16, on any GPU.
template <bool Bfloat, class T>
MC_INLINE void multiply_half_tile(Pair<float>& top, Pair<float>& bottom, const Pair<T> (&a)[4],
                                  const Pair<T> (&b)[2]) {
  if constexpr (!MC_BEFORE_AMPERE) {
    multiply_on_tensor_cores<Bfloat, 16>(top, bottom, a, b);
  } else {
#pragma unroll
    for (uint k = 0; k < 2; ++k) {
      if constexpr (Bfloat) {
        top = plus_block_product(top, a[2 * k], b[k]);
        bottom = plus_block_product(bottom, a[2 * k + 1], b[k]);
      } else {
        const Pair<T> left[] = {a[2 * k], a[2 * k + 1]}, right[] = {b[k]};
        multiply_on_tensor_cores<false, 8>(top, bottom, left, right);
      }
    }
  }
}

}  // namespace mc_target
