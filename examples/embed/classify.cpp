// Classifies a photo with the ResNet that export_resnet.py wrote, with no Python.
//
//   classify resnet.mcx resnet.txt photo.ppm
#include <metalcore/metalcore.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

/// Rows of red, green and blue.
struct Photo {
  std::size_t width, height;
  std::vector<std::uint8_t> pixels;
};

/// An app would use its platform's decoder. `magick photo.jpg photo.ppm` makes such a file.
Photo read_ppm(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  const auto number = [&] {
    while ((file >> std::ws).peek() == '#') file.ignore(std::numeric_limits<int>::max(), '\n');
    std::size_t value = 0;
    return file >> value && value < 1 << 15 ? value : 0;
  };
  std::string magic(2, ' ');
  file.read(magic.data(), 2);
  Photo photo{number(), number(), {}};
  if (magic == "P6" && number() == 255) photo.pixels.resize(photo.width * photo.height * 3);
  file.ignore().read(reinterpret_cast<char*>(photo.pixels.data()), photo.pixels.size());
  if (!file || photo.pixels.empty()) {
    throw std::runtime_error(path + ": expected a whole binary PPM file of 8-bit pixels");
  }
  return photo;
}

/// The middle 87.5% of the shorter side, as in training, averaged down to `side` pixels.
std::vector<std::uint8_t> cropped(const Photo& photo, std::size_t side) {
  const double span = 0.875 * std::min(photo.width, photo.height);
  const auto covered = [&](std::size_t extent, std::size_t i) {
    const auto edge = [&](std::size_t n) -> std::size_t {
      return (extent - span) / 2 + span * n / side;
    };
    return std::pair(edge(i), std::max(edge(i) + 1, edge(i + 1)));
  };
  std::vector<std::uint8_t> pixels(side * side * 3);
  for (std::size_t i = 0; i < pixels.size(); ++i) {
    const auto [top, bottom] = covered(photo.height, i / 3 / side);
    const auto [left, right] = covered(photo.width, i / 3 % side);
    std::size_t sum = 0;
    for (std::size_t y = top; y < bottom; ++y) {
      for (std::size_t x = left; x < right; ++x)
        sum += photo.pixels[(y * photo.width + x) * 3 + i % 3];
    }
    pixels[i] = static_cast<std::uint8_t>(sum / ((bottom - top) * (right - left)));
  }
  return pixels;
}

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: classify PROGRAM LABELS PHOTO.ppm");
  const Photo photo = read_ppm(argv[3]);
  const metalcore::Device device = metalcore::device();
  const metalcore::Program resnet(device, argv[1]);

  const metalcore::Buffer pixels = device.buffer(cropped(photo, resnet.inputs().at(0).shape.at(0)));
  const metalcore::Buffer output = resnet.buffers(resnet.outputs()).at(0);
  resnet({pixels}, {output});
  const std::vector<float> chances = output.read<float>();

  std::vector<std::string> labels(chances.size());
  std::ifstream lines(argv[2]);
  for (std::string& label : labels) {
    if (!std::getline(lines, label))
      throw std::runtime_error(argv[2] + std::string(": expected a line for each class"));
  }
  std::vector<std::size_t> order(chances.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::size_t i) { return chances[i]; });
  order.resize(std::min<std::size_t>(order.size(), 5));
  for (const std::size_t i : order)
    std::printf("%6.2f%%  %s\n", 100 * chances[i], labels[i].c_str());
  metalcore::shutdown();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "classify: %s\n", error.what());
  return 1;
}
