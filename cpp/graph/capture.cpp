// A function's whole graph with no value computed, for `export`.
#include <algorithm>

#include "bindings/bindings.h"
#include "graph/trace.h"

namespace metalcore::graph {
namespace {

/// Traces `function`, which gets a cell for each (layout, dtype) of `inputs` and returns cells.
///
/// Gives the nodes in order, each as (op, layout, dtype, inputs, content), where the content of a
/// number is its bytes and that of data its buffer; the place of each returned cell's node; and for
/// each input, then each array that the function captured, (cell, first place, last place).
nb::tuple capture(Context& context, const nb::list& inputs, nb::handle function) {
  Trace trace(true);
  Vector<CellRef> given;
  Vector<Ref> placeholders;
  nb::list arguments;
  for (const nb::handle input : inputs) {
    const nb::object layout = input[0], dtype = input[1];
    const auto nbytes = nb::cast<std::uint64_t>(layout.attr("size")) *
                        nb::cast<std::uint64_t>(dtype.attr("itemsize"));
    placeholders.push_back(lone_node(context, {Role::placeholder, {}, layout, dtype, nbytes}));
    arguments.append(nb::handle(given.emplace_back(new_cell(context, placeholders.back()))));
  }
  Vector<Ref> results;
  const nb::list returned(function(arguments));
  for (const nb::handle cell : returned) {
    if (!PyObject_TypeCheck(cell.ptr(), cell_type)) throw nb::type_error("expected cells");
    results.push_back(resolved(*reinterpret_cast<Cell*>(cell.ptr())).node);
  }
  Vector<CellRef> originals(given);
  for (std::size_t i = 0; i < trace.cells.size(); ++i) {
    originals.push_back(trace.cells[i]);
    given.push_back(trace.stand_ins[i]);
    placeholders.push_back(trace.placeholders[i]);
  }

  const std::uint64_t mark = next_serial();
  Vector<Ref> nodes;
  const auto visit = [&](const Ref& node) {
    if (std::exchange(node->mark, mark) != mark) nodes.push_back(node);
  };
  for (const Ref& node : results) visit(node);
  for (std::size_t i = 0; i < given.size(); ++i) visit(placeholders[i]), visit(given[i]->node);
  for (std::size_t next = 0; next < nodes.size(); ++next) {
    if (&nodes[next]->context != &context) {
      throw nb::value_error("export: expected arrays on one device, got some on another");
    }
    for (const Ref& input : nodes[next]->inputs) visit(input);
  }
  std::ranges::sort(nodes, {}, [](const Ref& node) { return node->serial; });
  std::unordered_map<const Node*, std::size_t> places;
  for (const Ref& node : nodes) places.emplace(node.get(), places.size());

  nb::list entries, outputs, arrays;
  for (const Ref& node : nodes) {
    nb::list sources;
    for (const Ref& input : node->inputs) sources.append(places.at(input.get()));
    nb::object content = nb::none();
    if (node->role == Role::data) content = context.to_python(*node->data);
    if (node->role == Role::number)
      content = nb::bytes(node->number.bytes.data(), node->number.width);
    entries.append(nb::make_tuple(node->op.is_valid() ? node->op : nb::none(), node->layout,
                                  node->dtype, nb::tuple(sources), content));
  }
  for (const Ref& node : results) outputs.append(places.at(node.get()));
  for (std::size_t i = 0; i < given.size(); ++i) {
    arrays.append(nb::make_tuple(nb::handle(originals[i]), places.at(placeholders[i].get()),
                                 places.at(given[i]->node.get())));
  }
  return nb::make_tuple(entries, outputs, arrays);
}

}  // namespace
}  // namespace metalcore::graph

void metalcore::bindings::bind_capture(nb::module_& module) {
  module.def("capture", graph::capture);
  module.attr("Untraceable") = nb::handle(graph::untraceable);
}
