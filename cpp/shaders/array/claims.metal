// Where a scatter names a place more than once, only the last may be written. A hash table, of
// twice as many slots as there are offsets, finds which that is.
#include <metal_stdlib>
using namespace metal;

struct Table {
  uint count;
  uint mask;    ///< The number of slots, less one.
  uint direct;  ///< Whether every place has a slot of its own.
};

/// A slot holds the number, from 1, of the last offset seen for its place. The word after the slots
/// is set if an index was out of range.
inline uint first_slot(long offset, uint mask) {
  // Neighbouring places get neighbouring slots, so that an orderly scatter keeps to few lines.
  return (uint(ulong(offset >> 3) * 0x9e3779b97f4a7c15ul >> 32) * 8 + uint(offset & 7)) & mask;
}

/// Eight neighbours that meet another eight all pass them in one step.
inline uint next_slot(uint slot, uint mask) { return (slot + 9) & mask; }

/// For a direct table, by one thread: a CPU's atomics cost more than all of this.
kernel void claim_in_turn(const device long* offsets, device uint* slots, constant Table& table) {
  for (uint own = 0, count = table.count, flag = table.mask + 1; own < count; ++own) {
    slots[offsets[own] < 0 ? flag : offsets[own]] = own + 1;
  }
}

kernel void claim(const device long* offsets, device atomic_uint* slots, constant Table& table,
                  uint own [[thread_position_in_grid]]) {
  const long offset = offsets[own];
  if (offset < 0) return atomic_store_explicit(&slots[table.mask + 1], 1, memory_order_relaxed);
  if (table.direct)
    return (void)atomic_fetch_max_explicit(&slots[offset], own + 1, memory_order_relaxed);
  for (uint slot = first_slot(offset, table.mask);;) {
    uint held = 0;
    if (atomic_compare_exchange_weak_explicit(&slots[slot], &held, own + 1, memory_order_relaxed,
                                              memory_order_relaxed)) {
      return;
    }
    if (held == 0) continue;
    if (offsets[held - 1] == offset) {
      atomic_fetch_max_explicit(&slots[slot], own + 1, memory_order_relaxed);
      return;
    }
    slot = next_slot(slot, table.mask);
  }
}

/// The number of the last offset that equals this one, or -1 if any was out of range.
inline long winner(const device long* offsets, const device uint* slots, constant Table& table,
                   uint own) {
  const uint mask = table.mask;
  if (slots[mask + 1] != 0) return -1;
  const long offset = offsets[own];
  if (table.direct) return slots[offset] - 1;
  uint slot = first_slot(offset, mask);
  while (slots[slot] != own + 1 && offsets[slots[slot] - 1] != offset) slot = next_slot(slot, mask);
  return slots[slot] - 1;
}

/// Keeps the offsets that won.
kernel void withdraw(const device long* offsets, const device uint* slots, device long* kept,
                     constant Table& table, uint own [[thread_position_in_grid]]) {
  kept[own] = winner(offsets, slots, table, own) == own ? offsets[own] : -1;
}

kernel void name_winners(const device long* offsets, const device uint* slots, device long* winners,
                         constant Table& table, uint own [[thread_position_in_grid]]) {
  winners[own] = winner(offsets, slots, table, own);
}
