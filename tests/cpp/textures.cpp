#include <metalcore/metalcore.h>

#include "check.h"

using namespace metalcore;

TEST(a_texture_keeps_its_texels_through_the_device) {
  const Device cpu = device("cpu", false);
  const std::vector<float> texels{1, 2, 3, 4, 5, 6};
  const TextureInfo info{.format = PixelFormat::named("R32Float"), .size = {3, 2}};
  const Texture first = cpu.texture(info, std::as_bytes(std::span(texels))),
                second = cpu.texture(info);
  CHECK(second.read<float>() == std::vector<float>(6));

  const Buffer between = cpu.buffer(info.nbytes());
  first.copy_to(between);
  second.copy_from(between);
  const Completion copied = cpu.completion();
  copied.wait();
  CHECK(copied.done());
  CHECK(second.read<float>() == texels);
  CHECK(throws<ValueError>([&] { second.copy_from(cpu.buffer(4)); }));
  CHECK(throws<ValueError>([&] { cpu.texture({.type = TextureType::d1, .size = {2, 2}}); }));
}
