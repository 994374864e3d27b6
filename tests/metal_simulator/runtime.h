// A small Objective-C runtime: counted objects, autorelease pools, messages and blocks.
//
// Nothing in the simulator includes metal-cpp. It spells Metal's selectors, numbers and signatures
// for itself, so a mistake on either side shows as a disagreement.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>

namespace simulator {

using UInteger = unsigned long;

/// Reports a broken rule and aborts, as Metal's validation layer does.
[[noreturn, gnu::format(printf, 1, 2)]] void violation(const char* format, ...);

/// Reports also go to this file descriptor.
void report_to(int descriptor);

struct Class;

struct Object {
  virtual ~Object() = default;

  Class* isa = nullptr;
  std::atomic<long> references = 1;  ///< 0 in the tombstone of a freed object.
};

struct Method {
  void* code;
  std::string
      encoding;  ///< The result and arguments, as `@encode` spells them, with spaces between.
  long since;    ///< The release of macOS that introduced it.
};

struct Class : Object {
  const char* name = nullptr;
  long since = 0;
  bool visible = false;  ///< Else it stands for a protocol, and cannot be looked up.
  std::atomic<long> live = 0;
  std::unordered_map<const char*, Method> methods;  ///< By interned selector.
  std::unordered_map<const char*, Method> class_methods;
};

template <class T>
Class& class_of() {
  static Class& isa = *new Class;
  return isa;
}

void retain(Object* object);
void release(Object* object);
void autorelease_object(Object* object);
/// Aborts unless `object` is null or alive.
void check_alive(const Object* object);

/// The caller owns the result.
template <class T>
T* make() {
  T* object = new T;
  object->isa = &class_of<T>();
  ++object->isa->live;
  return object;
}

template <class T>
T* autorelease(T* object) {
  autorelease_object(object);
  return object;
}

/// A strong reference.
template <class T>
class Ref {
 public:
  Ref(T* object = nullptr) : object_(object) { retain(object_); }
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() { release(object_); }

  T* operator->() const { return object_; }
  operator T*() const { return object_; }

 private:
  T* object_;
};

/// A block as Clang lays it out.
struct BlockLiteral {
  void* isa;
  int flags;
  int reserved;
  void* invoke;
  const struct Descriptor {
    UInteger reserved, size;
    void (*copy)(void* to, const void* from);
    void (*dispose)(const void*);
  }* descriptor;
};

/// A block copied to the heap.
class Block : public Object {
 public:
  /// Autoreleased.
  static Block* copy(const BlockLiteral* literal);
  ~Block() override;

  template <class... Arguments>
  void call(Arguments... arguments) const {
    reinterpret_cast<void (*)(BlockLiteral*, Arguments...)>(copy_->invoke)(copy_, arguments...);
  }

 private:
  BlockLiteral* copy_ = nullptr;
};

/// Lets the simulator's own threads make autoreleased objects.
class ScopedPool {
 public:
  ScopedPool();
  ~ScopedPool();

 private:
  Object* pool_;
};

struct Size {
  UInteger width, height, depth;
  static constexpr const char* encoding = "{MTLSize=QQQ}";
};

struct Origin {
  UInteger x, y, z;
  static constexpr const char* encoding = "{MTLOrigin=QQQ}";
};

struct Region {
  Origin origin;
  Size size;
  static constexpr const char* encoding = "{MTLRegion={MTLOrigin=QQQ}{MTLSize=QQQ}}";
};

struct Range {
  UInteger location, length;
  static constexpr const char* encoding = "{_NSRange=QQ}";
};

template <class T>
constexpr bool is_object_pointer =
    std::is_pointer_v<T> && std::is_base_of_v<Object, std::remove_pointer_t<T>>;

template <class T>
constexpr const char* encoding_of() {
  // clang-format off
  if constexpr (std::is_void_v<T>) return "v";
  else if constexpr (std::is_same_v<T, bool>) return "B";
  else if constexpr (std::is_same_v<T, unsigned char>) return "C";
  else if constexpr (std::is_same_v<T, long>) return "q";
  else if constexpr (std::is_same_v<T, UInteger>) return "Q";
  else if constexpr (std::is_same_v<T, double>) return "d";
  else if constexpr (std::is_same_v<T, const BlockLiteral*>) return "@?";
  else if constexpr (is_object_pointer<T>) return "@";
  else if constexpr (is_object_pointer<std::remove_pointer_t<T>>) return "^@";
  else if constexpr (std::is_pointer_v<T>) return "^v";
  else return T::encoding;
  // clang-format on
}

void add_class(Class& isa, const char* name, long since);
void add_method(Class& isa, bool of_class, const char* selector, void* code, long since,
                std::initializer_list<const char*> encodings);
/// Aborts unless `object` is null, or alive and of class `expected` (if that is given).
void check_argument(const Object* object, const Class* expected, const char* selector);

/// Defines the class of T. A method is a lambda with no captures that takes the receiver, which is
/// a `Class&` for a class method, and then the arguments.
template <class T>
class Define {
 public:
  explicit Define(const char* name, long since = 0) { add_class(class_of<T>(), name, since); }

  /// Lets the class be looked up by name.
  Define& visible() {
    class_of<T>().visible = true;
    return *this;
  }

  Define& allocatable() {
    return visible().method("alloc", [](Class&) { return make<T>(); });
  }

  template <class F>
  Define& method(const char* selector, F, long since = 0) {
    add<F>(selector, since, &F::operator());
    return *this;
  }

 private:
  template <class A>
  static void check(A argument, const char* selector) {
    if constexpr (std::is_same_v<A, Object*>) {
      check_argument(argument, nullptr, selector);
    } else if constexpr (is_object_pointer<A>) {
      check_argument(argument, &class_of<std::remove_pointer_t<A>>(), selector);
    }
  }

  template <class F, class R, class Self, class... A>
  static void add(const char* selector, long since, R (F::*)(Self&, A...) const) {
    R (*code)(Self*, const char*, A...) = [](Self* self, [[maybe_unused]] const char* sent,
                                             A... arguments) -> R {
      (check(arguments, sent), ...);
      return F{}(*self, arguments...);
    };
    add_method(class_of<T>(), std::is_same_v<Self, Class>, selector, reinterpret_cast<void*>(code),
               since, {encoding_of<R>(), encoding_of<A>()...});
  }
};

/// Defines every class. The runtime calls it once, before the first look-up.
void define_classes();

long live_objects();
/// Reports the live objects by class. False if there are none.
bool report_live_objects();
/// A line for each method: class, selector and encoding.
std::string list_methods();

}  // namespace simulator
