#include "drivers/cpu/threads.h"

#include <signal.h>

#include <system_error>

namespace metalcore::driver::cpu {

Thread::Thread(std::function<void()> body) : body_(std::move(body)) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setguardsize(&attributes, 1 << 20);
  sigset_t all, before;
  sigfillset(&all);
  sigdelset(&all, SIGPROF);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto start = [](void* self) -> void* {
#ifdef __APPLE__
    pthread_setname_np("metalcore-cpu");
#else
    pthread_setname_np(pthread_self(), "metalcore-cpu");
#endif
    static_cast<Thread*>(self)->body_();
    return nullptr;
  };
  const int error = pthread_create(&handle_, &attributes, start, this);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
  if (error) throw std::system_error(error, std::generic_category(), "cannot start a thread");
}

}  // namespace metalcore::driver::cpu
