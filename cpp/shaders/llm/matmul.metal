// Weights times many vectors, on the engines of gemm.h, with weights decoded as they are staged.
//
// weights: [rows, columns] in FORMAT, with `columns` a multiple of 8. x: [tokens, columns] of
// ELEMENT, to which the weights are rounded too. The result goes to `out`, whose rows are `stride`
// apart; `steps` may hold kBias and kAccumulate. The grid is the engine's, for blocks of ROWS
// tokens and COLUMNS rows. By default that is 128 threads for each block of 64 x 64, in float16.
// check: FORMAT=Q4_0
#ifndef ENGINE
#define ENGINE GEMM_TILES
#define ELEMENT half
#define ROWS 64
#define COLUMNS 64
#define DEPTH 32
#define PART_ROWS 32
#define PART_COLUMNS 32
#define THREAD_BOUND 128
#endif
#define SUM float

#include <metalcore/gemm/gemm.h>
#include <metalcore/llm/product.h>

using Inputs = gemm::Strided<ELEMENT, true, 16 / sizeof(ELEMENT)>;

// An operand, as gemm/operands.h describes.
struct Weights {
  using Element = ELEMENT;
  using Line = uint;
  using Step = uint;
  enum : uint { along_depth = 1, width = Inputs::width };

  llm::Blocks blocks;
  uint outers;
  uint depths;

  Line line(uint outer) const thread {
    return min(outer, outers - 1) * (depths / llm::Format::size);
  }
  Step step(uint depth) const thread { return depth; }

  // With no branch, all of a thread's loads are under way at once.
  gemm::Run<Element, width> load(Line line, Step step) const thread {
    float4 values[2];
    llm::Decoder<llm::Format>::eight(blocks, line, min(step & ~7u, depths - 8), values);
#if ENGINE == GEMM_TILES
    const uint4 bits = uint4(as_type<uint2>(half4(values[0])), as_type<uint2>(half4(values[1])));
    return {bits & (step < depths ? ~0u : 0u)};
#else
    return {step < depths ? values[step / 4 % 2] : float4(0)};
#endif
  }
};

struct Results {
  enum : uint { width = 1 };

  device const float* bias;
  device float* out;
  uint stride;
  uint steps;

  bool rows_are_adjacent() const thread { return false; }
  long row(uint index) const thread { return long(index) * stride; }
  void store(long row, uint column, const thread float* sums) const thread {
    llm::store(sums[0], bias, out + row, column, steps);
  }
};

GEMM_KERNEL void matmul(device const uchar* weights, device const ELEMENT* x,
                        device const float* bias, device float* out, constant uint& rows,
                        constant uint& columns, constant uint& tokens, constant uint& stride,
                        constant uint& steps, uint3 position [[thread_position_in_grid]]) {
  const Inputs left = {x, columns, 1, tokens, columns};
  const Weights right = {llm::blocks_of(weights, rows * (columns / llm::Format::size)), rows,
                         columns};
  const Results results = {bias, out, stride, steps};
  const gemm::Product product = {tokens, rows, columns, columns, ROWS, COLUMNS, {}};
  GEMM_MULTIPLY(Inputs, Weights, left, right, results, product, position);
}
