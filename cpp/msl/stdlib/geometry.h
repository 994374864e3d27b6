// The geometric functions, and matrices.

// provides: dot
template <class A, class B, class V = mc_vector_result<A, B>>
MC_FN constexpr mc_element<V> dot(A a, B b) {
  const V u(a), v(b);
  mc_element<V> sum = u[0] * v[0];
  MC_UNROLL
  for (int i = 1; i < mc_lanes<V>; ++i) sum += u[i] * v[i];
  return sum;
}

// provides: cross
template <class T, bool P, bool Q>
MC_FN constexpr vec<T, 3> cross(vec<T, 3, P> a, vec<T, 3, Q> b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// provides: MC_GEOMETRIC
namespace precise {}
namespace fast {}
// Sums of squares of halves are taken in float, where they do not overflow.
#define MC_GEOMETRIC(name, Result, ...)                                              \
  template <class... A, class V = mc_any_number<A...>, mc_if<(mc_lanes<V> > 1)> = 0> \
  MC_FN Result name(A... a) {                                                        \
    using Wide = mc_with<V, mc_common<mc_element<V>, float>>;                        \
    const Wide v = (Wide(V(a)) - ...);                                               \
    return Result(__VA_ARGS__);                                                      \
  }                                                                                  \
  namespace precise {                                                                \
  using metal::name;                                                                 \
  }                                                                                  \
  namespace fast {                                                                   \
  using metal::name;                                                                 \
  }

// provides: each
MC_GEOMETRIC(length_squared, mc_element<V>, dot(v, v));
MC_GEOMETRIC(distance_squared, mc_element<V>, dot(v, v));
MC_GEOMETRIC(length, mc_element<V>, sqrt(dot(v, v)));
MC_GEOMETRIC(distance, mc_element<V>, sqrt(dot(v, v)));
MC_GEOMETRIC(normalize, V, rsqrt(dot(v, v)) * v);

// provides: faceforward
template <class A, class B, class C, class V = mc_any_number<A, B, C>>
MC_FN V faceforward(A normal, B incident, C reference) {
  return dot(reference, incident) < 0 ? V(normal) : -V(normal);
}

// provides: reflect
template <class A, class B, class V = mc_vector_result<A, B>>
MC_FN V reflect(A incident, B normal) {
  return incident - 2 * dot(normal, incident) * normal;
}

// provides: refract
template <class A, class B, class V = mc_vector_result<A, B>>
MC_FN V refract(A incident, B normal, mc_element<V> eta) {
  const auto along = dot(normal, incident);
  const auto k = 1 - eta * eta * (1 - along * along);
  return k < 0 ? V(0) : eta * incident - (eta * along + sqrt(k)) * normal;
}

// provides: matrix
template <class T, int Columns, int Rows = Columns>
struct matrix {
  using Column = vec<T, Rows>;
  using mc_item = Column;
  static constexpr int mc_count = Columns;
  Column columns[Columns];

  matrix() = default;
  template <class S, mc_if<mc_rank<S> != 0> = 0>
  MC_INLINE constexpr matrix(S diagonal) : columns{} {
    T all[Columns * Rows] = {};
    for (int c = 0; c < Columns && c < Rows; ++c) all[c * Rows + c] = T(diagonal);
    mc_fill(all);
  }
  MC_INLINE constexpr matrix(Column a, Column b) : columns{a, b} { static_assert(Columns == 2); }
  MC_INLINE constexpr matrix(Column a, Column b, Column c) : columns{a, b, c} {
    static_assert(Columns == 3);
  }
  MC_INLINE constexpr matrix(Column a, Column b, Column c, Column d) : columns{a, b, c, d} {
    static_assert(Columns == 4);
  }
  template <class... S, mc_if<sizeof...(S) == Columns * Rows && (mc_rank<S> && ...)> = 0>
  MC_INLINE constexpr matrix(S... by_column) : columns{} {
    const T all[] = {T(by_column)...};
    mc_fill(all);
  }
  template <class U>
  MC_INLINE constexpr explicit matrix(const matrix<U, Columns, Rows>& other) : columns{} {
    for (int c = 0; c < Columns; ++c) columns[c] = Column(other.columns[c]);
  }

  // Whole columns, since NVRTC cannot write one lane in a constant expression.
  MC_INLINE constexpr void mc_fill(const T* at) {
    for (int c = 0; c < Columns; ++c, at += Rows) {
      if constexpr (Rows == 2) {
        columns[c] = Column(at[0], at[1]);
      } else if constexpr (Rows == 3) {
        columns[c] = Column(at[0], at[1], at[2]);
      } else {
        columns[c] = Column(at[0], at[1], at[2], at[3]);
      }
    }
  }

  MC_INLINE constexpr Column& operator[](int c) { return columns[c]; }
  MC_INLINE constexpr const Column& operator[](int c) const { return columns[c]; }
};

#define MC_MATRIX_UPDATE(op, Other, other_column)                                          \
  template <class T, int C, int R>                                                         \
  MC_FN constexpr matrix<T, C, R>& operator op## = (matrix<T, C, R> & a, const Other& b) { \
    MC_UNROLL                                                                              \
    for (int c = 0; c < C; ++c) a[c] op## = other_column;                                  \
    return a;                                                                              \
  }                                                                                        \
  template <class T, int C, int R>                                                         \
  MC_FN constexpr matrix<T, C, R> operator op(matrix<T, C, R> a, const Other& b) {         \
    return a op## = b;                                                                     \
  }
