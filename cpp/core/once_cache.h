#pragma once

#include <algorithm>
#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace metalcore::core {

/// A bounded map whose values are slow to make. Each is made outside the lock, and once however
/// many threads ask. A failure goes to all who waited and is not kept.
template <class Value>
class OnceCache {
 public:
  explicit OnceCache(std::size_t capacity) : capacity_(capacity) {}

  /// `is_fresh` may reject a value that an earlier call made.
  template <class Make, class IsFresh>
  std::shared_ptr<Value> get(const std::string& key, Make make, IsFresh is_fresh) {
    for (;;) {
      std::promise<std::shared_ptr<Value>> promise;
      const auto [entry, ours] = find_or_add(key, promise);
      if (!ours) {
        if (auto value = entry->value.get(); is_fresh(*value)) return value;
        remove(key, entry);
        continue;
      }
      try {
        promise.set_value(make());
      } catch (...) {
        remove(key, entry);
        promise.set_exception(std::current_exception());
      }
      return entry->value.get();
    }
  }

 private:
  struct Entry {
    std::shared_future<std::shared_ptr<Value>> value;
    std::uint64_t used_at;
  };

  std::pair<std::shared_ptr<Entry>, bool> find_or_add(
      const std::string& key, std::promise<std::shared_ptr<Value>>& promise) {
    std::shared_ptr<Entry> evicted;  // Destroyed after the lock.
    const std::lock_guard lock(mutex_);
    if (const auto found = entries_.find(key); found != entries_.end()) {
      found->second->used_at = ++clock_;
      return {found->second, false};
    }
    if (entries_.size() >= capacity_) {
      const auto oldest = std::ranges::min_element(
          entries_, {}, [](const auto& pair) { return pair.second->used_at; });
      evicted = std::move(oldest->second);
      entries_.erase(oldest);
    }
    return {entries_[key] = std::make_shared<Entry>(Entry{promise.get_future().share(), ++clock_}),
            true};
  }

  void remove(const std::string& key, const std::shared_ptr<Entry>& entry) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    if (found != entries_.end() && found->second == entry) entries_.erase(found);
  }

  const std::size_t capacity_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Entry>> entries_;
  std::uint64_t clock_ = 0;
};

}  // namespace metalcore::core
