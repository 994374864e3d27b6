// A pass of a Fourier transform (see pass.h) for GPUs, compiled for its LENGTH, the product of
// RADICES. A threadgroup of LINES · THREADS threads transforms LINES neighbouring lines. The points
// stay in registers; between stages they change hands through LINES · PITCH Reals of threadgroup
// memory, real parts first. The source and the target may be one buffer in a last pass.
//
// Neighbouring threads take neighbouring lines where those are adjacent in memory (SOURCE_ACROSS,
// TARGET_ACROSS), and else neighbouring points of one line.
//
// check: REAL=float
// check: REAL=f64
#include <metalcore/fft/butterflies.h>
#include <metalcore/fft/working.h>

#ifndef LENGTH
#define LENGTH 256
#define RADICES 16, 16
#define THREADS 16
#define LINES 16
#define PITCH 256
#define FEATURES 0
#define SOURCE_ACROSS 0
#define TARGET_ACROSS 0
#endif

/// A thread's line in the threadgroup, and its place among that line's threads.
struct Seat {
  uint line, place;
};

inline Seat seat_of(uint id, bool across) {
  return across ? Seat{id % LINES, id / LINES} : Seat{id / THREADS, id % THREADS};
}

/// Spreads both runs and strides of points over the banks: by padding, or with no room for that by
/// permuting each 32 points.
inline uint slot(uint line, uint point) {
#if PITCH == LENGTH && LENGTH % 32 == 0
  return line * PITCH + (point ^ ((point / 32 ^ line * (LINES < 32 ? 32 / LINES : 1)) % 32));
#elif LENGTH % 32 == 0
  return line * PITCH + point + point / 32;
#else
  return line * PITCH + point;
#endif
}

/// The butterflies of one stage that a thread does: numbers place, place + THREADS and so on.
template <int Radix>
struct Share {
  enum : uint { kButterflies = LENGTH / Radix, kCount = (kButterflies + THREADS - 1) / THREADS };

  Complex points[kCount * Radix];
};

#define FOR_EACH_BUTTERFLY(Radix, seat)                                        \
  _Pragma("unroll") for (uint b = 0; b < Share<Radix>::kCount;                 \
                         ++b) if (Share<Radix>::kButterflies % THREADS == 0 || \
                                  seat.place + b * THREADS < Share<Radix>::kButterflies)
#define FOR_EACH_POINT(Radix) _Pragma("unroll") for (uint q = 0; q < Radix; ++q)

/// What stays the same from stage to stage.
struct Work {
  device Real* target;
  device const Complex* table;
  device const Complex* turns;  ///< The column for this thread's first line.
  device const Complex* target_weights;
  threadgroup Real* plane;
  uint first_line, id;
};

template <int Span, int Radix>
METAL_FUNC void transform(constant Pass& pass, Work work, thread Share<Radix>& share, Seat seat) {
  using Point = Working<Real>::Point;
  FOR_EACH_BUTTERFLY(Radix, seat) {
    const uint j = seat.place + b * THREADS;
    thread Complex* const points = share.points + b * Radix;
    const Working<Real> working = Working<Real>::of<Radix>(points);
    Point in[Radix], out[Radix];
    FOR_EACH_POINT(Radix) {
      in[q] = working.in(points[q]);
      if (Span > 1 && q > 0) {
        in[q] = turned(in[q], stage_turns(work.table, LENGTH, Span, q)[j % Span]);
      }
      if (Span == 1 && (FEATURES & kTurned) != 0) {
        // A multiplication is cheaper than a load, so q is taken as a multiple of four and a rest.
        constexpr uint kSplit = LENGTH / Radix;
        Point turn = working.turn(work.turns[ulong(j) * pass.done]);
        if (q >= 4) turn = turned(turn, work.turns[ulong(kSplit + q - q % 4) * pass.done]);
        if (q % 4 != 0) turn = turned(turn, work.turns[ulong(kSplit + q % 4) * pass.done]);
        in[q] = turned(in[q], turn);
      }
    }
    Butterfly<Radix>::apply(in, out, work.table, LENGTH / Radix);
    FOR_EACH_POINT(Radix) points[q] = working.out(out[q]);
  }
}

template <bool Imaginary, int Span, int Radix, int Next>
METAL_FUNC void hand_over(thread const Share<Radix>& from, Seat giver, thread Share<Next>& to,
                          Seat taker, threadgroup Real* plane) {
  if (Imaginary || Span > 1) metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);
  FOR_EACH_BUTTERFLY(Radix, giver) {
    const uint j = giver.place + b * THREADS, first = j / Span * (Span * Radix) + j % Span;
    FOR_EACH_POINT(Radix) {
      const Complex z = from.points[b * Radix + q];
      plane[slot(giver.line, first + q * Span)] = Imaginary ? z.im : z.re;
    }
  }
  // The first barrier also puts every read of the source before any write to the target.
  metal::threadgroup_barrier(Span == 1 && !Imaginary
                                 ? metal::mem_flags::mem_threadgroup | metal::mem_flags::mem_device
                                 : metal::mem_flags::mem_threadgroup);
  FOR_EACH_BUTTERFLY(Next, taker) {
    FOR_EACH_POINT(Next) {
      const Real part = plane[slot(taker.line, taker.place + b * THREADS + q * (LENGTH / Next))];
      if (Imaginary) {
        to.points[b * Next + q].im = part;
      } else {
        to.points[b * Next + q].re = part;
      }
    }
  }
}

