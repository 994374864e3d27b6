// What a traced function does to the graph, in a form that is repeated without Python.
#pragma once

#include "graph/trace.h"

namespace metalcore::graph {

class Recipe {
 public:
  /// One that says the function must be called.
  Recipe() = default;
  /// Of a function that returned `result`.
  Recipe(const Trace& trace, nb::handle result);
  Recipe(const Recipe&) = delete;
  ~Recipe();

  /// The function's result for arguments with these cells, arrays and numbers. Null if it must be
  /// called after all, and then nothing was done.
  nb::object follow(std::span<Cell* const> cells, std::span<PyObject* const> arrays,
                    std::span<PyObject* const> numbers) const;
  std::size_t size() const { return steps_.size(); }

 private:
  /// Makes one node.
  struct Step {
    Kind kind;
    std::vector<int> inputs;
    int source = -1;  ///< The cell of a placeholder, or the conversion of a passed number.
    Number number;
    Ref constant;
  };
  struct Result {
    nb::object object;  ///< A constant, or the type of an array or a container.
    enum { constant, argument, array, container } is = constant;
    int cell = 0, flags = 0;  ///< For an argument, `cell` is its number among the arrays.
    nb::object layout, dtype;
    std::vector<Result> items;  ///< Those of a dict are its keys and values in turn.
  };
  struct Captured {
    CellRef cell;
    nb::object layout, dtype;
  };

  /// A point where the work so far is queued.
  struct Cut {
    std::size_t before;
    /// The steps since the last cut that are read after this one, and those read for the last time.
    std::vector<int> live, dead;
  };

  void place_cuts(const Trace& trace, std::span<Node* const> nodes);
  void queue_until(const Cut& cut, std::span<Ref> nodes, std::span<CellRef> holders) const;
  static Result describe(nb::handle object, const Trace& trace, Vector<Cell*>& cells);
  static nb::object build(const Result& result, std::span<const CellRef> cells,
                          std::span<PyObject* const> arrays);

  bool usable_ = false, sees_tapes_ = false;
  std::vector<nb::object> suppliers_;
  std::vector<Cut> cuts_;
  std::vector<Captured> captured_;
  std::vector<std::pair<int, Conversion>> conversions_;
  std::vector<Step> steps_;
  /// Cells, and the steps whose nodes they hold in the end. New cells come last.
  std::vector<std::pair<int, int>> values_;
  std::vector<int> scattered_;
  Result result_;
};

}  // namespace metalcore::graph
