// The largest value, or the mean, of each window of images of any strides. A thread takes WIDTH
// adjacent channels. Grid: (results of an image, runs of channels, images), or with `by_channel`
// the first two swapped, so that neighbouring threads touch neighbouring memory.
// check: ELEMENT=half WIDTH=8 INDICES=1
#include <metalcore/nn/window.h>

struct Pooling {
  nn::Images x;
  nn::Images out;
  nn::Window window;
  uint by_channel;
  uint adaptive;  // The windows cover the image evenly, and may differ in size.
  uint counts_padding;
  float divisor;  // Or 0 for the size of the window.
};

using Values = gemm::Run<ELEMENT, WIDTH>;

// The positions in one window that lie in the image, and how many it has with its padding.
struct Span {
  int begin;
  int end;
  int padded;
};

METAL_FUNC Span span_of(nn::Slide slide, uint result, bool adaptive) {
  if (adaptive) {
    const ulong count = slide.results.value, start = ulong(result) * uint(slide.size);
    const int begin = int(start / count), end = int((start + uint(slide.size) + count - 1) / count);
    return {begin, end, end - begin};
  }
  const int first = slide.first(result), end = first + (slide.window - 1) * slide.dilation + 1;
  int begin = first;
  while (begin < 0) begin += slide.dilation;
  return {begin, min(end, slide.size), min(end, slide.size + slide.padding) - first};
}

struct Place {
  Span down;
  Span across;
  long from;
  long to;
};

METAL_FUNC Place place_of(constant Pooling& how, uint3 position) {
  const uint channel = (how.by_channel ? position.x : position.y) * WIDTH;
  const uint result = how.by_channel ? position.y : position.x;
  const uint row = gemm::divide(result, how.window.across.results);
  const uint column = result - row * how.window.across.results.value;
  return {span_of(how.window.down, row, how.adaptive),
          span_of(how.window.across, column, how.adaptive),
          position.z * how.x.image + channel * how.x.channel,
          position.z * how.out.image + channel * how.out.channel + row * how.out.row +
              column * how.out.column};
}

// With INDICES it stores where in its plane each value was instead. A NaN wins.
kernel void max_pool(device const ELEMENT* x, constant long& offset, constant Pooling& how,
#if INDICES
                     device long* indices,
#else
                     device ELEMENT* out,
#endif
                     uint3 position [[thread_position_in_grid]]) {
  const Place place = place_of(how, position);
  float best[WIDTH];
  long where[WIDTH];
#pragma unroll
  for (uint i = 0; i < WIDTH; ++i) {
    best[i] = -INFINITY;
    where[i] = long(place.down.begin) * how.window.across.size + place.across.begin;
  }
  for (int row = place.down.begin; row < place.down.end; row += how.window.down.dilation) {
    for (int column = place.across.begin; column < place.across.end;
         column += how.window.across.dilation) {
      const Values values =
          Values::load(x + offset + place.from + row * how.x.row + column * how.x.column);
      ACROSS_RUN
      for (uint i = 0; i < WIDTH; ++i) {
        const float value = float(values.get(i));
        const bool wins = (value > best[i]) | (value != value);
        best[i] = wins ? value : best[i];
        if (INDICES && wins) where[i] = long(row) * how.window.across.size + column;
      }
    }
  }
#if INDICES
#pragma unroll
  for (uint i = 0; i < WIDTH; ++i) indices[place.to + i] = where[i];
#else
  Values result;
#pragma unroll
  for (uint i = 0; i < WIDTH; ++i) result.set(i, ELEMENT(best[i]));
  result.store(out + place.to);
#endif
}

kernel void average_pool(device const ELEMENT* x, constant long& offset, constant Pooling& how,
                         device ELEMENT* out, uint3 position [[thread_position_in_grid]]) {
  const Place place = place_of(how, position);
  float sums[WIDTH] = {};
  for (int row = place.down.begin; row < place.down.end; ++row) {
    // Row by row, so that the rounding errors of a large window stay small.
    float line[WIDTH] = {};
    for (int column = place.across.begin; column < place.across.end; ++column) {
      const Values values =
          Values::load(x + offset + place.from + row * how.x.row + column * how.x.column);
#pragma unroll
      for (uint i = 0; i < WIDTH; ++i) line[i] += float(values.get(i));
    }
#pragma unroll
    for (uint i = 0; i < WIDTH; ++i) sums[i] += line[i];
  }
  const float inside =
      float(place.down.end - place.down.begin) * float(place.across.end - place.across.begin);
  const float padded = float(place.down.padded) * float(place.across.padded);
  const float divisor = how.divisor != 0 ? how.divisor : how.counts_padding ? padded : inside;
  Values result;
#pragma unroll
  for (uint i = 0; i < WIDTH; ++i) result.set(i, ELEMENT(sums[i] / divisor));
  result.store(out + place.to);
}
