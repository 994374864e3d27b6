// Which weights attention's dropout keeps, for its derivative. kept: [batches, heads, rows, keys],
// for the queries from `first`. Grid: (rows * keys, heads, batches).
#include <metalcore/attention/dropout.h>

struct Block {
  uint first;
  uint rows;
  uint keys;
  uint heads;
  uint dropped_below;
};

kernel void attention_kept(device const Draw* draw, device bool* kept, constant Block& block,
                           uint3 position [[thread_position_in_grid]]) {
  const uint2 seed = attention::dropout_seed(*draw, position);
  const uint query = block.first + position.x / block.keys;
  const ulong head = ulong(position.z) * block.heads + position.y;
  kept[head * block.rows * block.keys + position.x] =
      attention::dropout_bits(seed, query, position.x % block.keys) >= block.dropped_below;
}
