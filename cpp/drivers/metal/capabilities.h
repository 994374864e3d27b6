// Everything that depends on the GPU's family or on the release of macOS.
#pragma once

#include <cstdint>

#include "drivers/metal/metal_cpp.h"
#include "metalcore/types.h"

namespace metalcore::driver::metal {

struct Capabilities {
  explicit Capabilities(MTL::Device& gpu);

  MTL::LanguageVersion language;
  bool math_modes;  ///< Else only the older `fastMathEnabled` exists.
  bool residency_sets;
  bool logging;
  bool partial_threadgroups;
  bool argument_buffers;  ///< That the host writes as plain structs.
  bool srgb_writes;
  std::uint32_t constant_alignment;  ///< Of an offset into a buffer in the constant address space.
};

DeviceInfo describe(MTL::Device& gpu, const Capabilities& capabilities);

}  // namespace metalcore::driver::metal
