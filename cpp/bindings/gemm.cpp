#include "metalcore/gemm.h"

#include <nanobind/stl/tuple.h>

#include "bindings/bindings.h"

namespace metalcore::bindings {

void bind_gemm(nb::module_& module) {
  using Size = std::uint64_t;
  using Layout = std::tuple<Size, Size, Size, bool>;
  module.def("vendor_gemm",
             [](std::tuple<std::uint8_t, std::uint8_t> types,
                std::tuple<Size, Size, Size, Size> sizes, const Buffer& left, Layout left_layout,
                const Buffer& right, Layout right_layout, const Buffer& result) {
               const auto layout = [](Layout from) {
                 const auto [offset, pitch, batch_stride, transposed] = from;
                 return Gemm::Layout{offset, pitch, batch_stride, transposed};
               };
               const auto [rows, columns, depth, batches] = sizes;
               vendor_gemm({Scalar{std::get<0>(types)}, Scalar{std::get<1>(types)}, rows, columns,
                            depth, batches, layout(left_layout), layout(right_layout)},
                           left, right, result);
             });
}

}  // namespace metalcore::bindings
