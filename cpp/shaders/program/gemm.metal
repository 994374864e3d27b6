// Stands in for the vendor's product where a program that has one runs on a device that has none.
// result: [batches, rows, columns]. One thread for each element, on a grid of (columns, rows,
// batches). Strides are in elements: of a batch, of a row or column, and along the shared depth.
// check: ELEMENT=half SUM=float RESULT=half
#include <metal_stdlib>
using namespace metal;

struct Product {
  ulong left[3], right[3];
  ulong depth;
};

kernel void gemm(const device ELEMENT* left [[buffer(0)]],
                 const device ELEMENT* right [[buffer(1)]], device RESULT* result [[buffer(2)]],
                 constant Product& p [[buffer(3)]], uint3 at [[thread_position_in_grid]],
                 uint3 size [[threads_per_grid]]) {
  left += at.z * p.left[0] + at.y * p.left[1];
  right += at.z * p.right[0] + at.x * p.right[1];
  SUM sum = 0;
  for (ulong k = 0; k < p.depth; ++k) sum += SUM(left[k * p.left[2]]) * SUM(right[k * p.right[2]]);
  result[(ulong(at.z) * size.y + at.y) * size.x + at.x] = RESULT(sum);
}
