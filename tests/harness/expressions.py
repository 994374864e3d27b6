"""Kernels that apply one of many MSL expressions to arrays."""

EMULATED = {"METALCORE_EMULATE_FLOAT64": 1}


class Expressions:
    """One kernel for a table of MSL expressions of `a`, `b` and `c`, so that it compiles once."""

    def __init__(self, device, operand, expressions, defines=None, result=None):
        self.device, self.names = device, list(expressions)
        cases = "\n".join(
            f"case {i}: out[i] = {text}; break;" for i, text in enumerate(expressions.values())
        )
        source = f"""
            #include <metalcore/math.h>
            using metalcore::bits_of;
            using metalcore::complex;
            using metalcore::f64;
            namespace math = metalcore::math;
            using T = {operand};
            kernel void apply(device const T* as, device const T* bs, device const T* cs,
                              device {result or operand}* out, constant int& which,
                              uint i [[thread_position_in_grid]]) {{
              const T a = as[i], b = bs[i], c = cs[i];
              switch (which) {{ {cases} }}
            }}"""
        self.kernel = device.compile(source, defines=defines)["apply"]

    def __call__(self, name, *operands, dtype=None):
        buffers = [self.device.buffer(x).view(None) for x in operands]
        out = self.device.empty(len(operands[0]), dtype or operands[0].dtype)
        arguments = (buffers * 3)[:3]
        self.kernel(*arguments, out.view(None), self.names.index(name), grid=len(operands[0]))
        return out.numpy()
