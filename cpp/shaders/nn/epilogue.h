// What follows the sums of a layer, in float: a bias for each column, a residual laid out like the
// result, and an activation. The host's side is nn/epilogue.py.
#pragma once

#include <metalcore/gemm/operands.h>

#define ACTIVATION_PIECEWISE 0
#define ACTIVATION_SIGMOID 1
#define ACTIVATION_TANH 2
#define ACTIVATION_SILU 3
#define ACTIVATION_GELU 4
#define ACTIVATION_GELU_TANH 5
#define ACTIVATION_ELU 6

#ifndef ACTIVATION
#define ACTIVATION ACTIVATION_PIECEWISE
#endif
#if ACTIVATION == ACTIVATION_GELU
#include <metalcore/math/real.h>
#endif

namespace nn {

struct Finish {
  uint has_bias;
  uint has_residual;
  float negative;  // The slope of leaky_relu, or the alpha of elu.
  float lowest;
  float highest;
};

METAL_FUNC float sigmoid(float x) { return 1 / (1 + exp(-x)); }

// One variant serves no activation, relu, relu6 and leaky_relu. Comparisons let a NaN through.
METAL_FUNC float activate(float x, Finish finish) {
#if ACTIVATION == ACTIVATION_SIGMOID
  return sigmoid(x);
#elif ACTIVATION == ACTIVATION_TANH
  return precise::tanh(x);
#elif ACTIVATION == ACTIVATION_SILU
  return x * sigmoid(x);
#elif ACTIVATION == ACTIVATION_GELU
  return 0.5f * x * (1 + metalcore::math::erf(x * M_SQRT1_2_F));
#elif ACTIVATION == ACTIVATION_GELU_TANH
  return x * sigmoid(1.5957691216f * (x + 0.044715f * x * x * x));
#elif ACTIVATION == ACTIVATION_ELU
  return x > 0 ? x : finish.negative * (exp(x) - 1);
#else
  // By its bits, since a CPU would branch on the sign, and guess wrong half the time.
  const int negative = as_type<int>(x) >> 31;
  x *=
      as_type<float>((negative & as_type<int>(finish.negative)) | (~negative & as_type<int>(1.0f)));
  x = x < finish.lowest ? finish.lowest : x;
  return x > finish.highest ? finish.highest : x;
#endif
}

// An epilogue for the engines of gemm.h. `bias` and `residual` are aligned like the result.
template <typename Element, typename Result, uint Width>
struct Epilogue {
  enum : uint { width = Width };

  gemm::Store<Result, Width> plain;
  device const Element* bias;
  device const Element* residual;
  Finish finish;

  bool rows_are_adjacent() const thread { return plain.rows_are_adjacent(); }
  long row(uint index) const thread { return plain.row(index); }

  void store(long row, uint column, const thread float* sums) const thread {
    using Run = gemm::Run<Element, Width>;
    Run added = Run::zeros(), skipped = Run::zeros();
    if (finish.has_bias) added = Run::load(bias + column);
    if (finish.has_residual) skipped = Run::load(residual + plain.offset(row, column));
    float values[Width];
    ACROSS_RUN
    for (uint i = 0; i < Width; ++i) {
      values[i] = activate(sums[i] + float(added.get(i)) + float(skipped.get(i)), finish);
    }
    plain.store(row, column, values);
  }
};

// Each batch has `columns` biases of its own.
template <uint Width, typename Element, typename Result>
METAL_FUNC Epilogue<Element, Result, Width> epilogue(device Result* out, gemm::Destination to,
                                                     device const Element* bias,
                                                     device const Element* residual, Finish finish,
                                                     uint split, uint batch, uint columns) {
  return {gemm::store_to<Width>(out, to, split, batch), bias + batch * columns, residual, finish};
}

}  // namespace nn

// A kernel's last buffer parameters, and the epilogue that they make.
#define NN_RESULT_PARAMETERS                                                      \
  device RESULT *out, constant gemm::Destination &to, device const ELEMENT *bias, \
      device const ELEMENT *residual, constant nn::Finish &finish
#define NN_EPILOGUE(split, batch, columns) \
  nn::epilogue<RESULT_WIDTH>(out, to, bias, residual, finish, split, batch, columns)
