#include "core/gemm.h"

#include <cstring>

#include "core/arguments.h"
#include "core/device.h"
#include "core/text.h"
#include "metalcore/error.h"

namespace metalcore {
namespace {

using core::fail;

constexpr std::uint64_t kMaxSize = 0x7fffffff;

void check_types(const Gemm& gemm) {
  const bool narrow = gemm.element == Scalar::float16 || gemm.element == Scalar::bfloat16;
  const bool wide = gemm.element == Scalar::float32 || gemm.element == Scalar::float64;
  if ((narrow || wide) && gemm.result == gemm.element) return;
  if (narrow && gemm.result == Scalar::float32) return;
  fail<ValueError>("gemm: expected floating-point operands and a result that holds them, got ",
                   name_of(gemm.element), " and ", name_of(gemm.result));
}

/// The bytes that `batches` matrices of `rows` x `columns` reach.
core::Operand matrices(const char* name, const Buffer& buffer, Scalar element,
                       const Gemm::Layout& layout, std::uint64_t batches, std::uint64_t rows,
                       std::uint64_t columns, bool write) {
  if (layout.transposed) std::swap(rows, columns);
  if (layout.pitch < columns || layout.pitch > kMaxSize) {
    fail<ValueError>("gemm: expected a pitch from ", columns, " to ", kMaxSize, " for the ", name,
                     ", got ", layout.pitch);
  }
  const std::uint64_t width = size_of(element), room = buffer.nbytes() / width;
  std::uint64_t reach;
  if (__builtin_mul_overflow(batches - 1, layout.batch_stride, &reach) ||
      __builtin_add_overflow(reach, (rows - 1) * layout.pitch + columns, &reach) ||
      layout.offset > room || reach > room - layout.offset) {
    fail<ValueError>("gemm: expected the ", name, " to lie within its buffer's ", room,
                     " elements, got one that reaches past them");
  }
  const core::Operand operand =
      core::operand_of(buffer.slice(layout.offset * width, reach * width), write);
  if (operand.offset % width) {
    fail<ValueError>("gemm: expected the ", name, " to start on a multiple of ", width, " bytes");
  }
  return operand;
}

}  // namespace

std::array<core::Operand, 4> core::gemm_operands(const Gemm& gemm, const Buffer& left,
                                                 const Buffer& right, const Buffer& result) {
  core::Device& device = *result.lease().device;
  device.require_usable();
  const DeviceInfo& info = device.driver->info;
  check_types(gemm);
  for (const std::uint64_t size : {gemm.rows, gemm.columns, gemm.depth, gemm.batches}) {
    if (size == 0 || size > kMaxSize) {
      fail<ValueError>("gemm: expected sizes from 1 to ", kMaxSize, ", got ", size);
    }
  }
  if (left.lease().device.get() != &device || right.lease().device.get() != &device) {
    fail<ValueError>("gemm: expected buffers of ", info.name, ", got one of another device");
  }
  if (!result.writable()) {
    throw ValueError("gemm: expected a writable result, got wrapped read-only memory");
  }
  const Gemm::Layout dense{.pitch = gemm.columns, .batch_stride = gemm.rows * gemm.columns};
  const std::array<core::Operand, 4> operands = {
      matrices("left operand", left, gemm.element, gemm.left, gemm.batches, gemm.rows, gemm.depth,
               false),
      matrices("right operand", right, gemm.element, gemm.right, gemm.batches, gemm.depth,
               gemm.columns, false),
      matrices("result", result, gemm.result, dense, gemm.batches, gemm.rows, gemm.columns, true),
      Operand{nullptr, 0, sizeof gemm, false}};
  if (core::overlap(operands[0], operands[2]) || core::overlap(operands[1], operands[2])) {
    throw ValueError("gemm: expected a result apart from the operands, got an overlap");
  }
  return operands;
}

void vendor_gemm(const Gemm& gemm, const Buffer& left, const Buffer& right, const Buffer& result) {
  const auto operands = core::gemm_operands(gemm, left, right, result);
  core::Device& device = *result.lease().device;
  const DeviceInfo& info = device.driver->info;
  if (!info.features.contains("vendor_gemm")) {
    fail<ValueError>("gemm: expected a device with the vendor_gemm feature, got ", info.name);
  }

  std::byte bytes[(sizeof gemm + 15) / 16 * 16] = {};
  std::memcpy(bytes, &gemm, sizeof gemm);
  for (const Buffer* buffer : {&left, &right, &result}) device.initialise(buffer->lease());
  device.enqueue(
      {.command = {.kind = driver::Command::Kind::gemm}, .operands = operands, .bytes = bytes});
}

}  // namespace metalcore
