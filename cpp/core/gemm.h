#pragma once

#include <array>

#include "core/work.h"
#include "metalcore/gemm.h"

namespace metalcore::core {

/// Those of a product's command. Throws as `vendor_gemm` does, whatever features the device has.
std::array<Operand, 4> gemm_operands(const Gemm& gemm, const Buffer& left, const Buffer& right,
                                     const Buffer& result);

}  // namespace metalcore::core
