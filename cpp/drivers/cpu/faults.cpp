#include "drivers/cpu/faults.h"

#include <pthread.h>
#include <signal.h>
#include <sys/ucontext.h>

namespace metalcore::driver::cpu {
namespace {

constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
constexpr std::size_t kSignalStackBytes = 256 << 10;

struct sigaction earlier_actions[NSIG];
// Not thread_local, whose first use on a thread may allocate, which a signal handler must not.
pthread_key_t guard_key;

#if defined(__x86_64__) && defined(__APPLE__)
#define MC_REGISTER(context, apple, other) (context).uc_mcontext->__ss.__##apple
#elif defined(__x86_64__)
#define MC_REGISTER(context, apple, other) (context).uc_mcontext.gregs[REG_##other]
#endif

std::uint64_t stack_pointer(const ucontext_t& context) {
#ifdef __x86_64__
  return static_cast<std::uint64_t>(MC_REGISTER(context, rsp, RSP));
#elif defined(__APPLE__)
  return __darwin_arm_thread_state64_get_sp(context.uc_mcontext->__ss);
#else
  return context.uc_mcontext.sp;
#endif
}

/// Steps over a `div` or `idiv` that faulted, giving what arm64 gives: x / 0 is 0 and x % 0 is x;
/// the most negative number over -1 is itself.
bool skip_division([[maybe_unused]] ucontext_t& context) {
#ifdef __x86_64__
  auto& next = MC_REGISTER(context, rip, RIP);
  auto& quotient = MC_REGISTER(context, rax, RAX);
  auto& remainder = MC_REGISTER(context, rdx, RDX);
  const auto* const start = reinterpret_cast<const unsigned char*>(next);
  const unsigned char* code = start;
  int bits = 32;
  for (; *code == 0x66 || *code == 0x67 || *code == 0x2e || *code == 0x3e; ++code) {
    if (*code == 0x66) bits = 16;
  }
  if ((*code & 0xf0) == 0x40 && (*code++ & 8)) bits = 64;
  if (*code == 0xf6) bits = 8;
  if ((*code++ & 0xfe) != 0xf6) return false;
  const int mode = *code >> 6, operation = *code >> 3 & 7;
  int base = *code++ & 7;
  if (operation < 6) return false;
  if (mode != 3 && base == 4) base = *code++ & 7;
  code += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;

  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - bits);
  const std::uint64_t dividend = static_cast<std::uint64_t>(quotient) & mask;
  const bool overflow = operation == 7 && dividend == mask / 2 + 1;
  const std::uint64_t whole = overflow ? dividend : 0, rest = overflow ? 0 : dividend;
  const auto write = [](auto& target, std::uint64_t value, int width) {
    target = (width == 16 ? target >> 16 << 16 : 0) | value;
  };
  if (bits == 8) {
    write(quotient, rest << 8 | whole, 16);
  } else {
    write(quotient, whole, bits);
    write(remainder, rest, bits);
  }
  next += code - start;
  return true;
#else
  return false;
#endif
}

void pass_on(int signal, siginfo_t* info, void* context) {
  const struct sigaction& earlier = earlier_actions[signal];
  if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
    sigaction(signal, &earlier, nullptr);
    raise(signal);
  } else if (earlier.sa_flags & SA_SIGINFO) {
    earlier.sa_sigaction(signal, info, context);
  } else {
    earlier.sa_handler(signal);
  }
}

}  // namespace

struct FaultHandler {
  FaultHandler() {
    pthread_key_create(&guard_key, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = handle;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (int signal : kSignals) sigaction(signal, &action, &earlier_actions[signal]);
  }

  static void handle(int signal, siginfo_t* info, void* erased) {
    auto* const guard = static_cast<FaultGuard*>(pthread_getspecific(guard_key));
    if (!guard || !guard->armed_) return pass_on(signal, info, erased);
    auto& context = *static_cast<ucontext_t*>(erased);
    if (signal == SIGFPE && skip_division(context)) return;
    guard->fault_ = {signal, reinterpret_cast<std::uint64_t>(info->si_addr),
                     stack_pointer(context)};
    siglongjmp(guard->landing_, 1);
  }
};

FaultGuard::FaultGuard() {
  static const FaultHandler installed;
  stack_t stack = {};
  if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_DISABLE)) {
    signal_stack_.reset(new std::byte[kSignalStackBytes]);
    stack.ss_sp = signal_stack_.get();
    stack.ss_size = kSignalStackBytes;
    stack.ss_flags = 0;
    sigaltstack(&stack, nullptr);
  }
  pthread_setspecific(guard_key, this);
  sigset_t faults;
  sigemptyset(&faults);
  for (int signal : kSignals) sigaddset(&faults, signal);
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
}

FaultGuard::~FaultGuard() {
  pthread_setspecific(guard_key, nullptr);
  if (signal_stack_) {
    stack_t none = {};
    none.ss_size = kSignalStackBytes;
    none.ss_flags = SS_DISABLE;
    sigaltstack(&none, nullptr);
  }
}

std::optional<Fault> FaultGuard::run(void (*body)(void*), void* argument) {
  if (sigsetjmp(landing_, 0)) {
    armed_ = false;
    return fault_;
  }
  armed_ = true;
  body(argument);
  armed_ = false;
  return std::nullopt;
}

}  // namespace metalcore::driver::cpu
