#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "drivers/cpu/machine.h"

namespace metalcore::program {

/// Calls `body(i)` for each i below `count`, on every core. Throws what one of the calls threw.
template <class Body>
void in_parallel(std::size_t count, Body body) {
  std::atomic<std::size_t> next{0};
  const auto work = [&] {
    try {
      for (std::size_t i; (i = next++) < count;) body(i);
    } catch (...) {
      next = count;
      throw;
    }
  };
  if (count <= 1) return work();
  std::vector<std::future<void>> helpers(std::min<std::size_t>(count, driver::cpu::usable_cores()) -
                                         1);
  for (auto& helper : helpers) helper = std::async(std::launch::async, work);
  work();
  for (auto& helper : helpers) helper.get();
}

}  // namespace metalcore::program
