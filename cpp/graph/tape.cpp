#include "graph/tape.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "graph/evaluate.h"
#include "graph/loans.h"
#include "graph/trace.h"

namespace metalcore::graph {
namespace {

/// In a mask of the values that a derivative reads, whose lower bits are the inputs.
constexpr std::int64_t kResult = std::int64_t{1} << 62;

bool is_inexact(const Node& node) {
  const char kind = nb::cast<char>(node.dtype.attr("kind"));
  return kind != 'b' && kind != 'i' && kind != 'u';
}

bool is_view(const Node& node) {
  return node.op.is_valid() && node.op.type().is(node.layout.type());
}

Kind copy_kind(const Node& node) {
  return {Role::computed, nb::borrow(copy_op), node.layout, node.dtype, node.nbytes};
}

bool reaches_lent(Node* root) {
  std::unordered_set<const Node*> seen{root};
  for (std::vector<Node*> stack{root}; !stack.empty();) {
    const Node* node = stack.back();
    stack.pop_back();
    if (node->home && node->home->lent()) return true;
    for (const Ref& input : node->inputs) {
      if (seen.insert(input.get()).second) stack.push_back(input.get());
    }
  }
  return false;
}

std::uint64_t current_trace() { return this_thread.trace ? this_thread.trace->serial : 0; }

}  // namespace

/// As a user, it keeps the node's memory from being written.
class Saved {
 public:
  Saved() = default;
  /// Of a view of most of a value, it keeps that value, so that the view is never stored.
  Saved(Node* node, nb::object at = {}) : node_(node), at_(std::move(at)) {
    if (!at_.is_valid() && is_view(*node) && 2 * node->nbytes >= node->inputs[0]->nbytes) {
      at_ = node->op;
      node_ = node->inputs[0];
    }
    ++node_->users;
  }
  Saved(Saved&& other) noexcept = default;
  Saved& operator=(Saved other) noexcept {
    return std::swap(node_, other.node_), std::swap(at_, other.at_), *this;
  }
  ~Saved() {
    if (node_) --node_->users;
  }
  Node* get() const { return node_.get(); }
  /// The layout to read it at, if not its own.
  const nb::object& at() const { return at_; }

 private:
  Ref node_;
  nb::object at_;
};

class Tape {
 public:
  Tape(bool differentiates, nb::dict reads, nb::object refuse)
      : differentiates_(differentiates), reads_(std::move(reads)), refuse_(std::move(refuse)) {}

  bool differentiates() const { return differentiates_; }
  Tape(const Tape&) = delete;
  ~Tape() { stop(); }

  void start() {
    end_shadows();
    since_ = next_serial();
    tapes.push_back(this);
  }
  void stop() { std::erase(tapes, this); }
  int size() const { return static_cast<int>(entries_.size()); }

  /// The entry of a node that it follows, or -1.
  int place_of(const Node& node) const {
    const auto found = places_.find(node.serial);
    return found != places_.end() && entries_[found->second].followed ? found->second : -1;
  }

  /// Whether an equal node was made before its inputs were followed, and so stands for a constant.
  bool is_stale(const Node& node) const {
    return node.serial < since_ &&
           std::ranges::any_of(node.inputs, [&](const Ref& in) { return place_of(*in) >= 0; });
  }

  void note(Node& node) {
    std::int64_t followed = 0;
    bool carries = false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (place_of(*node.inputs[i]) < 0) continue;
      followed |= std::int64_t{1} << i;
      // A float's bits are followed, so that making a float of them again is an error.
      carries |= is_view(node) || (node.role == Role::write && !i) || !is_inexact(*node.inputs[i]);
    }
    if (!followed || places_.contains(node.serial)) return;
    const auto reads = differentiates_ ? reads_of(node, followed) : 0;
    if (!reads || (differentiates_ && !carries && !is_inexact(node))) return;

    std::vector<int> inputs, needs;
    for (const Ref& input : node.inputs) {
      const auto found = places_.find(input->serial);
      const int place = found == places_.end() ? add(*input, false) : found->second;
      const bool constant = !entries_[place].followed;
      const bool needed = !constant && *reads >> inputs.size() & 1;
      inputs.push_back(place);
      if (needed) needs.push_back(place);
      if (constant || (floor < 0 ? needed : place < floor)) keep(place, *input);
    }
    const int place = add(node, true);
    if (*reads & kResult) needs.push_back(place);
    if (*reads & kResult && floor < 0) keep(place, node);
    entries_[place].op = node.op;
    entries_[place].inputs = std::move(inputs);
    entries_[place].needs = std::move(needs);
  }

  /// Follows a value from now on, wherever it is used.
  int watch(Cell& cell) {
    Node& node = *resolved(cell).current();
    if (const int place = place_of(node); place >= 0) return place;
    const int place = add(node, true);
    if (floor >= 0) keep(place, node);
    return place;
  }

  /// A cell of the same value that only the other tapes connect with it.
  nb::object fork(Cell& cell) {
    const Ref source = resolved(cell).current();
    const Ref node = lone_node(source->context, copy_kind(*source), {source});
    for (Tape* tape : tapes) {
      if (tape != this) tape->note(*node);
    }
    const CellRef made = new_cell(node->context, node);
    if (!this_thread.trace && cell.lent()) finish({&made, 1});
    return made;
  }

