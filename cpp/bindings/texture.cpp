#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>

#include "bindings/bindings.h"
#include "metalcore/device.h"

namespace metalcore::bindings {

void bind_texture(nb::module_& module) {
  module.def("pixel_format", [](const std::string& name) {
    const PixelFormat format = PixelFormat::named(name);
    return nb::make_tuple(format.name(), format.channels, to_str(name_of(format.scalar())));
  });

  nb::class_<Texture>(module, "TextureBase")
      .def(
          "__init__",
          [](Texture* self, const Device& device, int type, const std::string& format,
             std::array<std::uint64_t, 3> size, int access, nb::handle memory) {
            const TextureInfo info{static_cast<TextureType>(type),
                                   PixelFormat::named(format),
                                   {size[0], size[1], size[2]},
                                   static_cast<TextureAccess>(access)};
            new (self)
                Texture(memory.is_none() ? device.texture(info)
                                         : device.texture(info, HostBytes(memory, false).bytes()));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_prop_ro("access",
                   [](const Texture& self) { return to_str(name_of(self.info().access)); })
      .def("_read_into", [](const Texture& self,
                            nb::handle memory) { self.read(HostBytes(memory, true).bytes()); })
      .def("_write", [](const Texture& self,
                        nb::handle memory) { self.write(HostBytes(memory, false).bytes()); })
      .def("_copy_from", &Texture::copy_from)
      .def("_copy_to", &Texture::copy_to);

  nb::class_<Sampler>(module, "SamplerBase")
      .def("__init__", [](Sampler* self, std::uint8_t mag, std::uint8_t min,
                          std::array<std::uint8_t, 3> modes, std::uint8_t border, bool normalized) {
        using Address = Sampler::Address;
        new (self) Sampler{Sampler::Filter{mag},
                           Sampler::Filter{min},
                           {Address{modes[0]}, Address{modes[1]}, Address{modes[2]}},
                           Sampler::Border{border},
                           normalized};
      });
}

}  // namespace metalcore::bindings
