// Resizes a photo, sharpens it and darkens its corners. Both textures are sRGB, so all of that
// happens in linear light. One thread per pixel of the result.
#include <metal_stdlib>
using namespace metal;

kernel void develop(texture2d<float> photo, texture2d<float, access::write> result,
                    constant float& sharpen, constant float& vignette,
                    uint2 pixel [[thread_position_in_grid]]) {
  constexpr sampler smooth(filter::linear, address::clamp_to_edge);
  const float2 step = 1 / float2(result.get_width(), result.get_height());
  const float2 at = (float2(pixel) + 0.5f) * step;

  const float4 centre = photo.sample(smooth, at);
  float3 around = 0;
  const float2 sides[] = {{1, 0}, {-1, 0}, {0, 1}, {0, -1}};
  for (int i = 0; i < 4; ++i) around += photo.sample(smooth, at + sides[i] * step).rgb / 4;
  const float3 sharp = centre.rgb + sharpen * (centre.rgb - around);
  const float light = 1 - vignette * 2 * length_squared(at - 0.5f);
  result.write(float4(sharp * light, centre.a), pixel);
}