  nb::list listing(const std::vector<int>& places) const {
    nb::list list;
    for (const int place : places) {
      const Entry& entry = entries_.at(place);
      list.append(nb::make_tuple(entry.op.is_valid() ? entry.op : nb::none(), entry.layout,
                                 entry.dtype, entry.inputs, entry.needs, entry.followed,
                                 entry.context->owner));
    }
    return list;
  }

  /// The earlier places that a stretch reads, and bytes that are equal for stretches that do the
  /// same with such values, as long as the objects in their listings live.
  nb::tuple outline(int start, int stop) const {
    std::vector<int> outside;
    std::unordered_map<int, int> slots;
    std::vector<std::uint64_t> words;
    const auto add_value = [&](const Entry& entry) {
      for (const PyObject* each : {entry.layout.ptr(), entry.dtype.ptr(), entry.owner.ptr()}) {
        words.push_back(reinterpret_cast<std::uintptr_t>(each));
      }
      const Node* node = entry.saved.get();
      const bool is_number = node && node->role == Role::number;
      words.push_back(entry.followed | is_number << 1);
      if (!is_number) return;
      const auto bits = std::bit_cast<std::array<std::uint64_t, 2>>(node->number.bytes);
      words.insert(words.end(), bits.begin(), bits.end());
    };
    const auto add_places = [&](const std::vector<int>& places) {
      words.push_back(places.size());
      for (const int place : places) {
        if (place >= start) {
          words.push_back(place - start);
          continue;
        }
        const auto [slot, fresh] = slots.try_emplace(place, outside.size());
        words.push_back(~slot->second);
        if (fresh) outside.push_back(place), add_value(entries_[place]);
      }
    };
    for (int place = start; place < stop; ++place) {
      const Entry& entry = entries_.at(place);
      words.push_back(reinterpret_cast<std::uintptr_t>(entry.op.ptr()));
      add_value(entry), add_places(entry.inputs), add_places(entry.needs);
    }
    return nb::make_tuple(outside, nb::bytes(words.data(), words.size() * sizeof words[0]));
  }

  /// None, the bytes of a number, or a cell with the layout to read it at.
  nb::object value(int place) const {
    if (current_trace() != trace_) stop_trace();
    Node* node = entries_.at(place).saved.get();
    if (!node) return nb::none();
    if (node->role == Role::number) return nb::bytes(node->number.bytes.data(), node->number.width);
    nb::object layout = entries_[place].saved.at();
    if (!layout.is_valid() && is_view(*node)) layout = node->op, node = node->inputs[0].get();
    if (!layout.is_valid()) layout = node->layout;
    return nb::make_tuple(node->holder ? CellRef(node->holder) : new_cell(node->context, node),
                          layout);
  }

  /// Saves the `wanted` values, if the pending ones that are `saved` still lead back to them all.
  bool recover(const std::vector<int>& wanted, const std::vector<int>& saved) {
    std::unordered_map<int, Node*> found;
    std::vector<Node*> stack;
    for (const int place : saved) {
      if (has(place)) stack.push_back(entries_[place].saved.get());
    }
    const int first = wanted.empty() ? size() : std::ranges::min(wanted);
    while (!stack.empty()) {
      Node* const node = stack.back();
      stack.pop_back();
      const auto place = places_.find(node->serial);
      if (place == places_.end() || place->second < first) continue;
      if (!found.try_emplace(place->second, node).second) continue;
      for (const Ref& input : node->inputs) stack.push_back(input.get());
    }
    if (!std::ranges::all_of(wanted, [&](int p) { return has(p) || found.contains(p); })) {
      return false;
    }
    for (const int place : wanted) {
      if (!has(place)) entries_[place].saved = found[place];
    }
    return true;
  }

  bool has(int place) const { return entries_.at(place).saved.get(); }
  void drop(int start, int stop) {
    while (start < stop) entries_.at(start++).saved = {};
  }

  void save(int place, const View& view) {
    Ref node = resolved(*view.cell).current();
    const Entry& entry = entries_.at(place);
    if (!node->layout.is(view.layout) || !node->dtype.is(view.dtype)) {
      const std::uint64_t nbytes = nb::cast<std::uint64_t>(entry.layout.attr("size")) *
                                   nb::cast<std::uint64_t>(entry.dtype.attr("itemsize"));
      node = operation_node(
          node->context,
          {Role::computed, nb::borrow(view.layout), entry.layout, entry.dtype, nbytes}, {node});
    }
    entries_[place].saved = node.get();
  }

  void check_write(const Cell& cell, const Node& value) const {
    if (!differentiates_ && cell.born < since_ && place_of(value) >= 0) refuse_("write");
  }

  void check_use(const Cell& cell, const char* use) const {
    if (place_of(*cell.node) >= 0 && (!differentiates_ || is_inexact(*cell.node))) refuse_(use);
  }

