// Folds of a block of terms that one thread holds, written so that a CPU does them in vectors.
#pragma once
#include <metalcore/array/folds.h>

namespace metalcore {
namespace array {

template <typename Fold, long Count, typename T>
inline void join_lanes(thread T* lanes, thread const T* terms) {
  // Unrolled, it would be left to the weaker of the host compiler's two vectorisers.
#pragma nounroll
  for (long lane = 0; lane < Count; ++lane) lanes[lane] = Fold::join(lanes[lane], terms[lane]);
}

/// `total`, extended by `count` terms from place `first` on.
template <typename Fold, typename T>
inline T block_total(Fold, T total, thread const T* terms, long first, long count) {
  constexpr long kLanes = 32;
  if (count < kLanes / 2) {
    for (long i = 0; i < count; ++i) total = Fold::join(total, terms[i]);
    return total;
  }
  T lanes[kLanes];
  long done = kLanes / 2;
  for (long lane = 0; lane < kLanes / 2; ++lane) lanes[lane] = terms[lane];
  if (count >= kLanes) {
    for (long lane = kLanes / 2; lane < kLanes; ++lane) lanes[lane] = terms[lane];
    for (done = kLanes; done + kLanes <= count; done += kLanes) {
      join_lanes<Fold, kLanes>(lanes, terms + done);
    }
    join_lanes<Fold, 16>(lanes, lanes + 16);
  }
  if (done + 16 <= count) join_lanes<Fold, 16>(lanes, terms + done), done += 16;
  for (; done < count; ++done) total = Fold::join(total, terms[done]);
  join_lanes<Fold, 8>(lanes, lanes + 8);
  join_lanes<Fold, 4>(lanes, lanes + 4);
  join_lanes<Fold, 2>(lanes, lanes + 2);
  return Fold::join(total, Fold::join(lanes[0], lanes[1]));
}

template <typename T, bool Largest>
inline fold::Placed<T> block_total(fold::Extreme<T, Largest>, fold::Placed<T> total,
                                   thread const T* terms, long first, long count) {
  const T best = Largest ? block_total(fold::max<T>(), terms[0], terms, first, count)
                         : block_total(fold::min<T>(), terms[0], terms, first, count);
  if (!fold::Extreme<T, Largest>::beats(best, total.value)) return total;
  int place = int(count);
  for (int i = 0; i < int(count); ++i) {
    const int found = ops::where(bool((terms[i] == best) | (terms[i] != terms[i])), i, int(count));
    place = found < place ? found : place;
  }
  return {best, first + place};
}

/// Replaces each term by the running total, and gives the last.
template <typename Fold, typename T>
inline T block_scan(Fold, T total, thread T* terms, long first, long count) {
  // Four parts run side by side, since each step waits for the one before. Each starts afresh, so
  // that a sum's error does not grow with the whole length.
  const long part = count / 4;
  T running[4];
  for (long p = 0; p < 4; ++p) running[p] = Fold::identity();
  for (long i = 0; i < part; ++i) {
#pragma unroll
    for (long p = 0; p < 4; ++p) {
      terms[p * part + i] = running[p] = Fold::join(running[p], terms[p * part + i]);
    }
  }
  for (long i = 4 * part; i < count; ++i) terms[i] = running[3] = Fold::join(running[3], terms[i]);
  for (long p = 0; p < 4; ++p) {
    const long end = p == 3 ? count : (p + 1) * part;
    for (long i = p * part; i < end; ++i) terms[i] = Fold::join(total, terms[i]);
    total = Fold::join(total, running[p]);
  }
  return total;
}

}  // namespace array
}  // namespace metalcore
