#include "drivers/cpu/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <new>

namespace metalcore::driver::cpu {
namespace {

constexpr std::uint64_t kHugePage = 2 << 20;
constexpr std::uint64_t kGuard = 1 << 20;

// A stretch of a 47-bit address space that the system hands out last.
constexpr std::uint64_t kRemoteStart = std::uint64_t{32} << 40;
constexpr std::uint64_t kRemoteBytes = std::uint64_t{32} << 40;
constexpr std::uint64_t kRemoteGap = std::uint64_t{1} << 30;

std::atomic<std::uint64_t> remote_cursor{0};

void* map_remote(std::uint64_t bytes, std::uint64_t alignment, int flags) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    // Uneven gaps, or an index that wrapped around 2^32 would lead straight to another buffer.
    const std::uint64_t gap = kRemoteGap + (remote_cursor * 0x9e3779b97f4a7c15 >> 34);
    const std::uint64_t offset = remote_cursor.fetch_add(bytes + alignment + gap) % kRemoteBytes;
    void* const wanted = reinterpret_cast<void*>(round_up(kRemoteStart + offset, alignment));
    void* const got = mmap(wanted, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (got == wanted) return got;
    if (got == MAP_FAILED) throw std::bad_alloc();
    munmap(got, bytes);
  }
  return nullptr;
}

}  // namespace

std::uint64_t page_bytes() { return static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)); }

Mapping::Mapping(std::uint64_t bytes, Use use, std::uint64_t alignment) : size_(bytes) {
  alignment = std::max(alignment, kHugePage);
  bytes = round_up(bytes, page_bytes());
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (use == Use::sparse ? MAP_NORESERVE : 0);
  if ((reserved_ = map_remote(bytes, alignment, flags))) {
    reserved_bytes_ = bytes;
    data_ = static_cast<std::byte*>(reserved_);
  } else {
    reserved_bytes_ = bytes + alignment + 2 * kGuard;
    reserved_ = mmap(nullptr, reserved_bytes_, PROT_NONE, flags, -1, 0);
    if (reserved_ == MAP_FAILED) throw std::bad_alloc();
    data_ = reinterpret_cast<std::byte*>(
        round_up(reinterpret_cast<std::uint64_t>(reserved_) + kGuard, alignment));
    if (mprotect(data_, bytes, PROT_READ | PROT_WRITE) != 0) {
      munmap(reserved_, reserved_bytes_);
      throw std::bad_alloc();
    }
  }
#ifdef MADV_HUGEPAGE
  if (bytes >= kHugePage)
    madvise(data_, bytes, use == Use::dense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
}

Mapping::~Mapping() { munmap(reserved_, reserved_bytes_); }

}  // namespace metalcore::driver::cpu