  void secure() {
    for (const int place : std::exchange(unsecured_, {})) {
      const Ref node = entries_[place].saved.get();
      if (!node || !reaches_lent(node.get())) continue;
      const Ref copy = lone_node(node->context, copy_kind(*node), {node});
      for (Tape* tape : tapes) {
        if (tape != this) tape->note(*copy);
      }
      entries_[place].saved = {copy.get(), entries_[place].saved.at()};
      const CellRef cell = new_cell(node->context, copy);
      evaluate({&cell, 1}, Demand::alone);
      if (copy->data && !cell->context->device.recording()) Buffer(*copy->data).wait();
    }
  }

  /// Unless it is negative, values from this entry on are not saved, but made again when needed.
  int floor = -1;

 private:
  struct Entry {
    Context* context;
    nb::object owner, op, layout, dtype;
    bool followed;
    std::vector<int> inputs;
    std::vector<int> needs;  ///< The followed values that its derivative reads.
    Saved saved;
  };

  int add(const Node& node, bool followed) {
    places_[node.serial] = size();
    entries_.push_back({&node.context,
                        nb::borrow(node.context.self),
                        {},
                        node.layout,
                        node.dtype,
                        followed,
                        {},
                        {},
                        {}});
    return size() - 1;
  }

  void keep(int place, Node& node) {
    if (has(place)) return;
    entries_[place].saved = &node;
    unsecured_.push_back(place);
  }

  /// Nothing if the node is a constant to derivatives.
  std::optional<std::int64_t> reads_of(const Node& node, std::int64_t followed) const {
    if (is_view(node)) return 0;
    const nb::object name = nb::getattr(node.op, "fold", node.op.attr("name"));
    if (!reads_.contains(name)) return -1;
    const nb::object masks = reads_[name];
    if (masks.is_none()) return {};
    std::int64_t reads = 0;
    for (const nb::handle mask : masks) {
      if (followed & 1) reads |= nb::cast<std::int64_t>(mask);
      followed >>= 1;
    }
    return reads;
  }

  const bool differentiates_;
  const nb::dict reads_;
  const nb::object refuse_;
  const std::uint64_t trace_ = current_trace();
  std::uint64_t since_ = 0;
  std::vector<Entry> entries_;
  std::unordered_map<std::uint64_t, int> places_;  ///< By the nodes' serials.
  std::vector<int> unsecured_;
};

Ref taped_node(Context& context, const Kind& kind, Vector<Ref> inputs) {
  Ref node = (this_thread.trace ? lone_node : node_of)(context, kind, inputs);
  if (std::ranges::any_of(tapes, [&](const Tape* tape) { return tape->is_stale(*node); })) {
    node = lone_node(context, kind, std::move(inputs));
  }
  note_on_tapes(*node);
  return node;
}

void note_on_tapes(Node& node) {
  for (Tape* tape : tapes) tape->note(node);
}

void check_write_on_tapes(const Cell& cell, const Node& value) {
  for (const Tape* tape : tapes) tape->check_write(cell, value);
}

void check_use_on_tapes(const Cell& cell, const char* use) {
  for (const Tape* tape : tapes) tape->check_use(cell, use);
}

void secure_tapes() {
  if (this_thread.trace) return;
  for (std::size_t i = tapes.size(); i--;) {
    if (i < tapes.size()) tapes[i]->secure();
  }
}

void bind_tape(nb::module_& module) {
  static constexpr auto view_of = [](nb::handle object) -> View& {
    View* view = as_view(object.ptr());
    if (!view) throw nb::type_error("expected an array");
    return *view;
  };
  nb::class_<Tape>(module, "TapeHandle")
      .def(nb::init<bool, nb::dict, nb::object>())
      .def("start", &Tape::start)
      .def("stop", &Tape::stop)
      .def("__len__", &Tape::size)
      .def("place_of",
           [](const Tape& self, nb::handle x) {
             const Cell& cell = *view_of(x).cell;
             return self.place_of(*cell.node);
           })
      .def("watch", [](Tape& self, nb::handle x) { return self.watch(*view_of(x).cell); })
      .def("fork", [](Tape& self, nb::handle x) { return self.fork(*view_of(x).cell); })
      .def("listing", &Tape::listing)
      .def("outline", &Tape::outline)
      .def("value", &Tape::value)
      .def("recover", &Tape::recover)
      .def("has", &Tape::has)
      .def("drop", &Tape::drop)
      .def("save", [](Tape& self, int place, nb::handle x) { self.save(place, view_of(x)); })
      .def_rw("floor", &Tape::floor);
  module.def("is_differentiated", [](nb::handle x) {
    if (this_thread.trace) this_thread.trace->sees_tapes = true;
    const Node& node = *view_of(x).cell->node;
    return std::ranges::any_of(tapes, [&](const Tape* tape) {
      return tape->differentiates() && tape->place_of(node) >= 0;
    });
  });
  module.def("is_followed", [](nb::handle x) {
    const Node& node = *view_of(x).cell->node;
    return std::ranges::any_of(tapes, [&](const Tape* tape) { return tape->place_of(node) >= 0; });
  });
}

}  // namespace metalcore::graph
