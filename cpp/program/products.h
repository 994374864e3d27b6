#pragma once

#include "metalcore/device.h"
#include "metalcore/gemm.h"

namespace metalcore::program {

/// The vendor's product where the device has one, and otherwise a plain kernel, which is slow.
void multiply(const Device& device, const Gemm& gemm, const Buffer& left, const Buffer& right,
              const Buffer& result);

}  // namespace metalcore::program
