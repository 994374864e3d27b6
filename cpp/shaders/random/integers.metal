// Uniform integers of type T from `low` to `high`, both included, by Lemire's multiplication with
// rejection, which has no bias. A thread makes a block of two (see stream.h). With PER_ELEMENT the
// bounds are arrays of `count`. T is unsigned: signed bounds wrap to the same bits.
#include <metalcore/random/stream.h>

#ifndef T
#define T ulong
#define PER_ELEMENT 0
#endif

#if PER_ELEMENT
#define PARAMETER device const T*
#define AT(parameter, i) parameter[i]
#else
#define PARAMETER constant T&
#define AT(parameter, i) parameter
#endif

inline ulong half_of(uint4 bits, int which) {
  return which == 0 ? joined(bits.x, bits.y) : joined(bits.z, bits.w);
}

kernel void random_integers(device T* out, constant ulong& count, device const Draw* draw,
                            PARAMETER low, PARAMETER high,
                            uint2 position [[thread_position_in_grid]],
                            uint2 grid [[threads_per_grid]]) {
  const ulong block = block_at(position, grid);
  const uint4 bits = random_block(*draw, block);
  for (int which = 0; which < 2 && 2 * block + which < count; ++which) {
    const ulong i = 2 * block + which, choices = ulong(T(AT(high, i) - AT(low, i))) + 1;
    ulong word = half_of(bits, which);
    // Retries count in the top 16 bits of the block's number, which no array reaches.
    for (ulong retry = 1; word * choices < choices && word * choices < (0 - choices) % choices;
         ++retry) {
      word = half_of(random_block(*draw, block | retry << 48), which);
    }
    out[i] = T(AT(low, i) + (choices == 0 ? word : metal::mulhi(word, choices)));
  }
}
