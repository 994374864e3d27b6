// A window that slides over images, for convolution and pooling. The host's side is nn/window.py.
#pragma once

#include <metalcore/gemm/run.h>

namespace nn {

struct Slide {
  int size;  // Of the image.
  int window;
  int stride;
  int padding;  // Before the image.
  int dilation;
  gemm::Divisor results;

  int first(uint result) const thread { return int(result) * stride - padding; }
  bool holds(int position) const thread { return uint(position) < uint(size); }
};

struct Window {
  Slide down;
  Slide across;
};

// The strides of a batch of images, or of filters, in elements.
struct Images {
  long image;
  long channel;
  long row;
  long column;
};

struct Pixel {
  uint image;
  uint row;
  uint column;
};

// Results are numbered by image, then row, then column.
METAL_FUNC Pixel pixel_at(uint index, gemm::Divisor rows, gemm::Divisor columns) {
  const uint line = gemm::divide(index, columns), image = gemm::divide(line, rows);
  return {image, line - image * rows.value, index - line * columns.value};
}

}  // namespace nn
