// Folds of a block of terms that one thread holds, written so that a CPU does them in vectors.
#pragma once
#include <metalcore/array/folds.h>

namespace metalcore {
namespace array {

template <typename Fold, int Count, typename T>
inline void join_halves(thread T* lanes) {
  for (int lane = 0; lane < Count; ++lane)
    lanes[lane] = Fold::join(lanes[lane], lanes[lane + Count]);
}

/// `total`, extended by `count` terms from place `first` on.
template <typename Fold, typename T>
inline T block_total(Fold, T total, thread const T* terms, long first, int count) {
  constexpr int kLanes = 32;
  if (count < kLanes / 2) {
    for (int i = 0; i < count; ++i) total = Fold::join(total, terms[i]);
    return total;
  }
  T lanes[kLanes];
  int done = kLanes / 2;
  for (int lane = 0; lane < kLanes / 2; ++lane) lanes[lane] = terms[lane];
  if (count >= kLanes) {
    for (int lane = kLanes / 2; lane < kLanes; ++lane) lanes[lane] = terms[lane];
    for (done = kLanes; done + kLanes <= count; done += kLanes) {
#pragma nounroll
      for (int lane = 0; lane < kLanes; ++lane) {
        lanes[lane] = Fold::join(lanes[lane], terms[done + lane]);
      }
    }
    join_halves<Fold, 16>(lanes);
  }
  for (int lane = 0; done + lane < count; ++lane) {
    lanes[lane % 16] = Fold::join(lanes[lane % 16], terms[done + lane]);
  }
  join_halves<Fold, 8>(lanes);
  join_halves<Fold, 4>(lanes);
  join_halves<Fold, 2>(lanes);
  return Fold::join(total, Fold::join(lanes[0], lanes[1]));
}

template <typename T, bool Largest>
inline fold::Placed<T> block_total(fold::Extreme<T, Largest>, fold::Placed<T> total,
                                   thread const T* terms, long first, int count) {
  const T best = Largest ? block_total(fold::max<T>(), terms[0], terms, first, count)
                         : block_total(fold::min<T>(), terms[0], terms, first, count);
  if (!fold::Extreme<T, Largest>::beats(best, total.value)) return total;
  int place = count;
  for (int i = 0; i < count; ++i) {
    const int found = (terms[i] == best) | (terms[i] != terms[i]) ? i : count;
    place = found < place ? found : place;
  }
  return {best, first + place};
}

/// Replaces each term by the running total, and gives the last.
template <typename Fold, typename T>
inline T block_scan(Fold, T total, thread T* terms, long first, int count) {
  // From the block's own start, so that a sum's error does not grow with the whole length.
  T running = terms[0];
  for (int i = 1; i < count; ++i) terms[i] = running = Fold::join(running, terms[i]);
  for (int i = 0; i < count; ++i) terms[i] = Fold::join(total, terms[i]);
  return terms[count - 1];
}

}  // namespace array
}  // namespace metalcore
