// Attention for any GPU and any size of head: see attention.h. A thread sums kFeatures features of
// one query's result. Grid along x: queries, then pieces of the result.
// check: ELEMENT=half EXTRAS=1
#include <metalcore/nn/attention.h>

enum : uint { kFeatures = 32 };

kernel void attention(NN_ATTENTION_PARAMETERS) {
  const nn::Head head = NN_HEAD;
  const uint query = position.x % how.queries, first = position.x / how.queries * kFeatures;
  const uint last = how.value_depth - 1;
  device const ELEMENT* const features = head.q + query * how.q.row;
  float sums[kFeatures] = {}, largest = -INFINITY, total = 0;
  for (uint key = 0; key < head.keys_for(query + 1); ++key) {
    float score = 0;
    for (uint d = 0; d < how.depth; ++d)
      score += float(features[d]) * float(head.k[key * how.k.row + d]);
    score = head.masked(score * head.factor(), query, key);

    const float top = max(largest, score), reference = nn::Head::reference(top);
    const float fade = nn::Head::weight(largest, reference);
    float weight = nn::Head::weight(score, reference);
    largest = top;
    total = total * fade + weight;
    if (head.drops()) weight = head.kept(weight, query, key);
#pragma unroll
    for (uint i = 0; i < kFeatures; ++i) {
      sums[i] = sums[i] * fade + weight * float(head.v[key * how.v.row + min(first + i, last)]);
    }
  }
#pragma unroll
  for (uint i = 0; i < kFeatures; ++i) {
    if (first + i <= last)
      head.out[query * how.out.row + first + i] = ELEMENT(head.normaliser(total) * sums[i]);
  }
}
