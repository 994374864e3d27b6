// RMS normalisation, softmax and argmax along the rows of a [rows, width] array. `out` may be `x`.
// One team for each row: see team.h.
// check: SERIAL=0
// check: SERIAL=1
#include <metalcore/llm/lanes.h>
#include <metalcore/llm/team.h>

METAL_FUNC void normalize_row(llm::Team team, device const float* x, device const float* weight,
                              device float* out, uint width, float eps) {
  constexpr uint run = llm::Team::run;
  const uint whole = width / run * run;
  float squares[run] = {};
  for (uint i = team.rank * run; i < whole; i += team.size * run) {
#pragma unroll
    for (uint j = 0; j < run; ++j) squares[j] += (x + i)[j] * (x + i)[j];
  }
  float total = 0;
  for (uint i = whole + team.rank; i < width; i += team.size) total += x[i] * x[i];
#pragma unroll
  for (uint j = 0; j < run; ++j) total += squares[j];
  const float scale = rsqrt(team.sum(total) / float(width) + eps);
  for (uint i = team.rank; i < width; i += team.size) out[i] = x[i] * scale * weight[i];
}

kernel void rms_norm(device const float* x, device const float* weight, device float* out,
                     constant uint& width, constant float& eps,
                     uint2 position [[thread_position_in_grid]], uint2 grid [[threads_per_grid]]) {
  LLM_TEAM(team, position, grid);
  const ulong start = ulong(position.y) * width;
  normalize_row(team, x + start, weight, out + start, width, eps);
}

// total += x, and then out = rms_norm(total).
kernel void add_rms_norm(device const float* x, device float* total, device const float* weight,
                         device float* out, constant uint& width, constant float& eps,
                         uint2 position [[thread_position_in_grid]],
                         uint2 grid [[threads_per_grid]]) {
  LLM_TEAM(team, position, grid);
  const ulong start = ulong(position.y) * width;
  for (uint i = team.rank; i < width; i += team.size) total[start + i] += x[start + i];
#if !SERIAL
  threadgroup_barrier(mem_flags::mem_device);
#endif
  normalize_row(team, total + start, weight, out + start, width, eps);
}

// A row that is all -infinity gives zeros.
kernel void softmax(device const float* x, device float* out, constant uint& width,
                    uint2 position [[thread_position_in_grid]], uint2 grid [[threads_per_grid]]) {
  LLM_TEAM(team, position, grid);
  x += ulong(position.y) * width;
  out += ulong(position.y) * width;
  float most = -FLT_MAX;
  for (uint i = team.rank; i < width; i += team.size) most = llm::larger(most, x[i]);
  most = team.largest(most);
  for (uint i = team.rank; i < width; i += team.size) out[i] = llm::exponential(x[i] - most);
  // Compensated, since one thread may add up a whole vocabulary.
  float total = 0, lost = 0;
  for (uint i = team.rank; i < width; i += team.size) {
    const float term = out[i] - lost, next = total + term;
    lost = (next - total) - term;
    total = next;
  }
  total = team.sum(total);
  const float scale = total == 0 ? 0.0f : 1 / total;
  for (uint i = team.rank; i < width; i += team.size) out[i] *= scale;
}

struct Largest {
  float value;
  uint index;
};

// The first of the largest values; index 0 if none is above -infinity. NaN counts as `nan_as`.
METAL_FUNC Largest first_largest(llm::Team team, device const float* x, uint width, float nan_as) {
  float best = -INFINITY;
  uint index = 0;
#pragma unroll 8
  for (uint i = team.rank; i < width; i += team.size) {
    const float value = isnan(x[i]) ? nan_as : x[i];
    if (value > best) best = value, index = i;
  }
  const float most = team.largest(best);
  return {most, team.least(best == most ? index : ~0u)};
}

// Ignores NaN.
kernel void argmax(device const float* x, device uint* out, constant uint& width,
                   uint2 position [[thread_position_in_grid]], uint2 grid [[threads_per_grid]]) {
  LLM_TEAM(team, position, grid);
  const Largest largest = first_largest(team, x + ulong(position.y) * width, width, -INFINITY);
  if (team.rank == 0) out[position.y] = largest.index;
}

// The argmax of logits, or ~0 if there is a NaN or the largest is not finite.
kernel void likeliest(device const float* x, device uint* out, constant uint& width,
                      uint2 position [[thread_position_in_grid]], uint2 grid [[threads_per_grid]]) {
  LLM_TEAM(team, position, grid);
  const Largest largest = first_largest(team, x + ulong(position.y) * width, width, INFINITY);
  if (team.rank == 0) out[position.y] = isfinite(largest.value) ? largest.index : ~0u;
}
