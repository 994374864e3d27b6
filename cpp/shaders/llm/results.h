// Where a product's sums go: to `out`, or to an epilogue that compiler/epilogues.py has written
// before the shader.
#pragma once

#include <metal_stdlib>
using namespace metal;

namespace llm {

#ifdef EPILOGUE
#define LLM_RESULT_PARAMETERS EPILOGUE_PARAMETERS
#define LLM_RESULTS llm::Results EPILOGUE
using Results = metalcore::array::Epilogue;

METAL_FUNC void store_result(Results to, long place, uint column, float sum) {
  to.store<1>(place, column, &sum);
}
#else
#define LLM_RESULT_PARAMETERS device float* out
#define LLM_RESULTS out
using Results = device float*;

METAL_FUNC void store_result(Results to, long place, uint, float sum) { to[place] = sum; }
#endif

}  // namespace llm
