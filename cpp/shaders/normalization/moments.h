// The mean and variance of a row, from differences with its first element and then with the mean:
// neither a large offset nor a constant row loses digits.
#pragma once

#include <metalcore/normalization/row.h>

struct Deviation {
  float origin, mean;

  METAL_FUNC Lanes operator()(Lanes x) const thread { return x - origin - mean; }
};

struct Squared {
  Deviation deviation;

  METAL_FUNC Lanes operator()(Lanes x) const thread { return deviation(x) * deviation(x); }
};

METAL_FUNC Deviation deviation_in(thread const Row& row) {
  const float origin = float(row.x[0]);
  return Deviation{origin, reduce<Sum>(row, Deviation{origin, 0}) / float(row.width)};
}

METAL_FUNC float mean_square(thread const Row& row, Deviation deviation) {
  return reduce<Sum>(row, Squared{deviation}) / float(row.width);
}
