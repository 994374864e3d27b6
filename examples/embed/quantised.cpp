// Calls the built-in Q8_0 mat-vec kernels from C++, and checks them against a loop.
#include <metalcore/metalcore.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <vector>

// As in a GGUF file.
struct Block {
  std::uint16_t scale;  // float16
  std::int8_t codes[32];
};

int main() try {
  constexpr std::uint32_t kRows = 100, kColumns = 256;
  constexpr std::uint16_t kOneSixteenth = 0x2c00;
  std::vector<Block> blocks(kRows * kColumns / 32, Block{kOneSixteenth, {}});
  std::vector<float> x(kColumns), expected(kRows);
  for (std::uint32_t i = 0; i < kColumns; ++i) x[i] = std::sin(float(i));
  for (std::uint32_t i = 0; i < kRows * kColumns; ++i) {
    const std::int8_t code = blocks[i / 32].codes[i % 32] = std::int8_t(i * 37 % 251);
    expected[i / kColumns] += code / 16.0f * x[i % kColumns];
  }

  const metalcore::Device device = metalcore::device();
  const metalcore::Buffer weights = device.empty(blocks.size() * sizeof(Block));
  weights.write(std::as_bytes(std::span(blocks)));
  const metalcore::Buffer input = device.buffer(x);
  const metalcore::Buffer out = device.buffer(kRows * sizeof(float));

  // Each shader's opening comment gives its macros and its grid, and llm/product.h the parameters.
  const bool gpu = device.has("gpu") && device.has("simdgroup");
  const metalcore::Kernel matvec =
      gpu ? device.compile("#include <metalcore/llm/matvec.metal>",
                           {.defines = {{"FORMAT", "Q8_0"},
                                        {"ROWS", "8"},
                                        {"BATCH", "1"},
                                        {"PIECE", "16"}}})["matvec"]
          : device.compile("#include <metalcore/llm/serial_products.metal>",
                           {.defines = {{"FORMAT", "Q8_0"}}})["serial_matvec"];
  const metalcore::Launch launch =
      gpu ? metalcore::Launch{.groups = (kRows + 7) / 8, .threadgroup = 32}
          : metalcore::Launch{.grid = metalcore::Size3(1, (kRows + 3) / 4)};
  const std::array<metalcore::Argument, 3> rows = {kRows, 0, 0};
  matvec({weights, /* second */ weights, /* routes */ weights, input, /* norm */ input,
          /* ahead */ weights, out, std::span<const metalcore::Argument>(rows), kColumns,
          /* tokens */ 1, /* stride */ kRows,
          /* steps */ 0, /* eps */ 0.0f},
         launch);

  const std::vector<float> got = out.read<float>();
  std::uint32_t right = 0;
  for (std::uint32_t row = 0; row < kRows; ++row)
    right += std::abs(got[row] - expected[row]) < 1e-3f;
  std::printf("%u of %u rows match on %s\n", right, kRows, device.info().name.c_str());
  return right == kRows ? 0 : 1;
} catch (const metalcore::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
