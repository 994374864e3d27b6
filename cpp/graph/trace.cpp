#include "graph/trace.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace metalcore::graph {
namespace {

/// In serials. A longer loop is left to its Python, since its recipe would fill the cache.
constexpr std::uint64_t kLongestWithCuts = 1 << 18;

template <class T>
bool put(T value, Number& number) {
  std::memcpy(number.bytes.data(), &value, number.width = sizeof value);
  return true;
}

template <class T>
bool put_integer(long long value, Number& number) {
  return std::in_range<T>(value) && put(static_cast<T>(value), number);
}

}  // namespace

void stop_trace() {
  if (!this_thread.trace) {
    throw nb::value_error(
        "jit: expected a pure function with pure=True, got an array that one kept");
  }
  PyErr_SetNone(untraceable);
  throw nb::python_error();
}

bool Conversion::quickly(PyObject* value, Number& number) const {
  double real;
  if (PyLong_CheckExact(value)) {
    int overflow;
    const long long whole = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow) return false;
    if (code == 'i') return put_integer<std::int32_t>(whole, number);
    if (code == 'l') return put_integer<std::int64_t>(whole, number);
    real = static_cast<double>(whole);
  } else if (PyFloat_CheckExact(value)) {
    real = PyFloat_AS_DOUBLE(value);
  } else {
    return false;
  }
  return code == 'd' ? put(real, number) : code == 'f' && put(static_cast<float>(real), number);
}

Number Conversion::operator()(nb::handle value) const {
  Number number;
  if (quickly(value.ptr(), number)) return number;
  const auto bytes = nb::cast<nb::bytes>(pack(value));
  number.width = static_cast<std::uint8_t>(std::min(bytes.size(), number.bytes.size()));
  std::memcpy(number.bytes.data(), bytes.data(), number.width);
  return number;
}

CellRef Trace::stand_in(Cell& cell) {
  const Node& node = *cell.node;
  const Kind kind{Role::placeholder, {}, node.layout, node.dtype, node.nbytes};
  cells.emplace_back(&cell);
  placeholders.push_back(lone_node(*cell.context, kind));
  return stand_ins.emplace_back(new_cell(*cell.context, placeholders.back()));
}

void Trace::cut() {
  sees_tapes = true;
  if (cuts.emplace_back(next_serial()) - serial > kLongestWithCuts) stop_trace();
}

bool beside_trace(std::span<Cell* const> cells) {
  return this_thread.trace && !this_thread.trace->captures && !cells.empty() &&
         std::ranges::none_of(cells, &Cell::trace);
}

Cell& resolved(Cell& cell) {
  Trace* const trace = this_thread.trace;
  if (cell.trace == (trace ? trace->serial : 0)) return cell;
  if (cell.trace || !trace->captures) stop_trace();
  for (std::size_t i = trace->argument_count; i < trace->cells.size(); ++i) {
    if (trace->cells[i].get() == &cell) return *trace->stand_ins[i];
  }
  return *trace->stand_in(cell);
}

void require_values(const Cell& cell) {
  if (cell.trace || (this_thread.trace && this_thread.trace->captures)) stop_trace();
}

void bind_trace(nb::module_& module) {
  module.def("sees_tapes", [] {
    if (this_thread.trace) this_thread.trace->sees_tapes = true;
  });
  module.def("cut_trace", [] {
    if (this_thread.trace) this_thread.trace->cut();
  });
  module.def("untraced", [](nb::handle function) {
    const Untraced untraced;
    return function();
  });
  module.def("supplied", [](nb::object supplier, int count) -> nb::object {
    Trace* const trace = this_thread.trace;
    if (!trace) return supplier();
    trace->suppliers.push_back(std::move(supplier));
    nb::list numbers;
    while (count--) numbers.append(trace->pass(reinterpret_cast<PyObject*>(&PyFloat_Type)));
    return numbers;
  });
}

}  // namespace metalcore::graph
