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

/// Keeps the offsets that won, and none if any was out of range.
kernel void withdraw(const device long* offsets, const device uint* slots, device long* kept,
                     constant Table& table, uint own [[thread_position_in_grid]]) {
  const long offset = offsets[own];
  bool won = false;
  if (slots[table.mask + 1] == 0) {
    uint slot = first_slot(offset, table.mask);
    while (slots[slot] != own + 1 && offsets[slots[slot] - 1] != offset) {
      slot = (slot + 1) & table.mask;
    }
    won = slots[slot] == own + 1;
  }
  kept[own] = won ? offset : -1;
}
