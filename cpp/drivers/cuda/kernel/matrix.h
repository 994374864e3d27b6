// simdgroup_matrix on a warp. Half and bfloat operands are multiplied on tensor cores.
//
// Elements stay in the tensor cores' layout, unless the kernel calls `thread_elements()`
// (MC_MATRIX_ELEMENTS_ARE_VISIBLE). That call may be divergent, so it cannot move anything between
// lanes: such a kernel keeps Apple's layout, and converts around each product.

namespace mc_target {

template <class A, class B>
constexpr bool kOnTensorCores = false;
template <>
constexpr bool kOnTensorCores<metal::half, metal::half> = true;
template <>
constexpr bool kOnTensorCores<metal::bfloat, metal::bfloat> = !MC_BEFORE_AMPERE;

template <class T>
constexpr bool kIsBfloat = false;
template <>
constexpr bool kIsBfloat<metal::bfloat> = true;

#if MC_MATRIX_ELEMENTS_ARE_VISIBLE

using MatrixLayout = AppleLayout;

template <class T>
struct Fragment {
  metal::vec<T, 2> elements;

  MC_INLINE metal::vec<T, 2>& thread_elements() { return elements; }
  MC_INLINE const metal::vec<T, 2>& thread_elements() const { return elements; }

  MC_INLINE Pair<T> pair() const { return Pair<T>::of(elements[0], elements[1]); }
  MC_INLINE Pair<float> spare() const { return {}; }
  MC_INLINE void assign(Pair<T> pair, Pair<float> = {}) {
    elements = metal::vec<T, 2>(pair[0], pair[1]);
  }
};

template <class To, class From, class T>
MC_INLINE Pair<T> change_layout(Pair<T> pair) {
  return pair_of_lane(pair, From::lane(To::row(simd_lane()), To::column(simd_lane())));
}

#else

using MatrixLayout = NativeLayout;

template <class T>
struct Fragment {
  Pair<T> elements;
  // The smallest product has 16 rows. Keeping the 8 that are not wanted saves clearing them.
  Pair<float> unwanted;

  MC_INLINE Pair<T> pair() const { return elements; }
  MC_INLINE Pair<float> spare() const { return sizeof(T) == 4 ? unwanted : Pair<float>{}; }
  MC_INLINE void assign(Pair<T> pair, Pair<float> spare = {}) { elements = pair, unwanted = spare; }
};

template <class To, class From, class T>
MC_INLINE Pair<T> change_layout(Pair<T> pair) {
  return pair;
}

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
  MC_INLINE explicit simdgroup_matrix(T diagonal) {
    const unsigned row = mc_target::MatrixLayout::row(mc_target::simd_lane());
    const unsigned column = mc_target::MatrixLayout::column(mc_target::simd_lane());
    this->assign(mc_target::Pair<T>::of(row == column ? diagonal : T(0.0f),
                                        row == column + 1 ? diagonal : T(0.0f)));
  }
};

using simdgroup_float8x8 = simdgroup_matrix<float, 8, 8>;
using simdgroup_half8x8 = simdgroup_matrix<half, 8, 8>;
using simdgroup_bfloat8x8 = simdgroup_matrix<bfloat, 8, 8>;

template <class T, int Columns, int Rows = Columns, class U>
MC_INLINE simdgroup_matrix<T, Columns, Rows> make_filled_simdgroup_matrix(U value) {
  simdgroup_matrix<T, Columns, Rows> matrix;
  matrix.assign(mc_target::Pair<T>::of(T(value), T(value)));
  return matrix;
}

template <class T>
MC_INLINE void simdgroup_load(simdgroup_matrix<T, 8, 8>& matrix, const T* source,
                              unsigned long elements_per_row = 8,
                              vec<unsigned long, 2> origin = vec<unsigned long, 2>(0),
                              bool transpose = false) {
  source += origin[1] * elements_per_row + origin[0];
  mc_target::Pair<T> pair;
#if MC_MATRIX_ELEMENTS_ARE_VISIBLE
  mc_target::gather_blocks<mc_target::AppleLayout, 1>(&pair, source, elements_per_row, transpose);
#else
  mc_target::load_blocks<1>(&pair, source, elements_per_row, transpose);
#endif
  matrix.assign(pair);
}

template <class T>
MC_INLINE void simdgroup_store(const simdgroup_matrix<T, 8, 8>& matrix, T* destination,
                               unsigned long elements_per_row = 8,
                               vec<unsigned long, 2> origin = vec<unsigned long, 2>(0),
                               bool transpose = false) {
  const mc_target::Pair<T> pair = matrix.pair();
  mc_target::store_blocks<mc_target::MatrixLayout, 1>(
      &pair, destination + origin[1] * elements_per_row + origin[0], elements_per_row, transpose);
}

template <class D, class A, class B, class C>
MC_INLINE void simdgroup_multiply_accumulate(simdgroup_matrix<D, 8, 8>& d,
                                             const simdgroup_matrix<A, 8, 8>& a,
                                             const simdgroup_matrix<B, 8, 8>& b,
                                             const simdgroup_matrix<C, 8, 8>& c) {
  using namespace mc_target;
  Pair<float> sum = convert_pair<float>(c.pair());
  Pair<float> spare = c.spare();
  if constexpr (kOnTensorCores<A, B>) {
    const Pair<A> left[] = {change_layout<NativeLayout, MatrixLayout>(a.pair()), {}};
    const Pair<B> right[] = {
        {transpose_block(change_layout<NativeLayout, MatrixLayout>(b.pair()).words[0])}};
    sum = change_layout<NativeLayout, MatrixLayout>(sum);
    multiply_on_tensor_cores<kIsBfloat<A>, 8>(sum, spare, left, right);
    sum = change_layout<MatrixLayout, NativeLayout>(sum);
    if (MC_MATRIX_ELEMENTS_ARE_VISIBLE) asm volatile("" : "+r"(sum.words[0]), "+r"(sum.words[1]));
  } else {
    multiply_block_exactly<MatrixLayout>(sum, a.pair(), b.pair());
  }
  d.assign(convert_pair<D>(sum), spare);
}

template <class D, class A, class B>
MC_INLINE void simdgroup_multiply(simdgroup_matrix<D, 8, 8>& d, const simdgroup_matrix<A, 8, 8>& a,
                                  const simdgroup_matrix<B, 8, 8>& b) {
  simdgroup_multiply_accumulate(d, a, b, make_filled_simdgroup_matrix<float, 8>(0.0f));
}

template <class T>
MC_INLINE simdgroup_matrix<T, 8, 8> operator*(const simdgroup_matrix<T, 8, 8>& a,
                                              const simdgroup_matrix<T, 8, 8>& b) {
  simdgroup_matrix<T, 8, 8> d;
  simdgroup_multiply(d, a, b);
  return d;
}

}  // namespace metal
