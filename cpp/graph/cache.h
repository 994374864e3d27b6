#pragma once

#include <nanobind/nanobind.h>

#include <bit>
#include <chrono>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

namespace metalcore::graph {

namespace nb = nanobind;

/// The interpreter's allocator, which is several times quicker for small blocks. It needs the GIL.
template <class T>
struct Quick {
  using value_type = T;
  Quick() = default;
  template <class U>
  Quick(const Quick<U>&) {}
  static T* allocate(std::size_t count) {
    if (void* memory = PyObject_Malloc(count * sizeof(T))) return static_cast<T*>(memory);
    throw std::bad_alloc();
  }
  static void deallocate(T* memory, std::size_t) { PyObject_Free(memory); }
  bool operator==(const Quick&) const = default;
};

template <class T>
using Vector = std::vector<T, Quick<T>>;

inline std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

/// A sequence of numbers, which are kept odd, and of the addresses of objects, which it borrows.
struct Key {
  Vector<std::uint64_t> words;
  std::uint64_t hash = 0;

  /// Of at most 63 bits.
  void add(std::uint64_t number) { append(number << 1 | 1); }
  void add(nb::handle object) { append(reinterpret_cast<std::uintptr_t>(object.ptr())); }
  void add_wide(std::uint64_t number) { add(number), add(number >> 63); }
  void clear() { words.clear(), hash = 0; }
  bool operator==(const Key&) const = default;

  static PyObject* object_of(std::uint64_t word) {
    return word & 1 ? nullptr : reinterpret_cast<PyObject*>(word);
  }

 private:
  [[gnu::always_inline]] void append(std::uint64_t word) {
    words.emplace_back(word);
    hash = std::rotl(hash, 7) + word * 0x9e3779b97f4a7c15;
  }
};

/// A key that keeps its objects alive, so that their addresses are not reused.
class OwnedKey : public Key {
 public:
  explicit OwnedKey(const Key& key) : Key(key) {
    for (const std::uint64_t word : words) Py_XINCREF(object_of(word));
  }
  OwnedKey(OwnedKey&&) = default;
  ~OwnedKey() {
    for (const std::uint64_t word : words) Py_XDECREF(object_of(word));
  }
};

/// Forgets what has not been used while entries of `capacity` in weight came in, or while a little
/// of that did over a long time. So shapes that never come again are held by their rate alone.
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
    const auto now = std::chrono::steady_clock::now();
    if (weight_ > capacity_ || (added_ > capacity_ / 16 && now - turned_ > kLongTime)) {
      forgotten = std::exchange(old_, std::exchange(young_, {}));
      weight_ = added_ = 0, turned_ = now;
    }
    weight_ += weight, added_ += weight;
    young_.try_emplace(std::move(key), Entry{std::move(value), weight});
  }

  /// Drops the entries whose keys start as `prefix` does.
  void erase(const Key& prefix) {
    Entries forgotten;
    for (Entries* entries : {&young_, &old_}) {
      for (auto each = entries->begin(); each != entries->end();) {
        const auto entry = each++;
        if (entry->first.words[0] == prefix.words[0]) forgotten.insert(entries->extract(entry));
      }
    }
  }

  void clear() {
    const Entries forgotten[] = {std::exchange(young_, {}), std::exchange(old_, {})};
    weight_ = added_ = 0;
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

  static constexpr std::chrono::seconds kLongTime{45};

  Entries young_, old_;
  std::size_t capacity_;
  std::size_t weight_ = 0,
              added_ = 0;  ///< Of the young entries, and of those of them that are new.
  std::chrono::steady_clock::time_point turned_ = std::chrono::steady_clock::now();
};

}  // namespace metalcore::graph
