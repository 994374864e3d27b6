#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

namespace metalcore::graph {

namespace nb = nanobind;

inline std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

/// A sequence of numbers and of objects that are compared by identity.
struct Key {
  std::vector<std::uint64_t> words;
  std::vector<PyObject*> objects;  ///< Borrowed.
  std::uint64_t hash = 0;

  void add(std::uint64_t word) { words.push_back(word), hash = mixed(hash, word); }
  void add(nb::handle object) {
    objects.push_back(object.ptr());
    hash = mixed(hash, reinterpret_cast<std::uintptr_t>(object.ptr()));
  }
  void clear() { words.clear(), objects.clear(), hash = 0; }
  bool operator==(const Key&) const = default;
};

/// A key that keeps its objects alive, so that their addresses are not reused.
class OwnedKey : public Key {
 public:
  explicit OwnedKey(const Key& key) : Key(key) {
    for (PyObject* object : objects) Py_XINCREF(object);
  }
  OwnedKey(OwnedKey&&) = default;
  ~OwnedKey() {
    for (PyObject* object : objects) Py_XDECREF(object);
  }
};

/// Forgets what has not been used while entries of `capacity` in weight came in.
template <class Value>
class Cache {
 public:
  explicit Cache(std::size_t capacity) : capacity_(capacity) {}
  Cache(const Cache&) = delete;

  std::shared_ptr<Value> find(const Key& key) {
    if (const auto found = young_.find(key); found != young_.end()) return found->second.value;
    const auto found = old_.find(key);
    if (found == old_.end()) return nullptr;
    weight_ += found->second.weight;
    return young_.insert(old_.extract(found)).position->second.value;
  }

  void insert(OwnedKey key, std::shared_ptr<Value> value, std::size_t weight) {
    Entries forgotten;  // Dropped last, since that may run Python.
    if (weight_ > capacity_) {
      forgotten = std::exchange(old_, std::exchange(young_, {}));
      weight_ = 0;
    }
    weight_ += weight;
    young_.try_emplace(std::move(key), Entry{std::move(value), weight});
  }

  void clear() {
    const Entries forgotten[] = {std::exchange(young_, {}), std::exchange(old_, {})};
    weight_ = 0;
  }

 private:
  struct Entry {
    std::shared_ptr<Value> value;
    std::size_t weight;
  };
  struct Lookup {
    using is_transparent = void;
    std::size_t operator()(const Key& key) const { return key.hash; }
    bool operator()(const Key& a, const Key& b) const { return a == b; }
  };
  using Entries = std::unordered_map<OwnedKey, Entry, Lookup, Lookup>;

  Entries young_, old_;
  std::size_t capacity_, weight_ = 0;
};

}  // namespace metalcore::graph
