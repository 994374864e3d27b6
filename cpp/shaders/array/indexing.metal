// Reads and writes through an array of offsets. Elements are WORDs. The operands of the Box are the
// values, the offsets, and the indexed array, to whose place the offset is added. The grid is
// (extent 0, extent 1, planes).
// check: WORD=uint CAPACITY=6
#include <metalcore/array/axes.h>

using namespace metalcore::array;
using Geometry = Axes<long, 3, CAPACITY>;

// Offsets below this name no element: see ops::offset.
constant long kNowhere = -0x80000000000000l;

kernel void gather(device WORD* values [[buffer(0)]], const device long* offsets [[buffer(1)]],
                   const device WORD* indexed [[buffer(2)]],
                   constant Box<Geometry>& box [[buffer(3)]],
                   uint3 position [[thread_position_in_grid]]) {
  Line<Geometry> line = line_at(box, position.y, position.z);
  advance(line, box.axes, 0, long(position.x));
  const long offset = offsets[line.base[1]];
  values[line.base[0]] = offset < kNowhere ? WORD(0) : indexed[line.base[2] + offset];
}

// No two offsets may name the same element.
kernel void scatter(const device WORD* values [[buffer(0)]],
                    const device long* offsets [[buffer(1)]], device WORD* indexed [[buffer(2)]],
                    constant Box<Geometry>& box [[buffer(3)]],
                    uint3 position [[thread_position_in_grid]]) {
  Line<Geometry> line = line_at(box, position.y, position.z);
  advance(line, box.axes, 0, long(position.x));
  const long offset = offsets[line.base[1]];
  if (offset >= kNowhere) indexed[line.base[2] + offset] = values[line.base[0]];
}

// Sets `flag` if an offset names no element. The grid is the offsets.
kernel void verify(const device long* offsets [[buffer(0)]],
                   device metal::atomic_uint* flag [[buffer(1)]],
                   uint i [[thread_position_in_grid]]) {
  if (offsets[i] < kNowhere) metal::atomic_store_explicit(flag, 1u, metal::memory_order_relaxed);
}

// With `withdraw`, leaves only the last of the offsets that name one element. `slots` numbers the
// elements densely, `winners` starts as zeros, and the grid is the offsets.
kernel void claim(const device long* slots [[buffer(0)]],
                  device metal::atomic_uint* winners [[buffer(1)]],
                  uint i [[thread_position_in_grid]]) {
  if (slots[i] >= 0) {
    metal::atomic_fetch_max_explicit(&winners[slots[i]], i, metal::memory_order_relaxed);
  }
}

kernel void withdraw(const device long* slots [[buffer(0)]],
                     const device uint* winners [[buffer(1)]], device long* offsets [[buffer(2)]],
                     uint i [[thread_position_in_grid]]) {
  if (slots[i] >= 0 && winners[slots[i]] != i) offsets[i] = 2 * kNowhere;
}
