// Weights times many vectors, on the engines of gemm.h, with weights decoded as they are staged.
//
// weights: [product.columns, product.depth] in FORMAT, with a depth that is a multiple of 8.
// x: [product.rows, product.depth] of ELEMENT, to which the weights are rounded too.
//
// With ROUTED, `weights` holds `routing.x` experts, and the product's rows are the places in the
// tiles of `groups` (see routes.metal), each as high as a block. Place p takes row `p / routing.y`
// of x, and gives row p of the result.
// clang-format off
// check: FORMAT=Q4_0 ELEMENT=half SUM=float RESULT=float RESULT_WIDTH=4 ENGINE=4 ROWS=64 COLUMNS=64 DEPTH=32 PART_ROWS=32 PART_COLUMNS=32 THREAD_BOUND=128
// check: FORMAT=MXFP4 REPACKED=1 ROUTED=1 ELEMENT=half SUM=float RESULT=float RESULT_WIDTH=4 ENGINE=4 ROWS=64 COLUMNS=64 DEPTH=32 PART_ROWS=32 PART_COLUMNS=32 THREAD_BOUND=128
// clang-format on
#include <metalcore/gemm/gemm.h>
#include <metalcore/gemm/results.h>
#include <metalcore/llm/formats.h>

using Vectors = gemm::Strided<ELEMENT, true, 16 / sizeof(ELEMENT)>;

// An operand, as gemm/operands.h describes.
template <typename F, bool IsDense = F::dense>
struct WeightsOf {
  using Element = ELEMENT;
  using Line = uint;
  using Step = uint;
  enum : uint { along_depth = 1, width = Vectors::width };

  llm::Blocks blocks;
  uint first;
  uint outers;
  uint depths;

  Line line(uint outer) const thread {
    return (first + min(outer, outers - 1)) * (depths / F::size);
  }
  Step step(uint depth) const thread { return depth; }

  // With no branch, all of a thread's loads are under way at once.
  gemm::Run<Element, width> load(Line line, Step step) const thread {
    float4 values[2];
    llm::Decoder<F>::eight(blocks, line, min(step & ~7u, depths - 8), values);
#if ENGINE == GEMM_TILES
    const uint4 bits(as_type<uint2>(half4(values[0])), as_type<uint2>(half4(values[1])));
    return {bits & (step < depths ? ~0u : 0u)};
#else
    return {step < depths ? values[step / 4 % 2] : float4(0)};
#endif
  }
};

using Weights = WeightsOf<llm::Format>;

#if ENGINE == GEMM_TILES
namespace gemm {

// For quantised weights a thread takes 16 or 32 neighbours, which share their loads and their
// scales, and keeps them as codes until it stages them.
template <typename F, uint Outer, uint Depth, uint Threads>
struct Stager<WeightsOf<F, false>, Outer, Depth, Threads> {
  using Rows = StagedRows<ELEMENT, Depth, false>;
  enum : uint {
    along_depth = 1,
    size = Outer * Rows::pitch,
    length = Outer * Depth / Threads,
    count = length / 16,
  };
  static_assert(length == 16 || length == 32, "a thread's weights must lie in one block");

  uint row, along, line;
  uint4 codes[count];
  half2 affines[count];
  bool inside;

  Stager(const thread WeightsOf<F>& weights, uint outer, uint index) thread
      : row(index / (Depth / length)),
        along(index % (Depth / length) * length),
        line(weights.line(outer + row)) {}

  void fetch(const thread WeightsOf<F>& weights, uint depth) thread {
    const uint column = min(depth + along, weights.depths - length) & ~(length - 1);
    const uint block = line + column / F::size;
#pragma unroll
    for (uint i = 0; i < count; ++i) {
      const llm::Blocks blocks = {weights.blocks.data, weights.blocks.plane, i ? 0 : 256 / F::size};
      const uint at = column % F::size | 16 * i;
      codes[i] = F::template codes<uint4>(blocks, block, at);
      affines[i] = half2(F::affine(blocks, block, at));
    }
    inside = depth + along < weights.depths;
  }

  void put(threadgroup ELEMENT* piece) const thread {
    using Decoder = llm::Decoder<F>;
    threadgroup uint4* const to =
        reinterpret_cast<threadgroup uint4*>(piece + Rows::offset(row, along));
#pragma unroll
    for (uint i = 0; i < count; ++i) {
      const half2 affine = inside ? affines[i] : half2(0);
      to[2 * i] = Decoder::halves_of(uint2(codes[i].x, codes[i].y), affine);
      to[2 * i + 1] = Decoder::halves_of(uint2(codes[i].z, codes[i].w), affine);
    }
  }
};

}  // namespace gemm
#endif

#if ROUTED

#if ENGINE == GEMM_TILES
enum : uint { kThreads = THREAD_BOUND };
#else
enum : uint { kThreads = 1 };
#endif

// The places of one tile, by the product's row.
struct Places {
  device const uint* places;
  uint top;
  uint size;

  uint at(uint row) const thread { return places[min(row - top, size - 1)]; }
};

struct Inputs {
  using Element = ELEMENT;
  using Line = Vectors::Line;
  using Step = Vectors::Step;
  enum : uint { along_depth = 1, width = Vectors::width };

  Vectors vectors;
  Places places;
  uint share;

  Line line(uint outer) const thread { return vectors.line(places.at(outer) / share); }
  Step step(uint depth) const thread { return vectors.step(depth); }
  gemm::Run<Element, width> load(Line line, Step step) const thread {
    return vectors.load(line, step);
  }
};

template <typename Inner>
struct Scattered {
  enum : uint { width = Inner::width };

  Inner inner;
  Places places;

  bool rows_are_adjacent() const thread { return false; }
  long row(uint index) const thread {
    return places.at(index) == ~0u ? -1 : inner.row(places.at(index));
  }
  void store(long row, uint column, const thread float* sums) const thread {
    if (row >= 0) inner.store(row, column, sums);
  }
};

GEMM_KERNEL void matmul(device const uchar* weights, device const ELEMENT* x,
                        device const uint* groups, constant uint3& routing,
                        constant gemm::Product& product, GEMM_RESULT_PARAMETERS,
                        GEMM_POSITION_PARAMETERS) {
  const uint3 position = GEMM_POSITION;
  const uint top = gemm::block_of(product, position.x / kThreads, 0).row;
  groups += top + top / product.block_rows;
  if (groups[0] == ~0u) return;
  const Places places = {groups + 1, top, product.block_rows};
  const uint rows = product.columns, depth = product.depth;
  const Inputs left = {{x, depth, 1, routing.z, depth}, places, routing.y};
  const Weights right = {llm::blocks_of(weights, routing.x * rows * (depth / llm::Format::size)),
                         groups[0] * rows, rows, depth};
  const auto inner = GEMM_RESULT(0, 0);
  const Scattered<decltype(inner)> store = {inner, places};
  GEMM_MULTIPLY(Inputs, Weights, left, right, store, product, position);
}

#else

GEMM_KERNEL void matmul(device const uchar* weights, device const ELEMENT* x,
                        constant gemm::Product& product, GEMM_RESULT_PARAMETERS,
                        GEMM_POSITION_PARAMETERS) {
  const uint3 position = GEMM_POSITION;
  const uint rows = product.columns, depth = product.depth;
  const Vectors left = {x, depth, 1, product.rows, depth};
  const Weights right = {llm::blocks_of(weights, rows * (depth / llm::Format::size)), 0, rows,
                         depth};
  const auto store = GEMM_RESULT(position.y, 0);
  GEMM_MULTIPLY(Vectors, Weights, left, right, store, product, position);
}

#endif
