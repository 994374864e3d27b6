// A separable blur, with edges clamped. image, blurred: [size.y, size.x] of RGBA bytes.
// One threadgroup of TILE x TILE threads per tile of the image.
#include <metal_stdlib>
using namespace metal;

#ifndef RADIUS
#define RADIUS 8
#endif

constant constexpr int TILE = 16;
constant constexpr int SPAN = TILE + 2 * RADIUS;

kernel void blur(device const uchar4* image, device uchar4* blurred, constant float* weights,
                 constant int2& size, uint2 group [[threadgroup_position_in_grid]],
                 uint2 local [[thread_position_in_threadgroup]]) {
  threadgroup uchar4 pixels[SPAN][SPAN];
  threadgroup float4 rows[SPAN][TILE];
  const int2 corner = int2(group) * TILE;

  for (int y = local.y; y < SPAN; y += TILE) {
    for (int x = local.x; x < SPAN; x += TILE) {
      const int2 at = clamp(corner + int2(x, y) - RADIUS, int2(0), size - 1);
      pixels[y][x] = image[at.y * size.x + at.x];
    }
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  for (int y = local.y; y < SPAN; y += TILE) {
    float4 sum = 0;
    for (int k = 0; k <= 2 * RADIUS; ++k) sum += weights[k] * float4(pixels[y][local.x + k]);
    rows[y][local.x] = sum;
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  float4 sum = 0;
  for (int k = 0; k <= 2 * RADIUS; ++k) sum += weights[k] * rows[local.y + k][local.x];
  const int2 at = corner + int2(local);
  if (all(at < size)) blurred[at.y * size.x + at.x] = uchar4(rint(sum));
}
