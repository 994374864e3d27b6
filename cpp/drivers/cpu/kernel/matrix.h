// simdgroup_matrix on the CPU, in one of two layouts.
//
// By default lane 0 holds the whole matrix and does all the work, with no rendezvous, while the
// other lanes skip every operation. In a kernel that calls `thread_elements()`, MC_MATRIX_PER_LANE
// is 1: each lane holds its two elements, and a product is a rendezvous.

namespace mc_target {

typedef float Row __attribute__((vector_size(32)));

/// A matrix of any element type: half and bfloat values are exact as floats.
struct Tile {
  Row rows[8];
};

/// Matrix operations are in uniform control flow, so they need no site of their own.
constexpr uint kMatrixSite = ~0u;

MC_INLINE void multiply_tiles(Tile& d, const Tile& a, const Tile& b, const Tile& c) {
  Tile sum = c;
#pragma GCC unroll 1
  for (int k = 0; k < 8; ++k) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) sum.rows[i] += a.rows[i][k] * b.rows[k];
  }
  d = sum;
}

template <class T>
constexpr bool kIsHalf = false;
template <>
constexpr bool kIsHalf<metal::half> = true;

#if MC_MATRIX_PER_LANE

MC_INLINE uint row_of(uint lane) { return (lane / 4 & 4) + lane / 2 % 4; }
MC_INLINE uint column_of(uint lane) { return (lane / 4 & 2) * 2 + lane % 2 * 2; }

struct Operands {
  float pairs[3][2];
};

inline void combine_product(Lane* lanes, uint active) {
  Tile tiles[3] = {};
  const auto pair = [&](int which, uint lane) {
    return reinterpret_cast<float*>(tiles + which) + row_of(lane) * 8 + column_of(lane);
  };
  MC_FOR_LANES(i, active) {
    for (int m = 0; m < 3; ++m) __builtin_memcpy(pair(m, i), lanes[i].value + 8 * m, 8);
  }
  multiply_tiles(tiles[0], tiles[0], tiles[1], tiles[2]);
  MC_FOR_LANES(i, active) __builtin_memcpy(lanes[i].value, pair(0, i), 8);
}

template <class T>
struct Fragment {
  metal::vec<T, 2> elements;

  MC_INLINE metal::vec<T, 2>& thread_elements() { return elements; }
  MC_INLINE const metal::vec<T, 2>& thread_elements() const { return elements; }

  MC_INLINE void fill(T diagonal, T other) {
    const uint row = row_of(simd_lane()), column = column_of(simd_lane());
    elements[0] = row == column ? diagonal : other;
    elements[1] = row == column + 1 ? diagonal : other;
  }

  MC_INLINE void load(const T* from, ulong row_step, ulong column_step) {
    from += row_of(simd_lane()) * row_step + column_of(simd_lane()) * column_step;
    elements[0] = from[0];
    elements[1] = from[column_step];
  }

  MC_INLINE void store(T* to, ulong row_step, ulong column_step) const {
    to += row_of(simd_lane()) * row_step + column_of(simd_lane()) * column_step;
    to[0] = elements[0];
    to[column_step] = elements[1];
  }

  template <class A, class B, class C>
  MC_INLINE void multiply(const Fragment<A>& a, const Fragment<B>& b, const Fragment<C>& c) {
    const Operands operands = {{{float(a.elements[0]), float(a.elements[1])},
                                {float(b.elements[0]), float(b.elements[1])},
                                {float(c.elements[0]), float(c.elements[1])}}};
    const Operands result = exchange(kMatrixSite, operands, combine_product);
    elements[0] = T(result.pairs[0][0]);
    elements[1] = T(result.pairs[0][1]);
  }
};

#else

template <class T>
MC_INLINE void widen(Row& row, const T* from) {
  if constexpr (sizeof(T) == sizeof(float)) {
    __builtin_memcpy(&row, from, sizeof(row));
#ifdef __F16C__
  } else if constexpr (kIsHalf<T>) {
    short __attribute__((vector_size(16))) bits;
    __builtin_memcpy(&bits, from, sizeof(bits));
    __asm__("vcvtph2ps %1, %0" : "=x"(row) : "x"(bits));
#endif
  } else {
    for (int j = 0; j < 8; ++j) row[j] = float(from[j]);
  }
}

template <class T>
MC_OUTLINE void load_tile(Tile& tile, const T* from, ulong row_step, ulong column_step) {
  if (column_step == 1) {
    for (int i = 0; i < 8; ++i) widen(tile.rows[i], from + i * row_step);
    return;
  }
#pragma GCC unroll 1
  for (int j = 0; j < 8; ++j) {
    Row column;
    widen(column, from + j * column_step);
    for (int i = 0; i < 8; ++i) tile.rows[i][j] = column[i];
  }
}

template <class T>
MC_OUTLINE void store_tile(const Tile& tile, T* to, ulong row_step, ulong column_step) {
#pragma GCC unroll 1
  for (int i = 0; i < 8; ++i) {
#pragma GCC unroll 1
    for (int j = 0; j < 8; ++j) to[i * row_step + j * column_step] = T(tile.rows[i][j]);
  }
}

