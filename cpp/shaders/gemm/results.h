// Where a kernel's sums go: to `out` as RESULT, or to an epilogue that compiler/epilogues.py has
// written before the shader. A kernel's last buffer parameters are GEMM_RESULT_PARAMETERS, and
// GEMM_RESULT gives what stores RESULT_WIDTH sums at a time.
#pragma once

#include <metalcore/gemm/operands.h>

#ifdef EPILOGUE
namespace gemm {

template <uint Width>
struct Finished {
  enum : uint { width = Width };

  Store<float, Width> places;
  uint first_column;
  metalcore::array::Epilogue epilogue;

  bool rows_are_adjacent() const thread { return places.rows_are_adjacent(); }
#ifdef EPILOGUE_BY_ROW
  // The coordinate that the epilogue is told is the engine's row, and so is one for a whole run.
  long row(uint index) const thread { return index; }

  void store(long row, uint column, const thread float* sums) const thread {
    epilogue.store<Width, 1>(places.offset(places.row(uint(row)), column), uint(row), sums);
  }
#else
  long row(uint index) const thread { return places.row(index); }

  void store(long row, uint column, const thread float* sums) const thread {
    const long place = places.offset(row, column);
#if TRANSPOSED
    // The engine's rows are the result's few columns.
    column = uint(place % places.to.column);
#endif
    epilogue.store<Width>(place, first_column + column, sums);
  }
#endif
};

template <uint Width>
METAL_FUNC Finished<Width> finished(metalcore::array::Epilogue epilogue, Destination to,
                                    uint batch) {
  return {{nullptr, to, batch * to.batch}, batch * to.batch_columns, epilogue};
}

}  // namespace gemm

#define GEMM_RESULT_PARAMETERS constant gemm::Destination &to, EPILOGUE_PARAMETERS
#define GEMM_RESULT(split, batch) gemm::finished<RESULT_WIDTH>(EPILOGUE, to, batch)
#else
#define GEMM_RESULT_PARAMETERS constant gemm::Destination &to, device RESULT *out
#define GEMM_RESULT(split, batch) gemm::store_to<RESULT_WIDTH>(out, to, split, batch)
#endif