#define MC_SAME_MATRIX matrix<T, C, R>
MC_MATRIX_UPDATE(+, MC_SAME_MATRIX, b[c])
MC_MATRIX_UPDATE(-, MC_SAME_MATRIX, b[c])
MC_MATRIX_UPDATE(*, mc_plain<T>, b)
MC_MATRIX_UPDATE(/, mc_plain<T>, b)

template <class T, int C, int R>
MC_FN constexpr matrix<T, C, R> operator*(mc_plain<T> factor, const matrix<T, C, R>& m) {
  return m * factor;
}
template <class T, int C, int R>
MC_FN constexpr matrix<T, C, R> operator-(const matrix<T, C, R>& m) {
  return m * T(-1);
}
template <class T, int C, int R, bool P>
MC_FN constexpr vec<T, R> operator*(const matrix<T, C, R>& m, vec<T, C, P> v) {
  vec<T, R> result = m[0] * v[0];
  MC_UNROLL
  for (int c = 1; c < C; ++c) result += m[c] * v[c];
  return result;
}
template <class T, int C, int R, bool P>
MC_FN constexpr vec<T, C> operator*(vec<T, R, P> v, const matrix<T, C, R>& m) {
  vec<T, C> result{};
  MC_UNROLL
  for (int c = 0; c < C; ++c) result[c] = dot(v, m[c]);
  return result;
}
template <class T, int C, int K, int R>
MC_FN constexpr matrix<T, C, R> operator*(const matrix<T, K, R>& a, const matrix<T, C, K>& b) {
  matrix<T, C, R> result{};
  MC_UNROLL
  for (int c = 0; c < C; ++c) result[c] = a * b[c];
  return result;
}
template <class T, int C, int R>
MC_FN constexpr matrix<T, C, R>& operator*=(matrix<T, C, R>& a, const matrix<T, C, C>& b) {
  return a = a * b;
}
template <class T, int N, bool P>
MC_FN constexpr vec<T, N, P>& operator*=(vec<T, N, P>& v, const matrix<T, N, N>& m) {
  return v = v * m;
}

// provides: transpose
template <class T, int C, int R>
MC_FN constexpr matrix<T, R, C> transpose(const matrix<T, C, R>& m) {
  matrix<T, R, C> result{};
  for (int c = 0; c < C; ++c) {
    for (int r = 0; r < R; ++r) result[r][c] = m[c][r];
  }
  return result;
}

// provides: determinant
template <class T, int N>
MC_FN constexpr T determinant(const matrix<T, N, N>& m) {
  if constexpr (N == 2) {
    return m[0][0] * m[1][1] - m[1][0] * m[0][1];
  } else {
    T sum = 0;
    for (int skipped = 0; skipped < N; ++skipped) {
      matrix<T, N - 1, N - 1> rest{};
      for (int c = 0; c < N - 1; ++c) {
        for (int r = 0; r < N - 1; ++r) rest[c][r] = m[c + (c >= skipped)][r + 1];
      }
      sum += (skipped % 2 ? -m[skipped][0] : m[skipped][0]) * determinant(rest);
    }
    return sum;
  }
}
