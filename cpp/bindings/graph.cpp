#include "metalcore/graph.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"

namespace metalcore::bindings {

void bind_graph(nb::module_& module) {
  using Change = std::tuple<std::size_t, std::string, nb::object>;
  nb::class_<Graph>(module, "GraphHandle")
      .def("end", &Graph::end)
      .def("replay", &Graph::replay)
      .def("commands",
           [](const Graph& self) {
             nb::list commands;
             for (auto& [name, parameters, barrier] : self.commands()) {
               commands.append(nb::make_tuple(to_str(name), std::move(parameters), barrier));
             }
             return commands;
           })
      .def("replace", [](const Graph& self, const Buffer& old,
                         const Buffer& replacement) { self.rebind(old, replacement); })
      .def("change", [](const Graph& self, const std::vector<Change>& given) {
        ArgumentReader reader;
        std::vector<Graph::Change> changes;
        for (const auto& [command, name, value] : given) {
          changes.push_back({command, name, reader.require(value)});
        }
        self.rebind(changes);
      });
}

}  // namespace metalcore::bindings
