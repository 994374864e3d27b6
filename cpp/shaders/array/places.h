#pragma once
#include <metalcore/status.h>

namespace metalcore {
namespace array {

/// An index as a place from the start of its axis. One out of range is reported, and is
/// `otherwise`.
inline long checked_place(long index, uint axis, long extent, long otherwise,
                          device Status& status) {
  const long place = index < 0 ? index + extent : index;
  if (ulong(place) < ulong(extent)) return place;
  status.out_of_bounds(index, axis, extent);
  return otherwise;
}

}  // namespace array
}  // namespace metalcore
