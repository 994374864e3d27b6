// Softmax and its logarithm. x, out: [rows, width] of T. A team of threads for each row (see
// row.h).
//
// check: T=half LANES=4 TEAMS=1 WHOLE=1
// check: T=bfloat LANES=4 TEAMS=0 WHOLE=0
#include <metalcore/normalization/row.h>

struct Itself {
  Lanes operator()(Lanes x) const thread { return x; }
};

struct Exponential {
  float greatest, scale;

  METAL_FUNC Lanes operator()(Lanes x, uint = 0, uint = 0) const thread {
    // The quick form's error is far below the last digit of a short float.
    return (sizeof(T) == 2 ? fast::exp(x - greatest) : precise::exp(x - greatest)) * scale;
  }
};

struct Logarithm {
  float greatest, log_of_total;

  Lanes operator()(Lanes x, uint, uint) const thread { return x - greatest - log_of_total; }
};

METALCORE_ROW_KERNEL void row_softmax(device const T* x, device T* out, constant uint& logarithm,
                                      METALCORE_ROW_PARAMETERS) {
  METALCORE_TAKE_ROW(x, false);
  const float greatest = reduce<Greatest>(row, Itself());
  const float total = reduce<Sum>(row, Exponential{greatest, 1});
  if (logarithm != 0) {
    write(row, out, Logarithm{greatest, precise::log(total)});
  } else {
    write(row, out, Exponential{greatest, 1 / total});
  }
}
