// out[i] = rows[indices[i]], for rows of `width` 8-byte words. Grid: [len(indices), width].
#include <metal_stdlib>
using namespace metal;

kernel void gather_rows(device const ulong* rows, device const uint* indices, device ulong* out,
                        constant uint& width, uint2 at [[thread_position_in_grid]]) {
  out[ulong(at.x) * width + at.y] = rows[ulong(indices[at.x]) * width + at.y];
}
