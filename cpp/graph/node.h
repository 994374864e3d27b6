// The nodes of the tensor graph. Python never holds one: it holds cells, so the counts here say
// exactly who can still read a value. All of it is guarded by the GIL.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "graph/cache.h"
#include "metalcore/buffer.h"

namespace metalcore::graph {

struct Cell;
struct Context;
struct Node;

/// `count` runs of `length` bytes, `pitch` apart.
struct Runs {
  std::uint64_t start = 0, length = 0, pitch = 0, count = 0;
};

struct Loan {
  nb::object borrower;  ///< A weak reference.
  /// Where the host alone uses it, and only a small part: that part, and a function of a write's
  /// operation and dtype.
  Runs runs;
  nb::object is_written_by;
};

/// Lent bytes as pending work is to read them; see loans.h.
struct Shadow {
  std::byte* memory;  ///< The home's.
  std::vector<Runs> runs;
  std::vector<std::byte> bytes;
};

/// Memory that others know by its address, so that a cell's value must stay in it.
struct Home {
  explicit Home(Buffer memory) : buffer(std::move(memory)) {}

  Buffer buffer;
  Cell* cell = nullptr;
  Node* occupant = nullptr;
  bool pinned = false;          ///< For good; otherwise only while it is lent.
  bool foreign = false;         ///< Lent for good.
  std::shared_ptr<void> token;  ///< Tells the queue so.
  std::vector<Loan> loans;
  std::optional<Shadow> shadow;

  /// Whether it may be read or written without notice.
  bool lent();
};

enum class Role : std::uint8_t {
  computed,
  write,   ///< The next value of the cell that held its first input.
  number,  ///< Passed to kernels as an argument.
  data,
  placeholder,  ///< For an argument of a function that is being traced.
};

/// All of a node but its inputs.
struct Kind {
  Role role;
  nb::object op, layout, dtype;
  std::uint64_t nbytes;
};

/// A number as a kernel takes it.
struct Number {
  std::array<std::byte, 16> bytes{};
  std::uint8_t width = 0;
  bool operator==(const Number&) const = default;
};

class Ref {
 public:
  Ref(Node* node = nullptr);
  Ref(const Ref& other) : Ref(other.node_) {}
  Ref(Ref&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  Ref& operator=(Ref other) noexcept { return std::swap(node_, other.node_), *this; }
  ~Ref();

  Node* get() const { return node_; }
  Node* operator->() const { return node_; }
  Node& operator*() const { return *node_; }
  explicit operator bool() const { return node_; }

 private:
  Node* node_;
};

/// Immutable, until it is computed: then it becomes data and lets go of its inputs.
struct Node : Kind {
  Node(Context& owner, const Kind& kind);
  static void* operator new(std::size_t) { return Quick<Node>::allocate(1); }
  static void operator delete(void* node) { PyObject_Free(node); }

  Context& context;
  Vector<Ref> inputs;
  std::optional<Buffer> data;
  std::shared_ptr<Home> home;  ///< If `data` is one.
  Number number;

  std::uint64_t serial;
  int refs = 0;
  int users = 0;           ///< Nodes and recipes that read it.
  Cell* holder = nullptr;  ///< No two cells hold one node.
  bool inlined = false;    ///< Whether a program has computed it without storing it.
  bool counted = false;    ///< Among the context's pending nodes.
  bool retained = false;   ///< Data that only pending nodes keep alive.

  bool shared = false;  ///< Whether it is in the context's table.
  std::uint64_t hash = 0;
  Node* next = nullptr;

  /// Scratch for a walk.
  std::uint64_t mark = 0;
  int slot = 0, seen = 0;

  void unshare();
  void become_data(Buffer buffer);
};

/// An equal node that is still pending, or a new one.
Ref node_of(Context& context, const Kind& kind, Vector<Ref> inputs);
/// A node that is not shared, nor counted as pending work.
Ref lone_node(Context& context, const Kind& kind, Vector<Ref> inputs = {});
void destroy(Node* node);

inline Ref::Ref(Node* node) : node_(node) {
  if (node) ++node->refs;
}
inline Ref::~Ref() {
  if (node_ && --node_->refs == 0) destroy(node_);
}

}  // namespace metalcore::graph
