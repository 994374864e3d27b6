#include "core/host.h"

#include <pthread.h>

#include <cstdio>

#include "metalcore/host.h"

namespace metalcore {
namespace {

HostHooks hooks;

[[maybe_unused]] const int watching_forks =
    pthread_atfork(nullptr, nullptr, [] { ++core::fork_depth; });

}  // namespace

void set_host_hooks(const HostHooks& value) { hooks = value; }

namespace core {

std::atomic<unsigned> fork_depth{0};

Blocking::Blocking(bool enabled) {
  if (enabled && hooks.begin_blocking) state_ = hooks.begin_blocking();
}

Blocking::~Blocking() {
  if (state_) hooks.end_blocking(state_);
}

void poll_interrupt() {
  if (hooks.poll_interrupt) hooks.poll_interrupt();
}

void print_log(const std::string& message) {
  if (hooks.log) return hooks.log(message);
  std::puts(message.c_str());
}

}  // namespace core
}  // namespace metalcore
