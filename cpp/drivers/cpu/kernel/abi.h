// What the driver and a compiled kernel share. The driver includes this file, and it is also the
// start of every kernel's text, so it includes nothing.
#ifndef METALCORE_CPU_ABI_H
#define METALCORE_CPU_ABI_H

namespace mc_abi {

using uint = unsigned int;
using ulong = unsigned long;

constexpr uint kSimdWidth = 32;
constexpr uint kMaxThreads = 1024;
constexpr uint kMaxArguments = 256;

struct Grid {
  uint threads[3];
  uint group_size[3];
  uint groups[3];
  uint origin[3];
};

/// Where a suspended fiber carries on.
struct Context {
  void* stack;
  void* frame;
  void* code;
};

enum class State : uint { at_simd_call, at_barrier, exited };

/// A lane's position in one function or loop that leads to a SIMD-group call.
struct Frame {
  Frame* outer;
  ulong outer_hash;  ///< Of the positions in all the frames outside it.
  /// Grows as the lane goes on. From the top: the iteration, the mark, the calls ended since.
  ulong position;
};

struct Lane;
/// Completes a SIMD-group call for the `active` ones of 32 lanes, before any of them goes on.
using Combine = void (*)(Lane* lanes, uint active);

/// One thread of a threadgroup that runs on fibers.
struct alignas(64) Lane {
  Context context;
  Context* next;  ///< What runs when this lane suspends: another lane, or the scheduler.
  State state;
  uint site;
  Combine combine;
  Frame* frame;
  ulong path;  ///< At a SIMD-group call, a hash of the positions in all its frames.
  uint position[3];
  /// Nonzero in the first of the lanes that met at a call: all of them. It runs `combine`.
  uint met;
  alignas(32) unsigned char value[32];  ///< A SIMD-group call's operand, then its result.
  uint source;                          ///< The lane that a shuffle reads.
};

enum Access : uint { kRead = 1, kWrite = 2, kAtomic = 4 };

/// An access to the start of a texture with this bit in its size is one outside it. Below are the
/// coordinates, signed, with x lowest.
constexpr ulong kStrayTexel = 1ul << 63;
constexpr int kTexelBits = 21;

struct Span {
  ulong start;
  ulong size;
};

/// The first store to a word can race with nothing, and is the commonest access by far, so a loop
/// kernel records it without calling the driver. sanitizer/shadow.h describes records.
struct Claims {
  Span words;
  ulong* cells;  ///< For each word, the records of a write and of a read.
  ulong floor;   ///< Records below it are of earlier dispatches.
  ulong unit_step;
  ulong code_origin;
};

/// What a sanitized kernel needs to check an access.
struct Checks {
  /// False if the kernel must stop. `code` is the address that the access's hook returns to.
  bool (*check)(void* checker, ulong address, ulong size, uint access, uint lane, ulong code);
  void* checker;
  ulong unit;    ///< The thread, or on fibers the threadgroup, that is running.
  ulong end;     ///< Where a loop of threads stops.
  ulong fenced;  ///< The last unit to have run a fence.
  uint stopped;
  uint unwritten_count;
  Claims claims;
  Span unwritten[33];  ///< Memory that no thread writes, so that reads need no record.
};

/// The threadgroup that a worker is running. It lies just above that worker's fiber stacks, which
/// end on a multiple of kStacksBytes, so a fiber finds it and its own lane from the stack pointer.
struct Group {
  Lane lanes[kMaxThreads];
  Context scheduler;
  Frame root;
  Grid grid;
  uint position[3];
  uint size[3];  ///< Clipped at the grid's edge.
  void* arguments[kMaxArguments];
  unsigned char* memory;
  Checks checks;
};

constexpr ulong kStackBytes = 128 << 10;
constexpr ulong kStacksBytes = kStackBytes * kMaxThreads;

/// A `threadgroup` variable. The driver chooses its offset in `Group::memory`.
struct Variable {
  Variable* next;
  const char* name;  ///< Set by a sanitized kernel when it reaches the declaration.
  ulong size;
  ulong element_size;
  ulong alignment;
  ulong offset;
};

/// What `mc_program()`, the one export of a compiled kernel, points to.
struct Program {
  const ulong* facts;
  uint fact_count;
  /// Runs threads [first, last) of the grid, counted with x fastest. Null if they need fibers.
  void (*run_threads)(const Grid& grid, void* const* arguments, ulong first, ulong last);
  /// What a fiber starts in. It does not return. A sanitized loop of threads has it too.
  void (*run_lane)();
  Variable* variables;
  uint checking;  ///< The driver sets it once the program-scope initialisers have run.
  void (*log)(uint id, const ulong* words, uint count);  ///< The driver sets it.
};

/// Saves the caller in `from` and carries on at `to`. Every register is declared lost, so the
/// compiler saves only those that are live; and with no call there is no return to mispredict.
__attribute__((always_inline)) inline void switch_context(Context* from, Context* to) {
  // clang-format off
#if defined(__x86_64__)
  __asm__ volatile(
      "leaq 1f(%%rip), %%rax\n"
      "movq %%rsp, (%0)\n"
      "movq %%rbp, 8(%0)\n"
      "movq %%rax, 16(%0)\n"
      "movq (%1), %%rsp\n"
      "movq 8(%1), %%rbp\n"
      "jmpq *16(%1)\n"
      "1:"
      : "+D"(from), "+S"(to)
      :
      : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
        "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",
        "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
#ifdef __AVX512F__
        "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23",
        "xmm24", "xmm25", "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31",
        "k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7",
#endif
#ifdef __APX_F__
        "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23",
        "r24", "r25", "r26", "r27", "r28", "r29", "r30", "r31",
#endif
        "cc", "memory");
#elif defined(__aarch64__)
  register Context* x0 __asm__("x0") = from;
  register Context* x1 __asm__("x1") = to;
  __asm__ volatile(
      "mov x2, sp\n"
      "adr x3, 1f\n"
      "stp x2, x29, [x0]\n"
      "str x3, [x0, #16]\n"
      "ldp x2, x29, [x1]\n"
      "ldr x16, [x1, #16]\n"
      "mov sp, x2\n"
      "br x16\n"
      "1: hint #36"  // bti j
      : "+r"(x0), "+r"(x1)
      :
      : "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15",
        "x16", "x17", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28",
#ifdef __clang__
        "lr",
#else
        "x30",
#endif
#ifndef __APPLE__
        "x18",
#endif
        "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13",
        "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26",
        "v27", "v28", "v29", "v30", "v31",
#ifdef __ARM_FEATURE_SVE
        "p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7",
        "p8", "p9", "p10", "p11", "p12", "p13", "p14", "p15",
#endif
        "cc", "memory");
#else
#error "The CPU driver needs x86-64 or arm64"
#endif
  // clang-format on
}

}  // namespace mc_abi

#endif
