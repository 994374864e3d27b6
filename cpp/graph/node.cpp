#include "graph/node.h"

#include <algorithm>
#include <cstring>

#include "graph/context.h"

namespace metalcore::graph {
namespace {

std::uint64_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

// Equal numbers are not shared, or a graph's structure would depend on their values.
std::uint64_t hash_of(const Node& input) {
  if (input.role != Role::number) return address_of(&input);
  std::uint64_t word;
  std::memcpy(&word, input.number.bytes.data(), sizeof word);
  return word;
}

bool same_input(const Ref& a, const Ref& b) {
  return a.get() == b.get() || (a->role == Role::number && b->role == Role::number &&
                                a->dtype.is(b->dtype) && a->number == b->number);
}

Node*& bucket_of(Context& context, std::uint64_t hash) {
  return context.table[hash % context.table.size()];
}

void uncount(Node& node) {
  node.unshare();
  if (std::exchange(node.counted, false)) --node.context.pending_nodes;
  for (const Ref& input : node.inputs) --input->users;
}

}  // namespace

bool Home::lent() {
  std::erase_if(loans, [](const Loan& loan) { return loan.borrower().is_none(); });
  return foreign || shadow || !loans.empty();
}

Node::Node(Context& owner, const Kind& kind) : Kind(kind), context(owner), serial(next_serial()) {}

void Node::unshare() {
  if (!std::exchange(shared, false)) return;
  Node** link = &bucket_of(context, hash);
  while (*link != this) link = &(*link)->next;
  *link = next;
}

void Node::become_data(Buffer buffer) {
  uncount(*this);
  role = Role::data;
  data = std::move(buffer);
  const auto dropped = std::move(inputs);
  op.reset();
}

Ref lone_node(Context& context, const Kind& kind, Vector<Ref> inputs) {
  Ref node(new Node(context, kind));
  node->inputs = std::move(inputs);
  for (const Ref& input : node->inputs) ++input->users;
  return node;
}

Ref node_of(Context& context, const Kind& kind, Vector<Ref> inputs) {
  std::uint64_t hash = mixed(address_of(kind.op.ptr()), address_of(kind.layout.ptr()));
  // A loop repeats itself even if its views move.
  const bool placed = kind.role == Role::write || kind.op.type().is(kind.layout.type());
  context.bounds.note(placed ? mixed(0, address_of(kind.layout.ptr())) : hash, kind.nbytes);
  for (const Ref& input : inputs) hash = mixed(hash, hash_of(*input));
  Node*& bucket = bucket_of(context, hash);
  // A node with no inputs is cheaper to make again than to share.
  const bool shareable = kind.role == Role::computed && !inputs.empty();
  for (Node* node = shareable ? bucket : nullptr; node; node = node->next) {
    if (node->hash == hash && node->op.is(kind.op) && node->layout.is(kind.layout) &&
        node->dtype.is(kind.dtype) && std::ranges::equal(node->inputs, inputs, same_input)) {
      return node;
    }
  }
  Ref node = lone_node(context, kind, std::move(inputs));
  node->counted = true;
  ++context.pending_nodes;
  if (shareable) {
    node->shared = true;
    node->hash = hash;
    node->next = std::exchange(bucket, node.get());
  }
  return node;
}

void destroy(Node* node) {
  uncount(*node);
  if (node->retained) node->context.retained_bytes -= node->nbytes;
  if (node->home && node->home->occupant == node) node->home->occupant = nullptr;
  if (std::ranges::all_of(node->inputs, [](const Ref& in) { return in->inputs.empty(); })) {
    return delete node;
  }
  // A chain may be longer than the stack is deep.
  thread_local Node* doomed = nullptr;
  thread_local bool draining = false;
  node->next = std::exchange(doomed, node);
  if (std::exchange(draining, true)) return;
  while (doomed) delete std::exchange(doomed, doomed->next);
  draining = false;
}

}  // namespace metalcore::graph
