// Attention on the CPU: see attention.h. A block is ROWS rows and one thread, which holds
// everything transposed, so that rows lie along the vector lanes and the softmax needs no sum
// across lanes.
// check: ELEMENT=float EXTRAS=0 PAGED=0 QUANTISED=0 HEAD=8 ROWS=32
#include <metalcore/attention/attention.h>
#include <metalcore/gemm/microkernel.h>

using Panel = gemm::Panel<float>;
using Lanes = Panel::type;
enum : uint {
  kColumns = Panel::columns,
  kPanels = ROWS / kColumns,
  kKeys = 48,
  kPitch = HEAD + 16,  // Leaves room to round a row up to whole kMicroRows.
  kRun = Panel::lanes > 1 ? 8 : 4,
};

#define ACROSS(name) _Pragma("unroll 1") for (ulong name = 0; name < kColumns; ++name)

METAL_FUNC uint whole_strips(uint rows) {
  return gemm::divide_up(rows, gemm::kMicroRows) * gemm::kMicroRows;
}

METAL_FUNC void widen(thread float* to, attention::Entries entries, uint start, uint rows,
                      uint length) {
  for (uint row = 0; row < whole_strips(rows); ++row, to += kPitch) {
    uint i = 0;
    if (row < rows) {
      const attention::Entry entry = entries[start + row];
      for (; i + kRun <= length; i += kRun)
        *reinterpret_cast<thread vec<float, kRun>*>(to + i) = entry.load<kRun>(i);
      for (; i < length; ++i) to[i] = entry[i];
    }
    for (; i < whole_strips(length); ++i) to[i] = 0;
  }
}

// One panel of rows.
struct alignas(64) Rows {
  Lanes features[HEAD * Panel::count];
  Lanes sums[kPitch * Panel::count];
  float largest[kColumns];
  float totals[kColumns];
  int begins[kColumns];
  int ends[kColumns];
  attention::Row rows[kColumns];

  void load(const thread attention::Block& block, uint first) thread {
    thread float* const values = reinterpret_cast<thread float*>(features);
    for (uint i = 0; i < kColumns; ++i) {
      rows[i] = block.row(first + i);
      device const ELEMENT* const query = block.query(rows[i]);
      for (ulong d = 0; d < block.how.depth; ++d) values[d * kColumns + i] = float(query[d]);
      largest[i] = -INFINITY;
      totals[i] = 0;
      begins[i] = int(rows[i].begin);
      ends[i] = int(rows[i].end);
    }
    for (uint i = 0; i < whole_strips(block.how.value_depth) * Panel::count; ++i)
      sums[i] = Lanes(0.0f);
  }

  // Most stretches of most masks change nothing, which vector code sees quickly.
  template <typename T>
  void apply(const thread attention::Block& block, thread float* scores, uint start,
             ulong count) const thread {
    const long step = block.how.mask.column;
    for (uint i = 0; i < kColumns; ++i) {
      device const T* const mask = block.mask_of<T>(rows[i]) + start * step;
      if (step != 1) {
        for (ulong j = 0; j < count; ++j)
          scores[j * kColumns + i] =
              attention::with_mask(scores[j * kColumns + i], mask[long(j) * step]);
        continue;
      }
      float added[kKeys];
      uint changes = 0;
      for (ulong j = 0; j < count; ++j) added[j] = attention::with_mask(0.0f, mask[j]);
      for (ulong j = 0; j < count; ++j) changes |= as_type<uint>(added[j]);
      if (!changes) continue;
      for (ulong j = 0; j < count; ++j) {
        // What a boolean mask hides may be NaN, so its bits are cleared first.
        const uint kept = sizeof(T) > 1 ? ~0u : ~uint(as_type<int>(added[j]) >> 31);
        scores[j * kColumns + i] =
            as_type<float>(as_type<uint>(scores[j * kColumns + i]) & kept) + added[j];
      }
    }
  }

  void mask(const thread attention::Block& block, thread float* scores, uint start,
            uint count) const thread {
    if (block.has_mask()) {
      const uint kind = block.how.mask.kind;
      if (kind == attention::kBooleanMask) apply<uchar>(block, scores, start, count);
      if (kind == attention::kElementMask) apply<ELEMENT>(block, scores, start, count);
      if (kind == attention::kFloatMask) apply<float>(block, scores, start, count);
    }
    if (start < rows[kColumns - 1].begin || start + count > rows[0].end) {
      for (ulong j = 0; j < count; ++j) {
        const int key = int(start + j);
        ACROSS(i) {
          const float score = scores[j * kColumns + i];
          scores[j * kColumns + i] = (key >= begins[i]) & (key < ends[i]) ? score : -INFINITY;
        }
      }
    }
  }

