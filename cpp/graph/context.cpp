#include "graph/context.h"

#include <algorithm>

namespace metalcore::graph {
namespace {

constexpr std::uint64_t kEnoughNodes = 256, kMostNodes = 1280, kMostNodesInJit = 1 << 14;
constexpr std::uint64_t kEnoughWork = 4 << 20;
constexpr std::uint64_t kMostRetained = 128 << 20, kMostRetainedInJit = 1 << 30;
/// In nodes, where a program counts for a few more than it has.
constexpr std::size_t kProgramCapacity = 1 << 15;

}  // namespace

bool Bounds::reached(const Context& context, bool in_jit) {
  left_nodes_ = std::min(left_nodes_, context.pending_nodes);
  left_bytes_ = std::min(left_bytes_, context.retained_bytes);
  const std::uint64_t nodes = context.pending_nodes - left_nodes_;
  const std::uint64_t retained = context.retained_bytes - left_bytes_;
  if (in_jit) return nodes >= kMostNodesInJit || retained >= kMostRetainedInJit;
  if (nodes == 0) made_ = work_ = 0;
  if (retained >= kMostRetained) return true;
  if (recent_ == cut_ && made_ >= period_ && (nodes >= kEnoughNodes || work_ >= kEnoughWork)) {
    return true;
  }
  const bool read_is_due = made_ < period_ && period_ < kMostNodes;
  if (nodes >= kEnoughNodes && recent_ == best_cut_ && context.pending_bytes <= best_bytes_ &&
      !read_is_due) {
    cut_ = best_cut_;
    period_ = kEnoughNodes;
    return true;
  }
  if (nodes >= kEnoughNodes / 4 && context.pending_bytes < best_bytes_) {
    best_bytes_ = context.pending_bytes;
    best_cut_ = recent_;
  }
  if (nodes < kMostNodes) return false;
  cut_ = best_cut_;
  period_ = kEnoughNodes;
  return true;
}

void Bounds::restart(const Context& context, bool asked) {
  if (asked && made_ && recent_ != cut_) cut_ = recent_, period_ = made_;
  if (!asked) left_nodes_ = context.pending_nodes, left_bytes_ = context.retained_bytes;
  made_ = work_ = 0;
  best_bytes_ = -1;
}

Context::Context(nb::handle python_device, const Device& core, nb::handle buffer_class,
                 nb::handle plan)
    : owner(nb::borrow(python_device)),
      buffer_type(nb::borrow(buffer_class)),
      planner(nb::borrow(plan)),
      device(core),
      programs(kProgramCapacity) {
  contexts.push_back(this);
}

Context::~Context() { std::erase(contexts, this); }

nb::object Context::to_python(const Buffer& buffer) const {
  static PyObject* const device_name = PyUnicode_InternFromString("device");
  static PyObject* const dtype_name = PyUnicode_InternFromString("_dtype");
  const Buffer held = buffer;
  nb::object result = nb::inst_alloc(buffer_type);
  new (nb::inst_ptr<Buffer>(result)) Buffer(held);
  nb::inst_mark_ready(result);
  nb::setattr(result, device_name, owner);
  nb::setattr(result, dtype_name, Py_None);
  return result;
}

Turn::Turn(Context& context) : context_(context) {
  const auto self = std::this_thread::get_id();
  while (context.depth && context.runner != self) {
    {
      const nb::gil_scoped_release released;
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
  context.runner = self;
  ++context.depth;
}

}  // namespace metalcore::graph
