// Joins the splits of a decode kernel: see attention.h. Grid: (head size, tokens * heads).
#include <metalcore/llm/lanes.h>

kernel void merge_splits(device const float* partials, device float* out, constant uint& splits,
                         uint2 at [[thread_position_in_grid]], uint2 grid [[threads_per_grid]]) {
  const uint size = grid.x;
  partials += ulong(at.y) * splits * (size + 2);
  float most = partials[size], sum = 0, weight = 0;
#pragma unroll 8
  for (uint split = 1; split < splits; ++split)
    most = llm::larger(most, partials[split * (size + 2) + size]);
#pragma unroll 8
  for (uint split = 0; split < splits; ++split) {
    device const float* const partial = partials + split * (size + 2);
    const float fade = llm::exponential(partial[size] - most);
    sum += fade * partial[at.x];
    weight += fade * partial[size + 1];
  }
  out[ulong(at.y) * size + at.x] = sum / weight;
}
