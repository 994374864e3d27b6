// Weights of a [rows, columns] matrix in FORMAT, from one form into another.
// check: FORMAT=Q4_0
// check: FORMAT=Q4_K
// check: FORMAT=Q6_K
// check: FORMAT=BF16
// check: FORMAT=Q2_K
// check: FORMAT=Q3_K
// check: FORMAT=IQ4_XS
// check: FORMAT=MXFP4
#include <metalcore/llm/formats.h>

using llm::Format;

// out[i] is row ids[i] in float32, or zeros if there is no such row. Grid: (columns, ids).
kernel void gather_rows(device const uchar* weights, device const uint* ids, device float* out,
                        constant uint& rows, uint2 position [[thread_position_in_grid]],
                        uint2 grid [[threads_per_grid]]) {
  const uint per_row = grid.x / Format::size, row = ids[position.y];
  const llm::Blocks blocks = llm::blocks_of(weights, rows * per_row);
  out[ulong(position.y) * grid.x + position.x] =
      row < rows ? llm::Decoder<Format>::one(blocks, row * per_row, position.x) : 0.0f;
}

// Copies one field of every block into its plane: see blocks.h. `field` is its offset and size and
// the size of a block. Grid: (field size, blocks).
kernel void repack_field(device const uchar* blocks, device uchar* plane, constant uint3& field,
                         uint2 at [[thread_position_in_grid]]) {
  plane[ulong(at.y) * field.y + at.x] = blocks[ulong(at.y) * field.z + field.x + at.x];
}

// Rounds a dense matrix to Q4_0 or Q8_0, for `bits` of 4 or 8. One thread for each block of 32.
// A NaN becomes its block's scale, so that it is not lost.
kernel void quantize(device const uchar* weights, device uchar* out, constant uint& bits,
                     uint block [[thread_position_in_grid]]) {
#pragma METAL fp contract(off)
  float values[32], extreme = 0;
  for (uint i = 0; i < 32; ++i) {
    values[i] = llm::Decoder<Format>::one({weights, 0}, block * 32, i);
    if (abs(values[i]) > abs(extreme) || isnan(values[i])) extreme = values[i];
  }
  const float scale = bits == 4 ? extreme / -8 : abs(extreme) / 127;
  const float inverse = scale == 0 ? 0.0f : 1 / scale;
  out += ulong(block) * (2 + 4 * bits);
  *reinterpret_cast<device half*>(out) = half(scale);
  for (uint i = 0; i < 32; ++i) values[i] = isfinite(scale) ? values[i] * inverse : 0.0f;
  if (bits == 4) {
    for (uint i = 0; i < 16; ++i) {
      out[2 + i] = uchar(min(int(values[i] + 8.5f), 15) | min(int(values[16 + i] + 8.5f), 15) << 4);
    }
  } else {
    for (uint i = 0; i < 32; ++i) out[2 + i] = uchar(int(round(values[i])));
  }
}
