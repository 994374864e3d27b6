#include "drivers/cuda/log.h"

#include <algorithm>

#include "msl/module.h"

namespace metalcore::driver::cuda {
namespace {

constexpr std::uint64_t kHeaderWords = 2;
constexpr std::uint64_t kBytes = Log::kWords * 8;

}  // namespace

void Log::attach(Module module, const std::vector<std::string>& formats) {
  if (!buffer_) {
    buffer_ = allocate_or_throw(context_, kBytes, Storage::private_);
    clear();
  }
  std::lock_guard lock(mutex_);
  auto first = std::ranges::search(formats_, formats).begin();
  if (first == formats_.end()) first = formats_.insert(first, formats.begin(), formats.end());
  const std::uint64_t value[] = {buffer_->address,
                                 static_cast<std::uint64_t>(first - formats_.begin())};
  Address variable = 0;
  std::size_t size = 0;
  check(api.cuModuleGetGlobal_v2(&variable, &size, module, "mc_log"), "set up os_log");
  check(api.cuMemcpyHtoDAsync_v2(variable, value, sizeof value, context_.stream()),
        "set up os_log");
}

void Log::clear() {
  check(api.cuMemsetD8Async(buffer_->address, 0, kHeaderWords * 8, context_.stream()),
        "clear the log");
}

std::unique_ptr<Allocation> Log::collect() {
  std::lock_guard lock(mutex_);
  if (spare_copies_.empty())
    spare_copies_.push_back(allocate_or_throw(context_, kBytes, Storage::shared));
  check(
      api.cuMemcpyAsync(spare_copies_.back()->address, buffer_->address, kBytes, context_.stream()),
      "read the log");
  clear();
  std::unique_ptr<Allocation> copy = std::move(spare_copies_.back());
  spare_copies_.pop_back();
  return copy;
}

std::vector<std::string> Log::read(std::unique_ptr<Allocation> copy) {
  const auto* words = reinterpret_cast<const std::uint64_t*>(copy->host);
  const std::uint64_t end = kHeaderWords + std::min(words[0], kWords - kHeaderWords);
  std::vector<std::string> messages;
  std::lock_guard lock(mutex_);
  for (std::uint64_t at = kHeaderWords; at < end;) {
    const std::uint64_t format = words[at] >> 32, count = words[at] & 0xffffffff;
    if (format >= formats_.size() || count >= end - at) break;
    messages.push_back(msl::format_log(formats_[format], {words + at + 1, count}));
    at += count + 1;
  }
  if (words[1] > 0) {
    messages.push_back("(" + std::to_string(words[1]) + " more messages did not fit in the log)");
  }
  spare_copies_.push_back(std::move(copy));
  return messages;
}

}  // namespace metalcore::driver::cuda