template <class T>
MC_OUTLINE void multiply_and_round(Tile& d, const Tile& a, const Tile& b, const Tile& c) {
  multiply_tiles(d, a, b, c);
  if constexpr (sizeof(T) < sizeof(float)) {
#pragma GCC unroll 1
    for (Row& row : d.rows) {
      for (int j = 0; j < 8; ++j) row[j] = float(T(row[j]));
    }
  }
}

template <class T>
struct Fragment {
  Tile tile;

  MC_INLINE void fill(T diagonal, T other) {
    if (simd_lane() != 0) return;
    const float value = float(other);
    for (int i = 0; i < 8; ++i) {
      tile.rows[i] = Row{value, value, value, value, value, value, value, value};
      tile.rows[i][i] = float(diagonal);
    }
  }

  MC_INLINE void load(const T* from, ulong row_step, ulong column_step) {
    if (simd_lane() == 0) load_tile(tile, from, row_step, column_step);
    // Lane 0 runs first, so what the others write next cannot disturb it; tell the sanitizer.
    if (MC_SANITIZE) simdgroup_barrier(kMatrixSite);
  }

  MC_INLINE void store(T* to, ulong row_step, ulong column_step) const {
    if (simd_lane() == 0) store_tile(tile, to, row_step, column_step);
  }

  template <class A, class B, class C>
  MC_INLINE void multiply(const Fragment<A>& a, const Fragment<B>& b, const Fragment<C>& c) {
    if (simd_lane() == 0) multiply_and_round<T>(tile, a.tile, b.tile, c.tile);
  }
};

#endif

}  // namespace mc_target

namespace metal {

template <class T, int Columns, int Rows = Columns>
struct simdgroup_matrix : mc_target::Fragment<T> {
  static_assert(Columns == 8 && Rows == 8, "a simdgroup_matrix is 8 x 8");

  /// All the elements, of which shaders take the size.
  struct storage_type {
    T elements[Columns * Rows];
  };

  simdgroup_matrix() = default;
  MC_INLINE explicit simdgroup_matrix(T diagonal) { this->fill(diagonal, T(0.0f)); }
};

using simdgroup_float8x8 = simdgroup_matrix<float, 8, 8>;
using simdgroup_half8x8 = simdgroup_matrix<half, 8, 8>;
using simdgroup_bfloat8x8 = simdgroup_matrix<bfloat, 8, 8>;

template <class T, int Columns, int Rows = Columns, class U>
MC_INLINE simdgroup_matrix<T, Columns, Rows> make_filled_simdgroup_matrix(U value) {
  simdgroup_matrix<T, Columns, Rows> matrix;
  matrix.fill(T(value), T(value));
  return matrix;
}

template <class T>
MC_INLINE void simdgroup_load(simdgroup_matrix<T, 8, 8>& matrix, const T* source,
                              unsigned long elements_per_row = 8,
                              vec<unsigned long, 2> origin = vec<unsigned long, 2>(0),
                              bool transpose = false) {
  matrix.load(source + origin[1] * elements_per_row + origin[0], transpose ? 1 : elements_per_row,
              transpose ? elements_per_row : 1);
}

/// The lanes meet on both sides of it, as they would in lock-step.
template <class T>
MC_INLINE void simdgroup_store(const simdgroup_matrix<T, 8, 8>& matrix, T* destination,
                               unsigned long elements_per_row = 8,
                               vec<unsigned long, 2> origin = vec<unsigned long, 2>(0),
                               bool transpose = false) {
  mc_target::simdgroup_barrier(mc_target::kMatrixSite);
  matrix.store(destination + origin[1] * elements_per_row + origin[0],
               transpose ? 1 : elements_per_row, transpose ? elements_per_row : 1);
  mc_target::simdgroup_barrier(mc_target::kMatrixSite);
}

template <class D, class A, class B, class C>
MC_INLINE void simdgroup_multiply_accumulate(simdgroup_matrix<D, 8, 8>& d,
                                             const simdgroup_matrix<A, 8, 8>& a,
                                             const simdgroup_matrix<B, 8, 8>& b,
                                             const simdgroup_matrix<C, 8, 8>& c) {
  d.multiply(a, b, c);
}

template <class D, class A, class B>
MC_INLINE void simdgroup_multiply(simdgroup_matrix<D, 8, 8>& d, const simdgroup_matrix<A, 8, 8>& a,
                                  const simdgroup_matrix<B, 8, 8>& b) {
  d.multiply(a, b, make_filled_simdgroup_matrix<float, 8>(0.0f));
}

template <class T>
MC_INLINE simdgroup_matrix<T, 8, 8> operator*(const simdgroup_matrix<T, 8, 8>& a,
                                              const simdgroup_matrix<T, 8, 8>& b) {
  simdgroup_matrix<T, 8, 8> d;
  simdgroup_multiply(d, a, b);
  return d;
}

}  // namespace metal
