// Copies images of any strides to channels last, and pads each group's channels with zeros to whole
// runs of WIDTH. Filters take the same way, as images whose channels are the filters; images past
// the last are zeros. Grid: (pixels, runs of a pixel, images).
// check: ELEMENT=half WIDTH=8
#include <metalcore/nn/window.h>

struct Repacking {
  nn::Images from;
  nn::Images to;
  uint images;
  uint channels;  // Of one group, as are the runs.
  gemm::Divisor runs;
  gemm::Divisor columns;
};

kernel void repack(device const ELEMENT* x, constant long& offset, constant Repacking& how,
                   device ELEMENT* out, uint3 position [[thread_position_in_grid]]) {
  const uint row = gemm::divide(position.x, how.columns),
             column = position.x - row * how.columns.value;
  const uint group = gemm::divide(position.y, how.runs);
  const uint first = (position.y - group * how.runs.value) * WIDTH;
  const long start = offset + position.z * how.from.image + row * how.from.row +
                     column * how.from.column + (group * how.channels + first) * how.from.channel;
  auto run = gemm::Run<ELEMENT, WIDTH>::zeros();
#pragma unroll
  for (uint i = 0; i < WIDTH; ++i) {
    if (position.z < how.images && first + i < how.channels)
      run.set(i, x[start + i * how.from.channel]);
  }
  run.store(out + position.z * how.to.image + row * how.to.row + column * how.to.column +
            position.y * WIDTH);
}
