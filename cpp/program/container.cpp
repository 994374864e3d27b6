#include "program/container.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <charconv>
#include <cstring>

#include "program/json.h"
#include "program/parallel.h"

namespace metalcore::program {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // As in the safetensors library.

std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Comes before any other check, since a later version may change all the rest.
void require_known_version(const Field& header) {
  if (!header.has("__metadata__") || !header["__metadata__"].has("format") ||
      !header["__metadata__"]["format"].is("metalcore.program")) {
    throw FormatError("expected a program from metalcore.export, got another safetensors file");
  }
  const Field given = header["__metadata__"]["version"];
  const std::string& text = given.string();
  int version = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), version);
  if (error != std::errc() || end != text.data() + text.size() || version < 1) {
    given.refuse("a whole number from 1");
  }
  if (version > kVersion) {
    core::fail<FormatError>("expected format version ", kVersion, " at most, got version ", version,
                            ". Upgrade metalcore, or export the program again with this release.");
  }
}

}  // namespace

std::array<std::uint64_t, 4> checksum(Bytes block) {
  std::uint64_t a = 0, b = 0, c = 0, d = 0;
  const auto add = [&](std::size_t at, std::size_t width) {
    std::uint32_t word = 0;
    std::memcpy(&word, block.data() + at, width);
    a += word, b += a, c += b, d += c;
  };
  const std::size_t whole = block.size() / 4 * 4;
  for (std::size_t at = 0; at < whole; at += 4) add(at, 4);
  if (whole < block.size()) add(whole, block.size() - whole);
  return {a, b, c, d};
}

Container Container::open(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) core::fail<FormatError>("expected a file to read, got: ", std::strerror(errno));
  struct stat facts = {};
  const bool regular = fstat(file, &facts) == 0 && S_ISREG(facts.st_mode);
  const auto size = static_cast<std::size_t>(facts.st_size);
  void* const start =
      regular && size ? mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0) : nullptr;
  const int error = errno;
  close(file);
  if (!regular) throw FormatError("expected a file, got a folder or a device");
  if (start == MAP_FAILED) {
    core::fail<FormatError>("expected a file that can be mapped, got: ", std::strerror(error));
  }
  return {{static_cast<const std::byte*>(start), size},
          {start, [size](void* mapped) { mapped&& munmap(mapped, size); }}};
}

Container::Container(Bytes file, std::shared_ptr<void> owner)
    : file_(file), owner_(std::move(owner)) {
  std::uint64_t length = 0;
  if (file.size() > sizeof length) std::memcpy(&length, file.data(), sizeof length);
  if (length == 0 || length > kMaxHeaderBytes || as_text(file)[sizeof length] != '{') {
    core::fail<FormatError>("expected a program from metalcore.export, got ", file.size(),
                            " bytes that do not start as one");
  }
  const auto require_size = [&](std::uint64_t least, std::uint64_t most) {
    if (file.size() < least) {
      core::fail<FormatError>("expected ", least, " bytes, got ", file.size(),
                              ": the file is truncated");
    }
    if (file.size() > most) {
      core::fail<FormatError>("expected ", most, " bytes, got ", file.size(),
                              ": the file has been altered");
    }
  };
  const std::uint64_t start = sizeof length + length;
  require_size(start, file.size());
  const nlohmann::json header =
      parse_json(as_text(file.subspan(sizeof length, length)), "the header");
  const Field tensors(header, "the header");
  require_known_version(tensors);

  const std::uint64_t end = start + tensors["checksums"]["data_offsets"].items(2)[1].below();
  require_size(end, end);
  for (const Field& tensor : tensors.members()) {
    if (tensor.name() == "__metadata__") continue;
    const auto offsets = tensor["data_offsets"].items(2);
    const std::uint64_t last = offsets[1].below(end - start + 1),
                        first = offsets[0].below(last + 1);
    tensors_.emplace(tensor.name(), file.subspan(start + first, last - first));
  }
  checksums_ = tensor("checksums");
  checked_.resize((end - checksums_.size() + kChecksumBlock - 1) / kChecksumBlock);
  if (checksums_.size() != checked_.size() * sizeof checksum({})) {
    core::fail<FormatError>("expected ", checked_.size(), " checksums, got ", checksums_.size(),
                            " bytes of them: the file has been altered");
  }
  check(file.first(start));
}

Bytes Container::tensor(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    core::fail<FormatError>("expected a tensor named ", shown(name), ", got none");
  }
  return found->second;
}

std::string_view Container::text(const std::string& name) {
  const Bytes bytes = tensor(name);
  check(bytes);
  return as_text(bytes);
}

void Container::check(Bytes part) {
  const Bytes covered = file_.first(file_.size() - checksums_.size());
  const std::size_t begin = part.data() - file_.data();
  const std::size_t end = std::min(begin + part.size(), covered.size());
  std::vector<std::size_t> blocks;
  for (std::size_t block = begin / kChecksumBlock; block * kChecksumBlock < end; ++block) {
    if (!checked_[block]) blocks.push_back(block);
  }
  in_parallel(blocks.size(), [&](std::size_t i) {
    const std::size_t at = blocks[i] * kChecksumBlock;
    const std::size_t size = std::min(kChecksumBlock, covered.size() - at);
    const auto sums = checksum(covered.subspan(at, size));
    if (std::memcmp(&sums, checksums_.data() + blocks[i] * sizeof sums, sizeof sums) != 0) {
      core::fail<FormatError>("expected bytes ", at, " to ", at + size,
                              " to match their checksum, got others: the file has been altered");
    }
    checked_[blocks[i]] = true;
  });
}

}  // namespace metalcore::program
