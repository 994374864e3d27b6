// Where a scatter names a place more than once, only the last may be written. A hash table, of
// twice as many slots as there are offsets, finds which that is.
#include <metal_stdlib>
using namespace metal;

struct Table {
  uint count;
  uint mask;  ///< The number of slots, less one.
};

/// A slot holds the number, from 1, of the last offset seen for its place. The word after the slots
/// is set if an index was out of range.
inline uint first_slot(long offset, uint mask) {
  // Neighbouring places get neighbouring slots, so that an orderly scatter keeps to few lines.
  return (uint(ulong(offset >> 3) * 0x9e3779b97f4a7c15ul >> 32) * 8 + uint(offset & 7)) & mask;
}

kernel void claim(const device long* offsets, device atomic_uint* slots, constant Table& table,
                  uint own [[thread_position_in_grid]]) {
  const long offset = offsets[own];
  if (offset < 0) return atomic_store_explicit(&slots[table.mask + 1], 1, memory_order_relaxed);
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
    slot = (slot + 1) & table.mask;
  }
}

/// The number of the last offset that equals this one, or -1 if any was out of range.
inline long winner(const device long* offsets, const device uint* slots, uint mask, uint own) {
  if (slots[mask + 1] != 0) return -1;
  const long offset = offsets[own];
  uint slot = first_slot(offset, mask);
  while (slots[slot] != own + 1 && offsets[slots[slot] - 1] != offset) slot = (slot + 1) & mask;
  return slots[slot] - 1;
}

/// Keeps the offsets that won.
kernel void withdraw(const device long* offsets, const device uint* slots, device long* kept,
                     constant Table& table, uint own [[thread_position_in_grid]]) {
  kept[own] = winner(offsets, slots, table.mask, own) == own ? offsets[own] : -1;
}

kernel void name_winners(const device long* offsets, const device uint* slots, device long* winners,
                         constant Table& table, uint own [[thread_position_in_grid]]) {
  winners[own] = winner(offsets, slots, table.mask, own);
}
