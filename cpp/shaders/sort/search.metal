// For each of needles: [count], where it would go in sorted: [length], which is not empty. An
// element is PARTS numbers: two if it is complex. A thread runs BATCH searches in step, so that
// their cache misses overlap.
//
// check: BITS=ulong PARTS=2 BATCH=1
// check: BITS=uchar PARTS=1 BATCH=16
#include <metalcore/sort/order.h>
using namespace metal;

struct Search {
  Order order;
  ulong length, count;
  ulong right;  // Whether a needle goes after its equals.
};

struct Element {
  Key parts[PARTS];
};

inline Element element(device const BITS* x, ulong at, Order order) {
  Element result;
  for (uint p = 0; p < PARTS; ++p) result.parts[p] = key_of(x[at * PARTS + p], order);
  return result;
}

/// Complex numbers go first by which of their parts are NaN, as in NumPy.
inline bool precedes(Element a, Element b, bool or_equals, Order order) {
#if PARTS == 2
  const Key nan = Key(order.sign | (order.sign - 1));
  const int a_nans = 2 * (a.parts[0] == nan) + (a.parts[1] == nan);
  const int b_nans = 2 * (b.parts[0] == nan) + (b.parts[1] == nan);
  if (a_nans != b_nans) return a_nans < b_nans;
  if (a.parts[0] != b.parts[0]) return a.parts[0] < b.parts[0];
#endif
  const Key left = a.parts[PARTS - 1], right = b.parts[PARTS - 1];
  return (left < right) | (or_equals & (left == right));
}

kernel void find_places(device const BITS* sorted, device const BITS* needles, device long* places,
                        constant Search& search, uint team [[thread_position_in_grid]]) {
  const ulong first = ulong(team) * BATCH;
  const uint count = uint(min(ulong(BATCH), search.count - first));
  const Order order = search.order;
  Element sought[BATCH];
  ulong low[BATCH];
  for (uint j = 0; j < BATCH; ++j) {
    sought[j] = element(needles, first + min(j, count - 1), order);
    low[j] = 0;
  }
  for (ulong choices = search.length + 1; choices > 1; choices -= choices / 2) {
    for (uint j = 0; j < BATCH; ++j) {
      const Element middle = element(sorted, low[j] + choices / 2 - 1, order);
      low[j] += choices / 2 & (0 - ulong(precedes(middle, sought[j], search.right != 0, order)));
    }
  }
  for (uint j = 0; j < BATCH; ++j) {
    if (j < count) places[first + j] = long(low[j]);
  }
}
