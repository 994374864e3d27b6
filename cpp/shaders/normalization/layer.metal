// Layer normalisation, or RMS normalisation if not CENTRED. x, out: [rows, width] of T; weight,
// bias: [width] of W. A team of threads for each row (see row.h).
//
// check: T=half W=float CENTRED=1 LANES=4 TEAMS=1 WHOLE=1
// check: T=bfloat W=bfloat CENTRED=0 LANES=4 TEAMS=0 WHOLE=0
#include <metalcore/normalization/moments.h>

struct Options {
  float eps;
  uint has_weight, has_bias;
};

struct Normalised {
  Deviation deviation;
  float scale;
  Options options;
  device const W* weight;
  device const W* bias;

  METAL_FUNC Lanes operator()(Lanes x, uint at, uint count) const thread {
    Lanes y = deviation(x) * scale;
    if (options.has_weight != 0) y *= Lanes(load_chunk(weight + at, count));
    if (CENTRED && options.has_bias != 0) y += Lanes(load_chunk(bias + at, count));
    return y;
  }
};

METALCORE_ROW_KERNEL void row_norm(device const T* x, device T* out, device const W* weight,
                                   device const W* bias, constant Options& options,
                                   METALCORE_ROW_PARAMETERS) {
  METALCORE_TAKE_ROW(x, false);
  Deviation deviation{0, 0};
  if (CENTRED) deviation = deviation_in(row);
  const float scale = precise::rsqrt(mean_square(row, deviation) + options.eps);
  write(row, out, Normalised{deviation, scale, options, weight, bias});
}
