// Folds across a team: `Size` neighbouring threads, where `Size` is a power of two.
#pragma once
#include <metalcore/array/folds.h>
#include <metalcore/complex.h>
#include <metalcore/float64.h>

namespace metalcore {
namespace array {

/// Which lane of the SIMD-group a value comes from.
struct Opposite {
  ushort mask;
  uint operator()(uint word) const { return metal::simd_shuffle_xor(word, mask); }
};
struct Lane {
  ushort lane;
  uint operator()(uint word) const { return metal::simd_shuffle(word, lane); }
};

template <typename From, typename T>
inline T fetched(From from, T value) {
  return T(from(uint(value)));
}
template <typename From>
inline float fetched(From from, float value) {
  return as_type<float>(from(as_type<uint>(value)));
}
template <typename From>
inline ulong fetched(From from, ulong value) {
  const uint low = from(uint(value));
  return ulong(from(uint(value >> 32))) << 32 | low;
}
template <typename From>
inline long fetched(From from, long value) {
  return long(fetched(from, ulong(value)));
}
template <typename From>
inline f64 fetched(From from, f64 value) {
  return f64_from_bits(fetched(from, bits_of(value)));
}
template <typename From, typename Real>
inline complex<Real> fetched(From from, complex<Real> value) {
  const Real real = fetched(from, value.re);
  return complex<Real>(real, fetched(from, value.im));
}
template <typename From, typename T>
inline fold::Placed<T> fetched(From from, fold::Placed<T> placed) {
  const T value = fetched(from, placed.value);
  return {value, fetched(from, placed.place)};
}

/// The join of the members' totals, for a team within a SIMD-group. Every member gets it.
template <typename Fold, int Size, typename Total>
inline Total team_total(Total total) {
#pragma unroll
  for (int mask = Size / 2; mask > 0; mask /= 2) {
    total = Fold::join(total, fetched(Opposite{ushort(mask)}, total));
  }
  return total;
}

/// The same for a whole threadgroup. `shared` has a place for each SIMD-group, and is used once.
template <typename Fold, int Size, typename Total>
inline Total team_total(Total total, threadgroup Total* shared, uint thread_index) {
  total = team_total<Fold, 32>(total);
  if (thread_index % 32 == 0) shared[thread_index / 32] = total;
  metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);
  total = shared[thread_index % (Size / 32)];
  return team_total<Fold, Size / 32>(total);
}

/// The running total at this member's term, after `carried`, which then moves past the team's
/// terms.
template <typename Fold, int Size, typename T>
inline T team_scan(T term, thread T& carried, uint thread_index) {
  if (Size == 1) return carried = Fold::join(carried, term);
  const uint lane = thread_index % 32;
#pragma unroll
  for (uint distance = 1; distance < Size; distance *= 2) {
    const bool has_earlier = lane % Size >= distance;
    const T earlier = fetched(Lane{ushort(has_earlier ? lane - distance : lane)}, term);
    term = has_earlier ? Fold::join(earlier, term) : term;
  }
  const T running = Fold::join(carried, term);
  carried = fetched(Lane{ushort(lane | (Size - 1))}, running);
  return running;
}

}  // namespace array
}  // namespace metalcore
