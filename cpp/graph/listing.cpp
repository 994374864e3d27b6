#include "graph/listing.h"

#include <algorithm>

namespace metalcore::graph {
namespace {

/// Adds to `found` what `root` reaches, counting in `seen` the edges that lead to each.
void walk(Node* root, std::uint64_t mark, Vector<Node*>& found) {
  const auto visit = [&](Node* node) {
    if (std::exchange(node->mark, mark) == mark) return;
    node->seen = node->slot = 0;
    found.push_back(node);
  };
  std::size_t next = found.size();
  for (visit(root); next < found.size(); ++next) {
    for (const Ref& input : found[next]->inputs) visit(input.get()), ++input->seen;
  }
}

}  // namespace

Vector<CellRef> readers_of(Context& context, std::span<Node* const> nodes, std::uint64_t skipped) {
  std::unordered_map<const Node*, std::uint64_t> largest_read;
  for (const Node* node : nodes) largest_read[node] = node->nbytes;
  Vector<CellRef> readers;
  std::vector<const Node*> path;
  for (Cell* cell = context.first; cell; cell = cell->after) {
    if (cell->recording != this_thread.recording || cell->failed) continue;
    for (path = {cell->node.get()}; !path.empty();) {
      const Node* node = path.back();
      std::uint64_t largest = 0;
      if (!largest_read.contains(node) && !(node->role == Role::write && node->mark == skipped)) {
        for (const Ref& input : node->inputs) {
          const auto known = largest_read.find(input.get());
          if (known == largest_read.end()) {
            path.push_back(input.get());
          } else {
            largest = std::max(largest, known->second);
          }
        }
      }
      if (path.back() != node) continue;
      largest_read.try_emplace(node, largest);
      path.pop_back();
    }
    const std::uint64_t largest = largest_read[cell->node.get()];
    if (largest && largest >= cell->node->nbytes) readers.emplace_back(cell);
  }
  return readers;
}

Listing::Listing(Context& context, std::span<const CellRef> cells, Demand demand) {
  const std::uint64_t mark = next_serial();
  Vector<Node*> found;
  found.reserve(32);
  const auto add = [&](std::span<const CellRef> roots) {
    for (const CellRef& cell : roots) {
      if (cell->node->role == Role::data) continue;
      walk(cell->node.get(), mark, found);
      cell->node->slot = demand == Demand::bounded ? kAgain : kWanted;
    }
  };
  add(cells);
  if (demand == Demand::in_place && context.first != context.last) {
    Vector<Node*> overwritten;
    for (const Node* node : found) {
      if (node->role == Role::write) overwritten.push_back(node->inputs[0].get());
    }
    if (!overwritten.empty()) add(readers_of(context, overwritten, mark));
  }

  std::ranges::sort(found, {}, &Node::serial);
  nodes.reserve(found.size());
  facts.reserve(found.size());
  key.words.reserve(6 * found.size());
  for (Node* node : found) {
    unsigned fact = std::exchange(node->slot, static_cast<int>(nodes.size()));
    if (node->role == Role::number) fact |= kNumber;
    if (node->role == Role::data) fact |= kData;
    if (node->holder || node->users > node->seen) fact |= kKept;
    if (node->inlined && node->role != Role::data && !(fact & kWanted)) fact |= kAgain;
    if (node->home) fact |= kHomed | (node->home->lent() ? kLent : 0u);
    nodes.emplace_back(node);
    facts.push_back(fact);
    key.add(node->op), key.add(node->layout), key.add(node->dtype);
    key.add(fact | node->inputs.size() << 8);
    for (const Ref& input : node->inputs) key.add(input->slot);
  }
}

nb::object Listing::to_python() const {
  // From the key, since making objects may run Python, and that may change the nodes.
  const OwnedKey held(key);
  nb::list entries;
  for (auto word = held.words.begin(); word != held.words.end();) {
    PyObject* const op = Key::object_of(*word++);
    const nb::handle layout = Key::object_of(*word++);
    const nb::handle dtype = Key::object_of(*word++);
    const std::uint64_t head = *word++ >> 1;
    nb::list inputs;
    for (std::uint64_t count = head >> 8; count; --count) inputs.append(*word++ >> 1);
    entries.append(
        nb::make_tuple(nb::handle(op ? op : Py_None), layout, dtype, inputs, head & 0xff));
  }
  return entries;
}

}  // namespace metalcore::graph
