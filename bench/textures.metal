// A bilinear resize and a 5 x 5 box blur of RGBA bytes, with edges clamped: each on textures, and
// on buffers of rows. One thread per pixel of the result.
#include <metal_stdlib>
using namespace metal;

kernel void resize_texture(texture2d<float> from, texture2d<float, access::write> to,
                           constant float2& step, uint2 p [[thread_position_in_grid]]) {
  constexpr sampler smooth(filter::linear, coord::pixel);
  to.write(from.sample(smooth, (float2(p) + 0.5f) * step), p);
}

kernel void resize_buffer(device const uchar4* from, device uchar4* to, constant float2& step,
                          constant int2& size, constant uint& width,
                          uint2 p [[thread_position_in_grid]]) {
  const float2 at = (float2(p) + 0.5f) * step - 0.5f, below = floor(at), t = at - below;
  const int2 a = clamp(int2(below), int2(0), size - 1),
             b = clamp(int2(below) + 1, int2(0), size - 1);
  const float4 top = mix(float4(from[a.y * size.x + a.x]), float4(from[a.y * size.x + b.x]), t.x);
  const float4 low = mix(float4(from[b.y * size.x + a.x]), float4(from[b.y * size.x + b.x]), t.x);
  to[p.y * width + p.x] = uchar4(mix(top, low, t.y) + 0.5f);
}

kernel void blur_texture(texture2d<float, access::read> from, texture2d<float, access::write> to,
                         uint2 p [[thread_position_in_grid]]) {
  const int2 size(from.get_width(), from.get_height());
  float4 sum = 0;
  for (int y = -2; y <= 2; ++y) {
    for (int x = -2; x <= 2; ++x) {
      sum += from.read(uint2(clamp(int2(p) + int2(x, y), int2(0), size - 1)));
    }
  }
  to.write(sum * (1.0f / 25), p);
}

kernel void blur_buffer(device const uchar4* from, device uchar4* to, constant int2& size,
                        uint2 p [[thread_position_in_grid]]) {
  float4 sum = 0;
  for (int y = -2; y <= 2; ++y) {
    for (int x = -2; x <= 2; ++x) {
      const int2 at = clamp(int2(p) + int2(x, y), int2(0), size - 1);
      sum += float4(from[at.y * size.x + at.x]);
    }
  }
  to[p.y * size.x + p.x] = uchar4(sum * (1.0f / 25) + 0.5f);
}
