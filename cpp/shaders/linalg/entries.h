// What the kernels of the factorisations share. Their elements are VALUE, which is REAL or complex.
//
// A matrix to factor is given by its columns. No loop's length depends on the values, but for a
// bound on Jacobi's sweeps, so NaN cannot make one hang.
//
// lu           x: [batch, columns, rows], with no more columns than rows. out: [batch, columns + 1,
//              rows + 1]. Its last column says which row of x each row was, and ends with the
//              permutation's sign.
// cholesky     x, out: [batch, columns, rows]. A square is factored, and the rows below it are
//              solved. One that is not positive definite gets NaN on its diagonal.
// householder  x: [batch, columns, rows]. out: [batch, columns, rows + 1], as LAPACK leaves it: R,
//              the vectors below it without their leading 1, and tau at the end of each column.
// substitute   Solves a x = b for triangular a: [batch, rows, rows], by rows. b, x: [batch, rows,
//              columns].
#pragma once

#include <metalcore/math.h>

#include <metal_stdlib>
using namespace metal;
namespace math = metalcore::math;

using T = VALUE;
using Real = REAL;
using Complex = metalcore::complex<Real>;

struct Shape {
  uint rows, columns;
  uint upper, unit;  ///< For `substitute`.
  uint band;         ///< How much of one matrix a thread or threadgroup has, where they share it.
};

inline Real re(Real x) { return x; }
inline Real re(Complex x) { return x.re; }
inline Real im(Real) { return Real(0); }
inline Real im(Complex x) { return x.im; }
inline Real conjugate(Real x) { return x; }
inline Complex conjugate(Complex x) { return Complex(x.re, -x.im); }
inline Real times(Real x, Real factor) { return x * factor; }
inline Complex times(Complex x, Real factor) { return Complex(x.re * factor, x.im * factor); }
inline Real size_of(Real x) { return math::abs(x); }
inline Real size_of(Complex x) { return math::abs(x.re) + math::abs(x.im); }
inline Real squared(T x) { return re(conjugate(x) * x); }

inline Real root_of(Real square) {
  return square > Real(0) ? math::sqrt(square) : math::not_a_number<Real>();
}

/// Takes a column that starts with `alpha` to `beta` and zeros.
struct Reflection {
  T beta, tau;
};

inline Reflection reflection_for(T alpha, Real norm) {
  const T beta = T(-math::copysign(norm, re(alpha)));
  return {beta, (beta - alpha) / beta};
}
