// Weights times many vectors, on the engines of gemm.h, with weights decoded as they are staged.
//
// weights: [rows, columns] in FORMAT, with `columns` a multiple of 8. x: [tokens, columns]. The
// result goes to `out`, whose rows are `stride` apart; `steps` may hold kBias and kAccumulate.
// Both operands are rounded to ELEMENT. The grid is the engine's, for blocks of `block` tokens
// and rows.
// check: FORMAT=Q4_0 ELEMENT=half SUM=float ENGINE=4 ROWS=64 COLUMNS=64 DEPTH=32 PART_ROWS=32
// PART_COLUMNS=32
#include <metalcore/gemm/gemm.h>
#include <metalcore/llm/product.h>

using Run = gemm::Run<ELEMENT, 16 / sizeof(ELEMENT)>;

// Rows of weights in format F, as an operand of gemm/operands.h.
template <typename F>
struct Decoded {
  using Element = ELEMENT;
  using Line = uint;
  using Step = uint;
  enum : uint { along_depth = 1, width = 16 / sizeof(Element) };

  llm::Blocks blocks;
  uint outers;
  uint depths;

  Line line(uint outer) const { return min(outer, outers - 1) * (depths / F::size); }
  Step step(uint depth) const { return depth; }

  Run load(Line line, Step step) const {
    Run run = Run::zeros();
    if (step >= depths) return run;
#if ENGINE == GEMM_TILES
    float4 values[2];
    llm::Decoder<F>::eight(blocks, line, step, values);
    if (is_same_v<F, llm::F32>) {
      for (uint i = 0; i < 2; ++i) values[i] = clamp(values[i], -65504.0f, 65504.0f);
    }
    run.bits = uint4(as_type<uint2>(half4(values[0])), as_type<uint2>(half4(values[1])));
#else
#pragma unroll
    for (uint i = 0; i < width; ++i) run.set(i, llm::Decoder<F>::one(blocks, line, step + i));
#endif
    return run;
  }
};

struct Results {
  enum : uint { width = 1 };

  device const float* bias;
  device float* out;
  uint stride;
  uint steps;

  bool rows_are_adjacent() const { return false; }
  long row(uint index) const { return long(index) * stride; }
  void store(long row, uint column, const thread float* sums) const {
    llm::store(sums[0], bias, out + row, column, steps);
  }
};

using Inputs = Decoded<llm::F32>;
using Weights = Decoded<llm::Format>;

GEMM_KERNEL void matmul(device const uchar* weights, device const uchar* x,
                        device const float* bias, device float* out, constant uint& rows,
                        constant uint& columns, constant uint& tokens, constant uint& stride,
                        constant uint& steps, constant uint2& block,
                        uint3 position [[thread_position_in_grid]]) {
  const Inputs left = {{x, 0}, tokens, columns};
  const Weights right = {llm::blocks_of(weights, rows * (columns / llm::Format::size)), rows,
                         columns};
  const Results results = {bias, out, stride, steps};
  const gemm::Product product = {tokens, rows, columns, columns, block.x, block.y, {}};
  GEMM_MULTIPLY(Inputs, Weights, left, right, results, product, position);
}
