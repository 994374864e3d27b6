// Attention for any GPU and any size of head: see attention.h. A block is one thread, which sums
// kFeatures features of one row's result. Blocks: rows, then pieces of the result.
// check: ELEMENT=half EXTRAS=1 PAGED=0 QUANTISED=0
#include <metalcore/attention/attention.h>

enum : uint { kFeatures = 32 };

kernel void attention_rows(ATTENTION_PARAMETERS, ATTENTION_BY_THREAD) {
  const uint3 position = ATTENTION_THREAD;
  attention::Block block = ATTENTION_BLOCK(position);
  const uint index = gemm::divide(position.x, how.splits), rows = how.queries * how.group.value;
  block.take_heads(index % rows, 1);
  const attention::Row row = block.row(0);
  const uint first = index / rows * kFeatures, last = how.value_depth - 1;
  device const ELEMENT* const query = block.query(row);
  float sums[kFeatures] = {}, largest = -INFINITY, total = 0;
  for (uint at = block.begin; at < block.end; ++at) {
    const attention::Entry key = block.keys[at], value = block.values[at];
    float score = 0;
    for (uint d = 0; d < how.depth; ++d) score += float(query[d]) * key[d];
    score = block.score(score, row, at);

    const float top = max(largest, score), reference = attention::reference(top);
    const float fade = attention::weight(largest, reference);
    float weight = attention::weight(score, reference);
    largest = top;
    total = total * fade + weight;
    if (block.drops()) weight = block.kept(weight, row, at);
#pragma unroll
    for (uint i = 0; i < kFeatures; ++i)
      sums[i] = sums[i] * fade + weight * value[min(first + i, last)];
  }
  const attention::Result result = block.result(row, largest, total, first == 0);
#pragma unroll
  for (uint i = 0; i < kFeatures; ++i) {
    if (first + i <= last) result.store(first + i, sums[i]);
  }
}
