#include "program/products.h"

#include <array>

#include "core/gemm.h"

namespace metalcore::program {
namespace {

const char* msl_type(Scalar scalar) {
  return scalar == Scalar::float16    ? "half"
         : scalar == Scalar::bfloat16 ? "bfloat"
         : scalar == Scalar::float32  ? "float"
                                      : "double";
}

}  // namespace

void multiply(const Device& device, const Gemm& gemm, const Buffer& left, const Buffer& right,
              const Buffer& result) {
  if (device.has("vendor_gemm")) return vendor_gemm(gemm, left, right, result);
  core::gemm_operands(gemm, left, right, result);
  const CompileOptions types{{{"ELEMENT", msl_type(gemm.element)},
                              {"RESULT", msl_type(gemm.result)},
                              {"SUM", gemm.element == Scalar::float64 ? "double" : "float"}}};
  const Kernel kernel = device.compile("#include <metalcore/program/gemm.metal>\n", types)["gemm"];
  const auto start = [&](const Buffer& buffer, const Gemm::Layout& layout) {
    const std::uint64_t skipped = layout.offset * size_of(gemm.element);
    return buffer.slice(skipped, buffer.nbytes() - skipped);
  };
  const Gemm::Layout &a = gemm.left, &b = gemm.right;
  const std::array<std::uint64_t, 7> product{
      a.batch_stride, a.transposed ? 1 : a.pitch, a.transposed ? a.pitch : 1,
      b.batch_stride, b.transposed ? b.pitch : 1, b.transposed ? 1 : b.pitch,
      gemm.depth};
  kernel({start(left, a), start(right, b), result, Argument::of(product)},
         {.grid = Size3(gemm.columns, gemm.rows, gemm.batches), .overwrites = 0b100});
}

}  // namespace metalcore::program