  // Turns scores into weights, and brings what was summed before to the new reference.
  void soften(thread float* scores, uint count, uint value_depth) thread {
    alignas(64) float top[kColumns], reference[kColumns], fade[kColumns], total[kColumns];
    ACROSS(i) top[i] = largest[i];
    for (ulong j = 0; j < count; ++j) {
      ACROSS(i) top[i] = attention::larger(top[i], scores[j * kColumns + i]);
    }
    ACROSS(i) {
      reference[i] = attention::reference(top[i]);
      fade[i] = attention::weight(largest[i], reference[i]);
      largest[i] = top[i];
      total[i] = totals[i] * fade[i];
    }
    for (ulong j = 0; j < count; ++j) {
      ACROSS(i) {
        scores[j * kColumns + i] = attention::weight(scores[j * kColumns + i], reference[i]);
        total[i] += scores[j * kColumns + i];
      }
    }
    ACROSS(i) totals[i] = total[i];
    const thread Lanes* const fades = reinterpret_cast<const thread Lanes*>(fade);
    for (ulong d = 0; d < value_depth; ++d) {
#pragma unroll
      for (uint i = 0; i < Panel::count; ++i) sums[d * Panel::count + i] *= fades[i];
    }
  }

  void attend(const thread attention::Block& block, const thread float* keys,
              const thread float* values, uint start, uint count) thread {
    if (start >= rows[kColumns - 1].end || start + count <= rows[0].begin) return;
    count = min(count, rows[kColumns - 1].end - start);
    alignas(64) Lanes panel[kKeys * Panel::count];
    thread float* const scores = reinterpret_cast<thread float*>(panel);
    for (uint j = 0; j < count; j += gemm::kMicroRows) {
      gemm::multiply_panel<Panel::count, kPitch, 1>(panel + j * Panel::count, keys + j * kPitch,
                                                    features, block.how.depth, true);
    }
    const Lanes factor = Lanes(block.how.factor);
    for (ulong i = 0; i < count * Panel::count; ++i) panel[i] = panel[i] * factor;
    if (block.is_capped()) {
      for (ulong j = 0; j < count; ++j)
        ACROSS(i) scores[j * kColumns + i] = block.capped(scores[j * kColumns + i]);
    }
    mask(block, scores, start, count);
    soften(scores, count, block.how.value_depth);
    if (block.drops()) {
      for (uint i = 0; i < count * kColumns; ++i)
        scores[i] = block.kept(scores[i], rows[i % kColumns], start + i / kColumns);
    }
    for (uint d = 0; d < block.how.value_depth; d += gemm::kMicroRows) {
      gemm::multiply_panel<Panel::count, 1, kPitch>(sums + d * Panel::count, values + d, panel,
                                                    count, false);
    }
  }

  void store(const thread attention::Block& block) const thread {
    const thread float* const summed = reinterpret_cast<const thread float*>(sums);
    for (uint i = 0; i < kColumns && rows[i].exists; ++i) {
      const attention::Result result = block.result(rows[i], largest[i], totals[i]);
      for (uint d = 0; d < block.how.value_depth; ++d) result.store(d, summed[d * kColumns + i]);
    }
  }
};

kernel void attention_panels(ATTENTION_PARAMETERS, ATTENTION_BY_THREAD) {
  const uint3 position = ATTENTION_THREAD;
  // Under a causal mask the last rows take longest, so they start first.
  const uint index = how.blocks - 1 - position.x;
  attention::Block block = ATTENTION_BLOCK(uint3(index, position.y, position.z));
  if (!block.take(gemm::divide(index, how.splits), ROWS)) return;
  const uint used = gemm::divide_up(block.rows, kColumns);
  Rows panels[kPanels];
  alignas(64) float keys[kKeys * kPitch], values[kKeys * kPitch];
  for (uint p = 0; p < used; ++p) panels[p].load(block, p * kColumns);
  for (uint start = block.begin; start < block.end; start += kKeys) {
    const uint count = min(uint(kKeys), block.end - start);
    widen(keys, block.keys, start, count, how.depth);
    widen(values, block.values, start, count, how.value_depth);
    for (uint p = 0; p < used; ++p) panels[p].attend(block, keys, values, start, count);
  }
  for (uint p = 0; p < used; ++p) panels[p].store(block);
}
