// metalcore::math: the elementwise functions of the Array API, under its names and with its special
// cases, for float, f64, complex<float> and complex<f64>. Call them by their qualified names, with
// arguments of one of those types; `round` takes ties to even and `remainder` is Python's `%`.
#pragma once

#include <metalcore/math/complex.h>
#include <metalcore/math/real.h>
