// Copies between layouts whose fastest axes differ: the output's is axis 0 of the Box and the
// input's is axis 1. Elements are WORDs. Tiles of TILE by TILE keep both sides in whole cache
// lines.
// check: WORD=uint INDEX=int CAPACITY=6 TILE=64
#include <metalcore/array/axes.h>

using namespace metalcore::array;
using Geometry = Axes<INDEX, 2, CAPACITY>;

// For a GPU: one threadgroup of (32, 8) a tile, and (extent 0 / TILE, extent 1 / TILE, planes)
// tiles.
kernel void transpose_in_groups(device WORD* out [[buffer(0)]],
                                constant Box<Geometry>& box [[buffer(1)]],
                                const device WORD* in [[buffer(2)]],
                                uint3 group [[threadgroup_position_in_grid]],
                                uint3 lane [[thread_position_in_threadgroup]]) {
  threadgroup WORD tile[TILE][TILE + 1];
  Line<Geometry> line = line_at(box, group.y * TILE, group.z);
  advance(line, box.axes, 0, INDEX(group.x) * TILE);
  const int width = int(least(INDEX(TILE), box.axes.extent[0] - INDEX(group.x) * TILE));
  const int height = int(least(INDEX(TILE), box.axes.extent[1] - INDEX(group.y) * TILE));
  const INDEX out_row = box.axes.stride[1][0], in_row = box.axes.stride[1][1];

  WORD held[TILE / 8][TILE / 32];
#pragma unroll
  for (int a = 0; a < TILE / 8; ++a) {
#pragma unroll
    for (int b = 0; b < TILE / 32; ++b) {
      const int x = least(int(lane.y) + 8 * a, width - 1),
                y = least(int(lane.x) + 32 * b, height - 1);
      held[a][b] = in[line.base[1] + x * line.step[1] + y * in_row];
    }
  }
#pragma unroll
  for (int a = 0; a < TILE / 8; ++a) {
#pragma unroll
    for (int b = 0; b < TILE / 32; ++b) tile[lane.y + 8 * a][lane.x + 32 * b] = held[a][b];
  }
  threadgroup_barrier(metal::mem_flags::mem_threadgroup);
#pragma unroll
  for (int a = 0; a < TILE / 8; ++a) {
#pragma unroll
    for (int b = 0; b < TILE / 32; ++b) {
      const int y = int(lane.y) + 8 * a, x = int(lane.x) + 32 * b;
      if (x < width && y < height) out[line.base[0] + x * line.step[0] + y * out_row] = tile[x][y];
    }
  }
}

// For a CPU: one thread a tile.
kernel void transpose_in_tiles(device WORD* out [[buffer(0)]],
                               constant Box<Geometry>& box [[buffer(1)]],
                               const device WORD* in [[buffer(2)]],
                               uint3 position [[thread_position_in_grid]]) {
  Line<Geometry> line = line_at(box, position.y * TILE, position.z);
  advance(line, box.axes, 0, INDEX(position.x) * TILE);
  const INDEX width = least(INDEX(TILE), box.axes.extent[0] - INDEX(position.x) * TILE);
  const INDEX height = least(INDEX(TILE), box.axes.extent[1] - INDEX(position.y) * TILE);
  const INDEX out_row = box.axes.stride[1][0], in_row = box.axes.stride[1][1];

  WORD tile[TILE][TILE];
  for (INDEX x = 0; x < width; ++x) {
    for (INDEX y = 0; y < height; ++y)
      tile[x][y] = in[line.base[1] + x * line.step[1] + y * in_row];
  }
  for (INDEX y = 0; y < height; ++y) {
    for (INDEX x = 0; x < width; ++x)
      out[line.base[0] + x * line.step[0] + y * out_row] = tile[x][y];
  }
}
