// Convolution of each channel with its own filters, by the definition. A thread sums STRIP results
// down a column, so that it loads each row under them once for each column of the window.
//
// It does so for LANES channels, which are adjacent in the images, the filters and the results; or
// with BY_PIXEL for LANES columns. It takes TAPS rows of the window at a time: all of them, at a
// STRIDE that is compiled in, or else one. COLUMNS is the window's width, or 0 for any.
//
// Grid: (strips of an image, filters, images), or with `by_channel` the first two swapped.
// check: ELEMENT=half RESULT=half RESULT_WIDTH=4 LANES=4 BY_PIXEL=0 STRIP=4 TAPS=3 STRIDE=1 COLUMNS=3
#include <metalcore/gemm/gemm.h>
#include <metalcore/gemm/results.h>
#include <metalcore/nn/window.h>

struct Depthwise {
  nn::Images x;
  nn::Images w;
  nn::Window window;
  gemm::Divisor runs;     // Of a row of results.
  gemm::Divisor filters;  // Of one channel.
  uint row_step;          // In the numbering of the results' pixels.
  uint column_step;
  uint by_channel;
};

// LANES floats, as one vector where a CPU has such.
#if defined(METALCORE_WIDE_VECTORS) && LANES > 4
using Part = vec<float, LANES>;
#else
using Part = float;
#endif

struct Lanes {
  enum : uint { parts = LANES * sizeof(float) / sizeof(Part) };
  Part part[parts];

  static Lanes all(float value) {
    Lanes lanes;
#pragma unroll
    for (uint i = 0; i < parts; ++i) lanes.part[i] = Part(value);
    return lanes;
  }
  static Lanes load(device const ELEMENT* from) {
    Lanes lanes;
    if (sizeof(ELEMENT) == sizeof(float) && parts == 1) {
      lanes.part[0] = *reinterpret_cast<device const Part*>(from);
      return lanes;
    }
#if BY_PIXEL  // They are not aligned.
    ACROSS_RUN
    for (uint i = 0; i < LANES; ++i) lanes.floats()[i] = float(from[i]);
#else
    const auto run = gemm::Run<ELEMENT, LANES>::load(from);
    ACROSS_RUN
    for (uint i = 0; i < LANES; ++i) lanes.floats()[i] = float(run.get(i));
#endif
    return lanes;
  }
  thread float* floats() thread { return reinterpret_cast<thread float*>(part); }
  void add_product(Lanes a, Lanes b) thread {
#pragma unroll
    for (uint i = 0; i < parts; ++i) part[i] = part[i] + a.part[i] * b.part[i];
  }
};

// Padding is multiplied too, since zero times a weight that is not finite is NaN.
METAL_FUNC Lanes pixels(device const ELEMENT* from, bool row_inside, nn::Slide across, int column,
                        long step) {
#if BY_PIXEL
  const int last = column + (LANES - 1) * across.stride;
  if (row_inside && step == 1 && column >= 0 && last < across.size) return Lanes::load(from);
  Lanes lanes = Lanes::all(0);
  if (row_inside && step == 1) {
    ACROSS_RUN
    for (int i = 0; i < LANES; ++i)
      lanes.floats()[i] = across.holds(column + i) ? float(from[i]) : 0;
  } else if (row_inside) {
    for (int i = 0; i < LANES; ++i) {
      if (across.holds(column + i * across.stride)) lanes.floats()[i] = float(from[i * step]);
    }
  }
  return lanes;
#else
  return row_inside & across.holds(column) ? Lanes::load(from) : Lanes::all(0);
#endif
}

kernel void conv2d_depthwise(device const ELEMENT* x, constant long& x_offset,
                             device const ELEMENT* w, constant long& w_offset,
                             constant Depthwise& how, GEMM_RESULT_PARAMETERS,
                             GEMM_POSITION_PARAMETERS) {
  const uint3 position = GEMM_POSITION;
  const nn::Slide down = how.window.down, across = how.window.across;
  const uint filter = (how.by_channel ? position.x : position.y) * (BY_PIXEL ? 1 : LANES);
  const uint strip = how.by_channel ? position.y : position.x;
  const uint band = gemm::divide(strip, how.runs), top = band * STRIP;
  const uint column = (strip - band * how.runs.value) * (BY_PIXEL ? LANES : 1);
  x += x_offset + position.z * how.x.image + gemm::divide(filter, how.filters) * how.x.channel;
  w += w_offset + filter * how.w.image;

  Lanes sums[STRIP];
#pragma unroll
  for (uint s = 0; s < STRIP; ++s) sums[s] = Lanes::all(0);
  const int spacing = TAPS == 1 ? down.stride : 1;
  for (int i = 0; i < (TAPS == 1 ? down.window : 1); ++i) {
    const int first = down.first(top) + i * down.dilation;
#if COLUMNS
#pragma unroll
#endif
    for (int j = 0; j < (COLUMNS ? COLUMNS : across.window); ++j) {
      const int left = across.first(column) + j * across.dilation;
      device const ELEMENT* tap = w + i * how.w.row + j * how.w.column;
      Lanes weights[TAPS];
#pragma unroll
      for (int t = 0; t < TAPS; ++t, tap += how.w.row)
        weights[t] = BY_PIXEL ? Lanes::all(float(*tap)) : Lanes::load(tap);
      device const ELEMENT* from = x + first * how.x.row + left * how.x.column;
#pragma unroll
      for (int r = 0; r < (STRIP - 1) * STRIDE + TAPS; ++r, from += spacing * how.x.row) {
        const Lanes values = pixels(from, down.holds(uint(first) + uint(r) * spacing), across, left,
                                    across.stride * how.x.column);
#pragma unroll
        for (int t = 0; t < TAPS; ++t) {
          const int s = (r - t) / STRIDE;
          if (r >= t && (r - t) % STRIDE == 0 && s < STRIP) sums[s].add_product(values, weights[t]);
        }
      }
    }
  }

  const auto epilogue = GEMM_RESULT(0, 0);
  const uint pixel = position.z * down.results.value * across.results.value + top * how.row_step;
  const long corner = epilogue.row(pixel + column * how.column_step);
  ACROSS_RUN
  for (uint s = 0; s < STRIP; ++s) {
    if (top + s >= down.results.value) break;
    const long place = corner + s * how.row_step * to.row;
    Lanes row = sums[s];
#if BY_PIXEL
    const long count = min(uint(LANES), across.results.value - column);
    if (count == LANES && how.column_step * to.row == 1) {
      ACROSS_RUN
      for (long i = 0; i < LANES; ++i) epilogue.store(place + i, filter, row.floats() + i);
      continue;
    }
    for (long i = 0; i < count; ++i)
      epilogue.store(place + i * how.column_step * to.row, filter, row.floats() + i);
#else
    epilogue.store(place, filter, row.floats());
#endif
  }
}
