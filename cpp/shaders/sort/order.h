// Elements are moved as unsigned integers, BITS, and compared by an unsigned key. So one kernel
// serves every type of a width, and needs no floating-point instruction.
#pragma once

#include <metal_stdlib>

typedef metal::conditional_t<sizeof(BITS) == 8, ulong, uint> Key;

struct Order {
  ulong sign;      // The sign bit; 0 for an unsigned type.
  ulong infinity;  // Its bits; 0 for an integer type.
  ulong reverse;   // All of the type's bits for a descending order, else 0.
};

/// The two zeros share a key, and so do all NaNs, above infinity.
inline Key key_of(Key bits, Order order) {
  const Key sign = Key(order.sign), infinity = Key(order.infinity), magnitude = bits & ~sign;
  const Key negative = Key(0) - Key(bits != magnitude);
  const Key number = sign + ((magnitude ^ negative) - negative);
  const Key real = magnitude > infinity ? sign | (sign - 1) : number;
  return (infinity ? real : bits ^ sign) ^ Key(order.reverse);
}

/// One pass of a radix sort of [rows, length], by the byte of the key at `shift`.
struct Pass {
  Order order;
  uint length;
  uint chunk, chunks;  // The size of the pieces of a row, and their number.
  uint shift;
  uint indexed;
  uint unused;
};

constant constexpr uint kDigits = 256;

inline uint digit_of(Key bits, Order order, uint shift) {
  return uint(key_of(bits, order) >> shift) % kDigits;
}

inline bool is_last(uint shift) { return shift == 8 * (sizeof(BITS) - 1); }
