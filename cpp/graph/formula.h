// A recipe for an elementwise function, which serves operands of any shapes and layouts.
#pragma once

#include "graph/trace.h"

namespace metalcore::graph {

class Formula {
 public:
  /// An array for `trace` with the dtype and flags of `given`, and no axis or one of two elements.
  static nb::object model_of(nb::handle given, Trace& trace);

  /// One that is never followed.
  Formula() = default;
  /// Of a function that returned `result` for the models. It is followed only if that made
  /// elementwise nodes alone, and at most wrote the whole of one argument.
  Formula(const Trace& trace, nb::handle result);

  /// As `Recipe::follow`. Null also if the arrays do not broadcast.
  nb::object follow(std::span<PyObject* const> arrays, std::span<PyObject* const> numbers) const;

 private:
  struct Step {
    Kind kind;
    std::vector<int> inputs;
    int source = -1;  ///< The array of a placeholder, or the conversion of a passed number.
    Number number;
    std::uint64_t width = 0;
  };

  bool add(Node* node, const Trace& trace, Vector<const Node*>& added);

  bool usable_ = false;
  std::vector<std::pair<int, Conversion>> conversions_;
  std::vector<Step> steps_;          ///< The last gives the result, or the value that is written.
  int target_ = -1, returned_ = -1;  ///< Among the arrays.
  nb::object type_;                  ///< Of a new array.
  int flags_ = 0;
};

void bind_formulas(nb::module_& module);

}  // namespace metalcore::graph
