// Apple's metal-cpp, with scoped ownership of its objects.
#pragma once

#include <Foundation/Foundation.hpp>
#include <Metal/Metal.hpp>
#include <memory>
#include <string>

namespace metalcore::driver::metal {

/// Every entry into the driver that reaches Metal opens one: the caller's thread may have no pool,
/// or one that is never drained.
class AutoreleasePool {
 public:
  AutoreleasePool() : pool_(NS::AutoreleasePool::alloc()->init()) {}
  AutoreleasePool(const AutoreleasePool&) = delete;
  AutoreleasePool& operator=(const AutoreleasePool&) = delete;
  ~AutoreleasePool() { pool_->drain(); }

 private:
  NS::AutoreleasePool* pool_;
};

/// Opens a pool of its own, since an object may autorelease others as it dies.
struct Release {
  void operator()(NS::Object* object) const {
    const AutoreleasePool pool;
    object->release();
  }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

/// Takes over what `alloc`, `new...`, `Copy...` or `Create...` returned, which may be null.
template <class T>
Owned<T> own(T* object) {
  return Owned<T>(object);
}

template <class T>
Owned<T> create() {
  return own(T::alloc()->init());
}

/// Autoreleased. Null if `text` is not UTF-8.
NS::String* ns_string(const std::string& text);

/// Empty for null.
std::string text_of(const NS::String* string);

/// Metal's words for a failure, which it does not always supply.
std::string text_of(const NS::Error* error);

}  // namespace metalcore::driver::metal
