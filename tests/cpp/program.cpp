// Fuzzes the reader of programs from the checked-in samples. METALCORE_FUZZ_ROUNDS makes it longer.
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <random>
#include <sstream>
#include <thread>

#include "check.h"
#include "metalcore/metalcore.h"
#include "program/loaded.h"

namespace programs {

using namespace metalcore;
using program::Bytes;
using program::Container;

#ifdef __SANITIZE_THREAD__
constexpr int kRounds = 50;
#else
constexpr int kRounds = 600;
#endif
constexpr std::uint64_t kLargestRun = 1 << 22;
constexpr std::size_t kChecksumBytes = sizeof program::checksum({});

std::string path_of(const std::string& target) { return SAMPLES "/version1-" + target + ".mcx"; }

std::string contents_of(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

/// On the heap and of its exact size, so that a read past either end is seen.
Container container_of(const std::string& file) {
  constexpr std::align_val_t kAligned{program::kWeightAlignment};
  void* const copy = operator new(file.size(), kAligned);
  std::memcpy(copy, file.data(), file.size());
  return {{static_cast<const std::byte*>(copy), file.size()},
          {copy, [=](void* memory) { operator delete(memory, kAligned); }}};
}

/// A file under one block long, as its tensors.
struct Sample {
  explicit Sample(const std::string& target) {
    const std::string file = contents_of(path_of(target));
    const Container container = container_of(file);
    for (std::size_t end = 0;
         (end = file.find("\": {\"dtype\"", end + 1)) < file.find("\"checksums\"");) {
      const std::size_t start = file.rfind('"', end - 1) + 1;
      const std::string name = file.substr(start, end - start);
      const Bytes bytes = container.tensor(name);
      if (name.starts_with("padding/")) continue;
      tensors.emplace_back(name,
                           std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
    }
  }

  /// With a right checksum, so that a change gets past that. `edit` may change the header.
  template <class Edit>
  std::string packed(Edit edit) const {
    const auto pad = [](std::string& text, std::size_t before) {
      text.append(-(before + text.size()) % program::kWeightAlignment, ' ');
    };
    std::string header = R"({"__metadata__":{"format":"metalcore.program","version":"1"})", data;
    const auto add = [&](const std::string& name, std::size_t size) {
      header += ",\"" + name + "\":{\"data_offsets\":[" + std::to_string(data.size()) + "," +
                std::to_string(data.size() + size) + "]}";
    };
    for (const auto& [name, bytes] : tensors) add(name, bytes.size()), pad(data += bytes, 0);
    add("checksums", kChecksumBytes);
    edit(header += "}");
    pad(header, 8);
    const std::uint64_t length = header.size();
    std::string file = std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
    const auto sums = program::checksum(std::as_bytes(std::span(file)));
    return file.append(reinterpret_cast<const char*>(&sums), sizeof sums);
  }

  std::vector<std::pair<std::string, std::string>> tensors;
};

/// Mostly keeps JSON valid, by putting one value in the place of another.
void mutate(std::string& text, std::mt19937& random) {
  static const std::vector<std::string> values = {"0",
                                                  "1",
                                                  "2",
                                                  "3",
                                                  "4",
                                                  "7",
                                                  "16",
                                                  "63",
                                                  "255",
                                                  "4096",
                                                  "-1",
                                                  "1.5",
                                                  "1e999",
                                                  "4294967295",
                                                  "4294967296",
                                                  "4611686018427387903",
                                                  "18446744073709551615",
                                                  "null",
                                                  "true",
                                                  "[]",
                                                  "{}",
                                                  "[[0]]",
                                                  "[1,1,1]",
                                                  "\"\"",
                                                  "\"buffer\"",
                                                  "\"status\"",
                                                  "\"copy\"",
                                                  "\"fill\"",
                                                  "\"gemm\"",
                                                  "\"nan\"",
                                                  "\"float64\"",
                                                  "\"complex128\"",
                                                  "\"batch\"",
                                                  "\"checksums\"",
                                                  "{\"bytes\":\"f\"}",
                                                  "{\"bytes\":\"00ff\"}",
                                                  "\"\\u0000\"",
                                                  std::string(2000, '[') + std::string(2000, ']')};
  const std::size_t at = random() % text.size();
  if (random() % 10 == 0) {
    text[at] = static_cast<char>(random());
    return;
  }
  const std::size_t before = text.find_first_of(":[,", at);
  const std::size_t start = text.find_first_not_of(" \n[", before + 1);
  const std::size_t end = text.find_first_of(",]}:", start);
  if (before == text.npos || end == text.npos || text[end] == ':') return mutate(text, random);
  const std::string old = text.substr(start, end - start);
  const unsigned way = random() % 8;
  text.replace(start, end - start,
               way == 0 ? old + "," + old
               : way == 1
                   ? std::to_string(std::strtoull(old.c_str(), nullptr, 10) + random() % 33 - 16)
               : way < 5 ? values[random() % 10]
                         : values[random() % values.size()]);
}

/// False if it was refused. The null device checks each launch, and runs none.
bool loads_and_runs(const std::string& file) try {
  const Device null = device("null");
  program::Loaded loaded(null, container_of(file), {});
  for (const program::Plan& plan : loaded.manifest.plans) {
    std::vector<Buffer> buffers[2];
    for (const bool output : {false, true}) {
      for (const ArrayInfo& array : output ? plan.outputs : plan.inputs) {
        if (array.nbytes > kLargestRun) return false;
        buffers[output].push_back(null.empty(array.nbytes));
      }
    }
    loaded.run(plan, buffers[0], buffers[1]);
  }
  null.synchronize();
  return true;
} catch (const Error&) {
  return false;
}

TEST(a_changed_program_is_refused_or_runs_within_its_buffers) {
  const char* const asked = std::getenv("METALCORE_FUZZ_ROUNDS");
  const int rounds = asked ? std::atoi(asked) : kRounds;
  device("null").set_memory_limit(64 * kLargestRun);
  std::mt19937 random(18);
  const Sample samples[] = {Sample("apple"), Sample("apple"), Sample("cuda")};
  for (const Sample& sample : samples) CHECK(loads_and_runs(sample.packed([](std::string&) {})));
  int ran = 0;
  for (int round = 0; round < rounds; ++round) {
    Sample sample = samples[round % std::size(samples)];
    const unsigned part = random() % 5;  // The description, the plans or the header.
    const auto change = [&](std::string& text) {
      for (unsigned count = 1 + random() % 2; count; --count) mutate(text, random);
    };
    if (part < 4) change(sample.tensors[part > 0].second);
    ran += loads_and_runs(sample.packed([&](std::string& header) {
      if (part == 4) change(header);
    }));
  }
  CHECK(ran > 0 && ran < rounds);
}

TEST(any_changed_byte_and_any_other_length_is_refused) {
  const std::string file = contents_of(path_of("cuda"));
  const auto refused = [](const std::string& bytes) {
    return throws<FormatError>([&] {
      Container container = container_of(bytes);
      container.check(container.file());
    });
  };
  CHECK(!refused(file) && refused(file + '\0'));
  for (std::size_t at = 0; at < file.size(); at += kRounds > 100 ? 7 : 101) {
    std::string changed = file;
    changed[at] ^= 1 << at % 8;
    CHECK(refused(changed) && refused(file.substr(0, at)));
  }
}

TEST(threads_share_a_program) {
  const Program program(device("null"), path_of("apple"));
  const auto work = [&](std::uint64_t batch) {
    for (int round = 0; round < 50; ++round) {
      program.run(program.buffers(program.inputs()), program.buffers(program.outputs()),
                  {&batch, 1});
      if (round % 10 == 0) program.reset();
    }
  };
  std::thread other(work, 1);
  work(2);
  other.join();
  program.device().synchronize();
}

}  // namespace programs
