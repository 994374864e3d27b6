// Batch normalisation. x, out: [batch, channels, pieces, width] of T, where the pieces make up one
// plane and each is a row for a team of threads (see row.h). weight, bias: [channels] of W; the
// statistics: [channels] of S.
//
// check: T=half W=float S=float LANES=4 TEAMS=1 WHOLE=1
// check: T=bfloat W=bfloat S=bfloat LANES=4 TEAMS=0 WHOLE=0
#include <metalcore/normalization/moments.h>

struct Batch {
  uint size, channels, pieces;
  float eps;
  uint has_weight, has_bias;
};

/// The mean and variance of each row.
METALCORE_ROW_KERNEL void row_moments(device const T* x, device float2* moments,
                                      METALCORE_ROW_PARAMETERS) {
  METALCORE_TAKE_ROW(x, false);
  const Deviation deviation = deviation_in(row);
  const float variance = mean_square(row, deviation);
  if (row.member == 0 && row.width != 0)
    moments[row.number] = float2(deviation.origin + deviation.mean, variance);
}

METAL_FUNC float2 moments_at(device const float2* moments, constant Batch& batch, uint channel,
                             uint i) {
  return moments[(i / batch.pieces * batch.channels + channel) * batch.pieces + i % batch.pieces];
}

/// Joins the moments of each channel's rows, and moves the running statistics by `rates`: the
/// momentum, and the same corrected for bias. With TEAMS a SIMD group takes a channel, else a
/// thread.
kernel void channel_moments(device const float2* moments, device float* mean,
                            device float* variance, device float* running_mean,
                            device float* running_variance, constant float2& rates,
                            constant Batch& batch, uint id [[thread_position_in_grid]]) {
  const uint team = TEAMS ? 32 : 1, channel = id / team, count = batch.size * batch.pieces;
  const float origin = moments_at(moments, batch, channel, 0).x;
  float offset = 0, spread = 0;
#pragma unroll 4
  for (uint i = id % team; i < count; i += team)
    offset += moments_at(moments, batch, channel, i).x - origin;
#if TEAMS
  offset = simd_sum(offset);
#endif
  const float centre = origin + offset / float(count);
#pragma unroll 4
  for (uint i = id % team; i < count; i += team) {
    const float2 part = moments_at(moments, batch, channel, i);
    spread += part.y + (part.x - centre) * (part.x - centre);
  }
#if TEAMS
  spread = simd_sum(spread);
#endif
  if (id % team != 0) return;
  spread /= float(count);
  mean[channel] = centre;
  variance[channel] = spread;
  if (rates.x == 0) return;
  running_mean[channel] = (1 - rates.x) * running_mean[channel] + rates.x * centre;
  running_variance[channel] = (1 - rates.x) * running_variance[channel] + rates.y * spread;
}

struct Affine {
  float mean, scale, bias;

  METAL_FUNC Lanes operator()(Lanes x, uint, uint) const thread {
    return (x - mean) * scale + bias;
  }
};

METALCORE_ROW_KERNEL void row_affine(device const T* x, device T* out, device const S* mean,
                                     device const S* variance, device const W* weight,
                                     device const W* bias, constant Batch& batch,
                                     METALCORE_ROW_PARAMETERS) {
  METALCORE_TAKE_ROW(x, true);
  const uint channel = row.number / batch.pieces % batch.channels;
  const float gain = batch.has_weight != 0 ? float(weight[channel]) : 1.0f;
  const float scale = gain * precise::rsqrt(float(variance[channel]) + batch.eps);
  write(row, out,
        Affine{float(mean[channel]), scale, batch.has_bias != 0 ? float(bias[channel]) : 0.0f});
}
