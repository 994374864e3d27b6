// Forward transforms of a few points in registers. L is Real, or a vector of it that holds one
// number of each of several lines.
//
// A pass of `length` points has a table: exp(-2πi t / length) for t below `length`, then for each
// stage the rows q = 1 ... radix - 1 of exp(-2πi q k / (span · radix)), k below `span`, where
// `span` is the product of the radices before it.
#pragma once

#include <metalcore/fft/pass.h>
#include <metalcore/math/constants.h>

template <typename L, typename W>
METAL_FUNC metalcore::complex<L> turned(metalcore::complex<L> z, metalcore::complex<W> w) {
  return metalcore::complex<L>(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re);
}

/// The part of the table for a stage's point q, to be indexed by k.
inline device const Complex* stage_turns(device const Complex* table, uint length, uint span,
                                         uint q) {
  return table + (length + q * span - 1);
}

/// z · exp(-2πi t / 32), for a t below 16 that is known when compiling.
template <typename L>
METAL_FUNC metalcore::complex<L> turned_by_32nds(metalcore::complex<L> z, int t) {
  using Constants = metalcore::math::Constants<Real>;
  if (t >= 8) z = metalcore::complex<L>(z.im, -z.re);
  t &= 7;
  if (t == 0) return z;
  if (t == 4)
    return metalcore::complex<L>((z.re + z.im) * Constants::cos_of_32nds(4),
                                 (z.im - z.re) * Constants::cos_of_32nds(4));
  return turned(z, Complex(Constants::cos_of_32nds(t), -Constants::cos_of_32nds(8 - t)));
}

/// Any odd radix, from the sums and differences of opposite points. roots[t · step] is its root t.
#define METALCORE_ODD_BUTTERFLY(UNROLLED, radix, in, stride, out, roots, step)         \
  metalcore::complex<L> total = in[0];                                                 \
  UNROLLED for (int q = 1; 2 * q < radix; ++q) total =                                 \
      total + (in[q * stride] + in[(radix - q) * stride]);                             \
  out[0] = total;                                                                      \
  UNROLLED for (int f = 1; 2 * f < radix; ++f) {                                       \
    metalcore::complex<L> even = in[0], odd(0);                                        \
    UNROLLED for (int q = 1; 2 * q < radix; ++q) {                                     \
      const metalcore::complex<L> a = in[q * stride], b = in[(radix - q) * stride];    \
      const Complex w = roots[q * f % radix * step];                                   \
      even = even + metalcore::complex<L>((a.re + b.re) * w.re, (a.im + b.im) * w.re); \
      const metalcore::complex<L> term((b.im - a.im) * w.im, (a.re - b.re) * w.im);    \
      odd = q == 1 ? term : odd + term;                                                \
    }                                                                                  \
    out[f] = even + odd;                                                               \
    out[radix - f] = even - odd;                                                       \
  }

/// Transforms in[0], in[Stride], ... into out[0], out[1], ... roots[t · step] is root t of Radix.
template <int Radix, int Stride = 1, bool Even = Radix % 2 == 0>
struct Butterfly {
  template <typename L>
  static METAL_FUNC void apply(thread const metalcore::complex<L>* in,
                               thread metalcore::complex<L>* out, device const Complex* roots,
                               uint step) {
    METALCORE_ODD_BUTTERFLY(_Pragma("unroll"), Radix, in, Stride, out, roots, step)
  }
};

template <int Radix, int Stride>
struct Butterfly<Radix, Stride, true> {
  template <typename L>
  static METAL_FUNC void apply(thread const metalcore::complex<L>* in,
                               thread metalcore::complex<L>* out, device const Complex* roots,
                               uint step) {
    Butterfly<Radix / 2, 2 * Stride>::apply(in, out, roots, 2 * step);
    Butterfly<Radix / 2, 2 * Stride>::apply(in + Stride, out + Radix / 2, roots, 2 * step);
#pragma unroll
    for (int f = 0; f < Radix / 2; ++f) {
      const metalcore::complex<L> even = out[f], odd = out[f + Radix / 2];
      const metalcore::complex<L> term =
          32 * f % Radix == 0 ? turned_by_32nds(odd, 32 * f / Radix) : turned(odd, roots[f * step]);
      out[f] = even + term;
      out[f + Radix / 2] = even - term;
    }
  }
};

template <typename L>
inline void odd_butterfly(int radix, thread const metalcore::complex<L>* in,
                          thread metalcore::complex<L>* out, device const Complex* roots,
                          uint step) {
  METALCORE_ODD_BUTTERFLY(, radix, in, 1, out, roots, step)
}

#undef METALCORE_ODD_BUTTERFLY
