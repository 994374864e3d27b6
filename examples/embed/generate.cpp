// Continues token ids with the language model that `metalcore export` wrote, with no Python.
//
//   echo 504 3575 282 4649 314 | generate model.mcx COUNT [STOP_ID ...]
#include <metalcore/metalcore.h>

#include <algorithm>
#include <iostream>
#include <iterator>
#include <set>
#include <vector>

/// Takes tokens, and knows the likeliest next one. The program's state is the KV cache.
class Conversation {
 public:
  explicit Conversation(const metalcore::Program& model)
      : model_(model),
        inputs_(model.buffers(model.inputs())),
        outputs_(model.buffers(model.outputs())) {}

  /// A prompt goes in the longest runs that the program has.
  void add(std::span<const std::int32_t> ids) {
    const std::vector<std::uint64_t>& lengths = model_.sizes().at(0).values;
    while (!ids.empty()) {
      const std::uint64_t tokens = std::ranges::upper_bound(lengths, ids.size())[-1];
      inputs_.at(0).write(std::as_bytes(ids.first(tokens)));
      inputs_.at(1).write(std::as_bytes(std::span(&position_, 1)));
      model_.run(inputs_, outputs_, {&tokens, 1});
      position_ += tokens;
      ids = ids.subspan(tokens);
    }
  }

  /// To sample instead, read the logits from the first output.
  std::int32_t likeliest() const { return outputs_.at(1).read<std::int32_t>()[0]; }

 private:
  metalcore::Program model_;
  std::vector<metalcore::Buffer> inputs_, outputs_;
  std::int32_t position_ = 0;
};

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: generate PROGRAM COUNT [STOP_ID ...] < IDS");
  std::vector<std::int32_t> ids(std::istream_iterator<std::int32_t>(std::cin), {});
  if (ids.empty() || !std::cin.eof()) throw std::runtime_error("expected token ids on stdin");
  std::set<std::int32_t> stops;
  for (int i = 3; i < argc; ++i) stops.insert(std::stoi(argv[i]));

  Conversation conversation(metalcore::Program(metalcore::device(), argv[1]));
  for (int left = std::stoi(argv[2]); left > 0; --left) {
    conversation.add(ids);
    ids = {conversation.likeliest()};
    if (stops.contains(ids[0])) break;
    std::cout << ids[0] << ' ' << std::flush;
  }
  std::cout << '\n';
  metalcore::shutdown();
  return 0;
} catch (const metalcore::IndexError& error) {
  std::cerr << "\ngenerate: the context is full, or an id is no token: " << error.what() << '\n';
  return 1;
} catch (const std::exception& error) {
  std::cerr << "generate: " << error.what() << '\n';
  return 1;
}
