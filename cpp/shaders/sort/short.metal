// Sorts each short row of x: [rows, length] into y, stably. If `indexed`, `order` gets the
// positions that the elements came from.
//
// check: BITS=uchar
// check: BITS=ulong
#include <metalcore/sort/order.h>
using namespace metal;

struct Rows {
  Order order;
  ulong count;
  uint length;
  uint bits;  // For the network: log2 of the length, rounded up.
  uint tile;  // For the network: a power of two, of at least 2^bits and at most kTile.
  uint indexed;
};

constant constexpr uint kLongestRanked = 256, kThreads = 256, kTile = 2048;

// A thread for each row. An element's place is the number that go before it: many comparisons,
// but they are vectorised and never branch.
kernel void sort_by_rank(device const BITS* x, device BITS* y, device long* order,
                         constant Rows& rows, uint row [[thread_position_in_grid]]) {
  typedef conditional_t<sizeof(Key) == 8, long, int> Signed;  // Which processors compare directly.
  constexpr uint block = 8;
  const uint length = rows.length, padded = (length + block - 1) / block * block;
  const ulong first = ulong(row) * length;
  Signed keys[kLongestRanked];
  uchar taken[kLongestRanked];  // By equal elements, which all find the same place.
  for (uint i = 0; i < padded; ++i) keys[i] = numeric_limits<Signed>::max();
  for (uint i = 0; i < length; ++i) {
    keys[i] = Signed(key_of(x[first + i], rows.order) ^ Key(1) << (8 * sizeof(Key) - 1));
    taken[i] = 0;
  }
  for (uint i = 0; i < length; ++i) {
    Signed place = 0;
    for (uint j = 0; j < padded; ++j) place += keys[j] < keys[i];
    const ulong to = first + place + taken[place]++;
    y[to] = x[first + i];
    if (rows.indexed) order[to] = i;
  }
}

// A threadgroup of 256 threads for each tile of padded rows: a bitonic network on key and position.
[[max_total_threads_per_threadgroup(kThreads)]] kernel void sort_by_network(
    device const BITS* x, device BITS* y, device long* order, constant Rows& rows,
    uint team [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
  threadgroup Key keys[kTile];
  threadgroup ushort sources[kTile];
  const uint padded = 1u << rows.bits;
  const ulong first_row = ulong(team) * (rows.tile >> rows.bits);
  for (uint i = t; i < rows.tile; i += kThreads) {
    const ulong row = first_row + (i >> rows.bits);
    const uint column = i & (padded - 1);
    const bool exists = row < rows.count && column < rows.length;
    keys[i] = exists ? key_of(x[row * rows.length + column], rows.order) : ~Key(0);
    sources[i] = ushort(column);
  }
  for (uint run = 1; run < padded; run *= 2) {
    for (uint step = run; step > 0; step /= 2) {
      threadgroup_barrier(mem_flags::mem_threadgroup);
      // The first step of a merge pairs mirror images, so that every run ascends.
      const uint partner = step == run ? 2 * step - 1 : step;
      for (uint pair = t; pair < rows.tile / 2; pair += kThreads) {
        const uint a = pair + (pair & ~(step - 1)), b = a ^ partner;
        const Key key_a = keys[a], key_b = keys[b];
        const ushort source_a = sources[a], source_b = sources[b];
        if (key_a < key_b || (key_a == key_b && source_a < source_b)) continue;
        keys[a] = key_b;
        keys[b] = key_a;
        sources[a] = source_b;
        sources[b] = source_a;
      }
    }
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint i = t; i < rows.tile; i += kThreads) {
    const ulong row = first_row + (i >> rows.bits), first = row * rows.length;
    const uint column = i & (padded - 1);
    if (row >= rows.count || column >= rows.length) continue;
    y[first + column] = x[first + sources[i]];
    if (rows.indexed) order[first + column] = sources[i];
  }
}
