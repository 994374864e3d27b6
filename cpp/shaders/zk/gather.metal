// Moves rows of `width` 8-byte words. Grid: [rows of out, width].
#include <metal_stdlib>
using namespace metal;

// out[i] = rows[indices[i]].
kernel void gather_rows(device const ulong* rows, device const uint* indices, device ulong* out,
                        constant uint& width, uint2 at [[thread_position_in_grid]]) {
  out[ulong(at.x) * width + at.y] = rows[ulong(indices[at.x]) * width + at.y];
}

// out[i] = rows[i / times].
kernel void repeat_rows(device const ulong* rows, constant uint& times, device ulong* out,
                        constant uint& width, uint2 at [[thread_position_in_grid]]) {
  out[ulong(at.x) * width + at.y] = rows[ulong(at.x / times) * width + at.y];
}

// out[i] = rows[i with its lowest `bits` bits reversed], for at least one bit.
kernel void bit_reverse_rows(device const ulong* rows, constant uint& bits, device ulong* out,
                             constant uint& width, uint2 at [[thread_position_in_grid]]) {
  const uint i = at.x >> bits << bits | reverse_bits(at.x) >> (32 - bits);
  out[ulong(at.x) * width + at.y] = rows[ulong(i) * width + at.y];
}
