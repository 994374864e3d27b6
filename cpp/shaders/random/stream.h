// A stream of random arrays. Block b of its draw number d is Philox of the counter (b, d), low
// words first, with the seed as the key. A thread makes one block; the grid is two-dimensional only
// so that it can pass 2^32 threads.
#pragma once

#include <metalcore/random/philox.h>

struct Draw {
  ulong seed, number;
};

inline ulong block_at(uint2 position, uint2 grid) {
  return ulong(position.y) * grid.x + position.x;
}

inline uint4 random_block(Draw draw, ulong block) {
  return metalcore::philox(
      uint4(uint(block), uint(block >> 32), uint(draw.number), uint(draw.number >> 32)),
      uint2(uint(draw.seed), uint(draw.seed >> 32)));
}

inline ulong joined(uint low, uint high) { return ulong(high) << 32 | low; }
