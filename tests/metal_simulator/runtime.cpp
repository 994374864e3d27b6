#include "runtime.h"

#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <unordered_set>
#include <vector>

#include "pose.h"

namespace simulator {
namespace {

struct Pool : Object {
  Pool* outer = nullptr;
  std::vector<Object*> objects;
};

thread_local Pool* innermost_pool = nullptr;
std::atomic<int> report_descriptor = -1;

// metal-cpp calls in from static initialisers, and the check for leaks runs after static
// destructors, so tables are made at first use and never freed.
std::vector<Class*>& class_list() {
  static auto& classes = *new std::vector<Class*>;
  return classes;
}

const char* intern(const char* selector) {
  static auto& selectors = *new std::unordered_set<std::string>;
  return selectors.insert(selector).first->c_str();
}

void report(const std::string& message) {
  const std::string line = "Metal simulator: " + message + "\n";
  for (const int descriptor : {STDERR_FILENO, report_descriptor.load()}) {
    if (descriptor >= 0 && write(descriptor, line.data(), line.size()) < 0) continue;
  }
}

/// Keeps the newest tombstones, so that a use after free is reported while memory stays bounded.
void bury(Object* tombstone) {
  static std::atomic<Object*> graves[1 << 13];
  static std::atomic<std::size_t> next;
  ::operator delete(graves[next++ % std::size(graves)].exchange(tombstone));
}

Pool* open_pool(Pool& pool) {
  pool.outer = std::exchange(innermost_pool, &pool);
  return &pool;
}

void drain(Pool& pool) {
  if (&pool != innermost_pool) violation("drained a pool that is not this thread's innermost");
  while (!pool.objects.empty()) {
    for (Object* object : std::exchange(pool.objects, {})) release(object);
  }
  innermost_pool = pool.outer;
  release(&pool);
}

const std::vector<Class*>& classes() {
  [[maybe_unused]] static const bool defined = [] {
    Define<Object>("NSObject")
        .method("init", [](Object& self) { return &self; })
        .method("retain", [](Object& self) { return retain(&self), &self; })
        .method("release", [](Object& self) { release(&self); });
    Define<Pool>("NSAutoreleasePool")
        .allocatable()
        .method("init", [](Pool& self) { return open_pool(self); })
        .method("drain", [](Pool& self) { drain(self); });
    Define<Block>("block");
    define_classes();
    return true;
  }();
  return class_list();
}

}  // namespace

void violation(const char* format, ...) {
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  report(message);
  std::abort();
}

void report_to(int descriptor) { report_descriptor = descriptor; }

void check_alive(const Object* object) {
  if (object && object->references <= 0) {
    violation("a freed %s was used or over-released", object->isa->name);
  }
}

void check_argument(const Object* object, const Class* expected, const char* selector) {
  check_alive(object);
  if (object && expected && object->isa != expected) {
    violation("%s: expected a %s, got a %s", selector, expected->name, object->isa->name);
  }
}

void retain(Object* object) {
  check_alive(object);
  if (object) ++object->references;
}

void release(Object* object) {
  check_alive(object);
  if (!object || --object->references > 0) return;
  Class* isa = object->isa;
  object->~Object();
  Object* tombstone = new (object) Object;
  tombstone->isa = isa;
  tombstone->references = 0;
  bury(tombstone);
  --isa->live;
}

void autorelease_object(Object* object) {
  if (!innermost_pool) violation("a %s was autoreleased with no pool", object->isa->name);
  innermost_pool->objects.push_back(object);
}

ScopedPool::ScopedPool() : pool_(open_pool(*make<Pool>())) {}
ScopedPool::~ScopedPool() { drain(*static_cast<Pool*>(pool_)); }

constexpr int kBlockHasHelpers = 1 << 25;

Block* Block::copy(const BlockLiteral* literal) {
  if (!literal) violation("a handler is null");
  Block* block = make<Block>();
  block->copy_ = static_cast<BlockLiteral*>(std::malloc(literal->descriptor->size));
  std::memcpy(block->copy_, literal, literal->descriptor->size);
  if (literal->flags & kBlockHasHelpers) literal->descriptor->copy(block->copy_, literal);
  return autorelease(block);
}

Block::~Block() {
  if (copy_->flags & kBlockHasHelpers) copy_->descriptor->dispose(copy_);
  std::free(copy_);
}

void add_class(Class& isa, const char* name, long since) {
  isa.name = name;
  isa.since = since;
  class_list().push_back(&isa);
}

void add_method(Class& isa, bool of_class, const char* selector, void* code, long since,
                std::initializer_list<const char*> encodings) {
  std::string encoding;
  for (const char* part : encodings) encoding += std::string(" ") + part;
  (of_class ? isa.class_methods : isa.methods)[intern(selector)] = {code, encoding, since};
}

long live_objects() {
  long count = 0;
  for (const Class* isa : classes()) count += isa->live;
  return count;
}

bool report_live_objects() {
  std::string list;
  for (const Class* isa : classes()) {
    if (isa->live) list += " " + std::to_string(isa->live) + " " + isa->name;
  }
  if (!list.empty()) report("leaked at exit:" + list);
  return !list.empty();
}

std::string list_methods() {
  std::string list;
  for (const Class* isa : classes()) {
    for (const auto& [selector, method] : isa->methods) {
      list += std::string(isa->name) + " " + selector + method.encoding + "\n";
    }
  }
  return list;
}

extern "C" {

// The compiler points every block at one of these.
void* _NSConcreteStackBlock[32];
void* _NSConcreteGlobalBlock[32];

const char* sel_registerName(const char* name) { return intern(name); }

void* objc_getProtocol(const char*) { return nullptr; }

Class* objc_lookUpClass(const char* name) {
  for (Class* isa : classes()) {
    if (isa->visible && isa->since <= pose().macos && !std::strcmp(isa->name, name)) return isa;
  }
  return nullptr;
}

/// Stricter than Apple's in two ways. A message to null is refused, since it would hide a failure
/// or a missing class. So is any message without a pool, since Metal may autorelease inside any
/// call.
[[gnu::used]] void* find_method(Object* receiver, const char* selector) {
  if (!receiver) violation("'%s' was sent to null", selector);
  check_alive(receiver);
  const bool to_class = !receiver->isa;
  const Class* isa = to_class ? static_cast<Class*>(receiver) : receiver->isa;
  if (!innermost_pool && isa != &class_of<Pool>()) {
    violation("'%s' was sent to a %s with no autorelease pool", selector, isa->name);
  }
  for (const Class* owner : {isa, const_cast<const Class*>(&class_of<Object>())}) {
    const auto& methods = to_class ? owner->class_methods : owner->methods;
    const auto found = methods.find(selector);
    if (found != methods.end() && found->second.since <= pose().macos) return found->second.code;
  }
  violation("%s has no selector '%s' on macOS %ld", isa->name, selector, pose().macos);
}

}  // extern "C"

// A send saves the integer argument registers, finds the method and jumps to it, so the method is
// an ordinary function. No method takes a floating-point argument. A large result's address comes
// first, and moves the receiver and the selector along.
asm(R"(
  .macro SEND name, receiver, selector
  .pushsection .text
  .globl \name
  .type \name, @function
\name:
  .cfi_startproc
  .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
  push %\register
  .cfi_adjust_cfa_offset 8
  .endr
  mov %\receiver, %rdi
  mov %\selector, %rsi
  call find_method@PLT
  mov %rax, %r11
  .irp register, rax, r9, r8, rcx, rdx, rsi, rdi
  pop %\register
  .cfi_adjust_cfa_offset -8
  .endr
  jmp *%r11
  .cfi_endproc
  .popsection
  .endm
  SEND objc_msgSend, rdi, rsi
  SEND objc_msgSend_fpret, rdi, rsi
  SEND objc_msgSend_stret, rsi, rdx
)");

}  // namespace simulator