/// Stores a real source's spectrum. Each point meets its opposite in threadgroup memory.
template <int Span, int Radix>
METAL_FUNC void unfold(constant Pass& pass, Work work, thread const Share<Radix>& share,
                       Seat seat) {
  Real opposites[Share<Radix>::kCount * Radix];
  const uint number = work.first_line + seat.line;
  const Line line = locate(pass, 0, number);
#pragma unroll
  for (int imaginary = 0; imaginary < 2; ++imaginary) {
    metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);
    FOR_EACH_BUTTERFLY(Radix, seat) {
      FOR_EACH_POINT(Radix) {
        const Complex z = share.points[b * Radix + q];
        work.plane[slot(seat.line, seat.place + b * THREADS + q * Span)] = imaginary ? z.im : z.re;
      }
    }
    metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);
    FOR_EACH_BUTTERFLY(Radix, seat) {
      FOR_EACH_POINT(Radix) {
        const uint r = seat.place + b * THREADS + q * Span;
        const Real part = work.plane[slot(seat.line, r == 0 ? 0 : LENGTH - r)];
        if (!imaginary) {
          opposites[b * Radix + q] = part;
        } else if (number < pass.lines) {
          store_unfolded(pass, FEATURES, work.target, work.target_weights, line, r,
                         share.points[b * Radix + q], Complex(opposites[b * Radix + q], part));
        }
      }
    }
  }
}

template <int Span, int... Radices>
struct Stages;

template <int Span, int Radix>
struct Stages<Span, Radix> {
  enum { kRadix = Radix };

  static METAL_FUNC void run(constant Pass& pass, Work work, thread Share<Radix>& share,
                             Seat seat) {
    transform<Span>(pass, work, share, seat);
    if ((FEATURES & kUnfoldedTarget) != 0) return unfold<Span>(pass, work, share, seat);
    if (work.first_line + seat.line >= pass.lines) return;
    const Line line = locate(pass, 0, work.first_line + seat.line);
    FOR_EACH_BUTTERFLY(Radix, seat) {
      FOR_EACH_POINT(Radix) {
        store_point(pass, FEATURES, work.target, work.target_weights, line,
                    seat.place + b * THREADS + q * Span, share.points[b * Radix + q]);
      }
    }
  }
};

template <int Span, int Radix, int Next, int... Rest>
struct Stages<Span, Radix, Next, Rest...> {
  enum { kRadix = Radix };

  static METAL_FUNC void run(constant Pass& pass, Work work, thread Share<Radix>& share,
                             Seat seat) {
    transform<Span>(pass, work, share, seat);
    const Seat taker = seat_of(work.id, TARGET_ACROSS);
    Share<Next> next;
    hand_over<false, Span>(share, seat, next, taker, work.plane);
    hand_over<true, Span>(share, seat, next, taker, work.plane);
    Stages<Span * Radix, Next, Rest...>::run(pass, work, next, taker);
  }
};

[[max_total_threads_per_threadgroup(LINES * THREADS)]]
kernel void fft_threadgroup(device const Real* source, device Real* target, constant long& offset,
                            constant Pass& pass, device const Complex* table,
                            device const Complex* turns, device const Complex* source_weights,
                            device const Complex* target_weights,
                            threadgroup Real* plane [[threadgroup(0)]],
                            uint group [[threadgroup_position_in_grid]],
                            uint id [[thread_position_in_threadgroup]]) {
  using All = Stages<1, RADICES>;
  constexpr uint kRadix = All::kRadix, kSplit = LENGTH / kRadix;
  const Seat seat = seat_of(id, SOURCE_ACROSS);
  const uint number = group * LINES + seat.line;
  const Line line = locate(pass, offset, metal::min(number, pass.lines - 1));
  if (kRadix == LENGTH && (FEATURES & kUnfoldedTarget) == 0 && number >= pass.lines) return;

  Share<kRadix> share;
  FOR_EACH_BUTTERFLY(kRadix, seat) {
    const uint j = seat.place + b * THREADS;
    FOR_EACH_POINT(kRadix)
    share.points[b * kRadix + q] =
        load_point(pass, FEATURES, source, source_weights, line, j + q * kSplit);
  }
  All::run(pass, Work{target, table, turns + line.k, target_weights, plane, group * LINES, id},
           share, seat);
}
