// Which weights attention's dropout keeps: a hash of a head's seed, a query and a key.
#pragma once

#include <metalcore/random/stream.h>

namespace attention {

METAL_FUNC uint scramble(uint x) {
  x = (x ^ x >> 16) * 0x85ebca6bu;
  x = (x ^ x >> 13) * 0xc2b2ae35u;
  return x ^ x >> 16;
}

// `position` is (anything, head, batch).
METAL_FUNC uint2 dropout_seed(Draw draw, uint3 position) {
  return random_block(draw, joined(position.y, position.z)).xy;
}

METAL_FUNC uint dropout_bits(uint2 seed, uint query, uint key) {
  return scramble(scramble(seed.x + query) ^ scramble(seed.y + key));
}

}  // namespace attention
