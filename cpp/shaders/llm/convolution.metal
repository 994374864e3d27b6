// A causal depthwise convolution over tokens, with the TAPS - 1 inputs before them as rolling
// state. taps: [channels, TAPS], the last for the current token. state: [TAPS - 1, channels],
// oldest first. out: [tokens, channels]. One thread for each channel.
// check: TAPS=3
#include <metal_stdlib>
using namespace metal;

template <bool Gated>
METAL_FUNC void convolve(device const float* x, device const float* taps, device float* state,
                         device float* out, uint tokens, uint channel, uint channels) {
  float weights[TAPS], window[TAPS];
#pragma unroll
  for (uint i = 0; i < TAPS; ++i) {
    weights[i] = taps[channel * TAPS + i];
    if (i > 0) window[i] = state[(i - 1) * channels + channel];
  }
  x += channel;
  out += channel;
  for (uint token = 0; token < tokens; ++token, x += (Gated ? 3 : 1) * channels, out += channels) {
    float sum = 0;
#pragma unroll
    for (uint i = 0; i < TAPS; ++i) {
      window[i] = i + 1 < TAPS ? window[(i + 1) % TAPS] : Gated ? x[0] * x[2 * channels] : x[0];
      sum += window[i] * weights[i];
    }
    *out = Gated ? x[channels] * sum : sum;
  }
#pragma unroll
  for (uint i = 1; i < TAPS; ++i) state[(i - 1) * channels + channel] = window[i];
}

// x: [tokens, channels].
kernel void short_conv(device const float* x, device const float* taps, device float* state,
                       device float* out, constant uint& tokens,
                       uint channel [[thread_position_in_grid]],
                       uint channels [[threads_per_grid]]) {
  convolve<false>(x, taps, state, out, tokens, channel, channels);
}

// LFM2's C * conv(B * u). x: [tokens, 3, channels], holding B, C and u.
kernel void gated_short_conv(device const float* x, device const float* taps, device float* state,
                             device float* out, constant uint& tokens,
                             uint channel [[thread_position_in_grid]],
                             uint channels [[threads_per_grid]]) {
  convolve<true>(x, taps, state, out, tokens, channel, channels);
}
