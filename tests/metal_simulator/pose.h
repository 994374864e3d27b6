// The Mac that the simulator pretends to be, and the faults that tests inject into it.
#pragma once

#include <cstdint>
#include <string_view>

namespace simulator {

struct Pose {
  std::string_view key;  ///< In $METALCORE_SIMULATOR_POSE.
  const char* name;
  long macos;
  long apple_family;  ///< 0 for none.
  bool virtual_machine;
  std::uint64_t memory;
};

const Pose& pose();

enum class Fault { allocation, compilation, timeout };

/// Makes the next `count` operations of that kind fail.
void inject(Fault fault, int count);
/// True, once for each failure that was asked for.
bool strikes(Fault fault);

}  // namespace simulator
