// Batched products of complex matrices, as real ones of twice the depth and columns. A left element
// a + bi is the row (a, b), and a right one c + di the square (c, d; -d, c). The product and the
// destination count reals; offsets and layouts count complex numbers. The grid is gemm.h's.
// clang-format off
// check: ELEMENT=metalcore::f64 SUM=metalcore::f64 RESULT=metalcore::f64 RESULT_WIDTH=1 LEFT_ALONG_DEPTH=1 RIGHT_ALONG_DEPTH=0 METALCORE_EMULATE_FLOAT64=1 ENGINE=5 ROWS=64 THREAD_BOUND=256
// clang-format on
#include <metalcore/float64.h>
#include <metalcore/gemm/gemm.h>
#include <metalcore/gemm/results.h>

// An operand (operands.h) whose complex numbers each take `Lines` lines and two steps.
template <bool AlongDepth, uint Lines>
struct ComplexParts {
  using Element = ELEMENT;
  enum : uint { along_depth = AlongDepth, width = 1 };

  struct Line {
    device const Element* start;
    uint part;
  };
  struct Step {
    long offset;
    uint part;
    bool inside;
  };

  device const Element* data;
  long outer_stride;
  long depth_stride;
  uint outers;
  uint depths;

  static ComplexParts of(device const Element* data, long offset, gemm::Layout layout,
                         gemm::Product product, uint outers, uint batch) {
    return {data + 2 * (offset + gemm::batch_offset(product, layout, batch)), 2 * layout.outer,
            2 * layout.depth, outers, product.depth};
  }

  Line line(uint outer) const thread {
    return {data + min(outer, outers - 1) / Lines * outer_stride, outer % Lines};
  }
  Step step(uint depth) const thread {
    return {depth / 2 * depth_stride, depth % 2, depth < depths};
  }
  gemm::Run<Element, 1> load(Line line, Step step) const thread {
    if (!step.inside) return gemm::Run<Element, 1>::zeros();
    const Element value = line.start[step.offset + (line.part ^ step.part)];
    return {Lines == 2 && step.part > line.part ? -value : value};
  }
};

using LeftParts = ComplexParts<LEFT_ALONG_DEPTH, 1>;
using RightParts = ComplexParts<RIGHT_ALONG_DEPTH, 2>;

GEMM_KERNEL void complex_matmul(device const ELEMENT* a, constant long& a_offset,
                                constant gemm::Layout& a_layout, device const ELEMENT* b,
                                constant long& b_offset, constant gemm::Layout& b_layout,
                                constant gemm::Product& product, GEMM_RESULT_PARAMETERS,
                                GEMM_POSITION_PARAMETERS) {
  const uint3 position = GEMM_POSITION;
  const auto left = LeftParts::of(a, a_offset, a_layout, product, product.rows, position.z);
  const auto right = RightParts::of(b, b_offset, b_layout, product, product.columns, position.z);
  const auto store = GEMM_RESULT(position.y, position.z);
  GEMM_MULTIPLY(LeftParts, RightParts, left, right, store, product, position);
}
