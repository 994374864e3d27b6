// Attention on the CPU: see attention.h. A thread has kQueries queries, and holds everything
// transposed, so that they lie along the vector lanes and the softmax needs no sum across lanes.
// Grid along x: blocks of queries.
// check: ELEMENT=float HEAD=8 EXTRAS=0
#include <metalcore/gemm/microkernel.h>
#include <metalcore/nn/attention.h>

using Panel = gemm::Panel<float>;
using Lanes = Panel::type;
enum : uint {
  kQueries = 32,
  kPanels = kQueries / Panel::columns,
  kColumns = Panel::columns,
  kKeys = 48,
  kPitch = HEAD + 16,  // Leaves room to round a row up to whole kMicroRows.
};

METAL_FUNC uint whole_strips(uint rows) {
  return gemm::divide_up(rows, gemm::kMicroRows) * gemm::kMicroRows;
}

METAL_FUNC void widen(thread float* to, device const ELEMENT* from, long stride, uint rows,
                      uint length) {
  for (ulong row = 0; row < whole_strips(rows); ++row, to += kPitch, from += stride) {
    ulong i = 0;
    if (row < rows) {
      for (; i < length; ++i) to[i] = float(from[i]);
    }
    for (; i < whole_strips(length); ++i) to[i] = 0;
  }
}

// One panel of queries.
struct alignas(64) Queries {
  Lanes features[HEAD * Panel::count];
  Lanes sums[kPitch * Panel::count];
  float largest[kColumns];
  float totals[kColumns];
  uint first;

  void load(const thread nn::Head& head, uint from) thread {
    first = from;
    thread float* const values = reinterpret_cast<thread float*>(features);
    for (uint i = 0; i < kColumns; ++i) {
      device const ELEMENT* const query =
          head.q + min(first + i, head.how.queries - 1) * head.how.q.row;
      for (ulong d = 0; d < head.how.depth; ++d) values[d * kColumns + i] = float(query[d]);
      largest[i] = -INFINITY;
      totals[i] = 0;
    }
    for (uint i = 0; i < whole_strips(head.how.value_depth) * Panel::count; ++i)
      sums[i] = Lanes(0.0f);
  }

  // Turns scores into weights, and brings what was summed before to the new reference.
  void soften(thread float* scores, uint count, uint value_depth) thread {
    float top[kColumns], reference[kColumns], fade[kColumns];
    for (uint i = 0; i < kColumns; ++i) top[i] = largest[i];
    for (ulong j = 0; j < count; ++j) {
#pragma unroll 1
      for (ulong i = 0; i < kColumns; ++i) {
        top[i] = scores[j * kColumns + i] > top[i] ? scores[j * kColumns + i] : top[i];
      }
    }
#pragma unroll 1
    for (ulong i = 0; i < kColumns; ++i) {
      reference[i] = nn::Head::reference(top[i]);
      fade[i] = nn::Head::weight(largest[i], reference[i]);
      largest[i] = top[i];
      totals[i] *= fade[i];
    }
    for (ulong j = 0; j < count; ++j) {
#pragma unroll 1
      for (ulong i = 0; i < kColumns; ++i) {
        scores[j * kColumns + i] = nn::Head::weight(scores[j * kColumns + i], reference[i]);
        totals[i] += scores[j * kColumns + i];
      }
    }
    thread float* const summed = reinterpret_cast<thread float*>(sums);
    for (ulong d = 0; d < value_depth; ++d) {
#pragma unroll 1
      for (ulong i = 0; i < kColumns; ++i) summed[d * kColumns + i] *= fade[i];
    }
  }

  void attend(const thread nn::Head& head, const thread float* keys, const thread float* values,
              uint start, uint count) thread {
    alignas(64) Lanes panel[kKeys * Panel::count];
    thread float* const scores = reinterpret_cast<thread float*>(panel);
    for (uint j = 0; j < count; j += gemm::kMicroRows) {
      gemm::multiply_panel<Panel::count, kPitch, 1>(panel + j * Panel::count, keys + j * kPitch,
                                                    features, head.how.depth, true);
    }
    const Lanes factor = Lanes(head.factor());
    for (ulong i = 0; i < count * Panel::count; ++i) panel[i] = panel[i] * factor;
    if ((EXTRAS && head.how.mask_kind) || !head.sees(first, start + count - 1)) {
      for (uint i = 0; i < kColumns; ++i) {
        for (uint j = 0; j < count; ++j)
          scores[j * kColumns + i] = head.masked(scores[j * kColumns + i], first + i, start + j);
      }
    }
    soften(scores, count, head.how.value_depth);
    if (head.drops()) {
      for (uint i = 0; i < count * kColumns; ++i)
        scores[i] = head.kept(scores[i], first + i % kColumns, start + i / kColumns);
    }
    for (uint d = 0; d < head.how.value_depth; d += gemm::kMicroRows) {
      gemm::multiply_panel<Panel::count, 1, kPitch>(sums + d * Panel::count, values + d, panel,
                                                    count, false);
    }
  }

  void store(const thread nn::Head& head) const thread {
    const thread float* const summed = reinterpret_cast<const thread float*>(sums);
    for (uint i = 0; i < kColumns && first + i < head.how.queries; ++i) {
      const float normaliser = head.normaliser(totals[i]);
      device ELEMENT* const row = head.out + (first + i) * head.how.out.row;
      for (ulong d = 0; d < head.how.value_depth; ++d)
        row[d] = ELEMENT(normaliser * summed[d * kColumns + i]);
    }
  }
};

kernel void attention(NN_ATTENTION_PARAMETERS) {
  const nn::Head head = NN_HEAD;
  const uint first = position.x * kQueries, last = min(first + kQueries, how.queries);
  const uint used = gemm::divide_up(last - first, kColumns), end = head.keys_for(last);
  Queries panels[kPanels];
  float keys[kKeys * kPitch], values[kKeys * kPitch];
  for (uint p = 0; p < used; ++p) panels[p].load(head, first + p * kColumns);
  for (uint start = 0; start < end; start += kKeys) {
    const uint count = min(uint(kKeys), end - start);
    widen(keys, head.k + start * how.k.row, how.k.row, count, how.depth);
    widen(values, head.v + start * how.v.row, how.v.row, count, how.value_depth);
    for (uint p = 0; p < used; ++p) panels[p].attend(head, keys, values, start, count);
  }
  for (uint p = 0; p < used; ++p) panels[p].store(head);
}
