"""What is refused is refused by name, at the user's file and line, on both compilers."""

import pytest

import metalcore as mc

KERNEL = "kernel void k(device float* x) {"

# In each source the fault is on the second line.
FAULTS = {
    "cube": ("kernel void k(\ntexturecube<float> t) {}", "'texturecube' .* cube textures"),
    "undefined": (
        "\nfloat f(float); kernel void k(device float* o) { *o = f(1); }",
        "f. .* but not defined",
    ),
    "bicubic": (f"{KERNEL}\n constexpr sampler s(filter::bicubic); }}", "'bicubic' is not"),
    "attribute": (
        "typedef int\n__attribute__((vector_size(16))) V; kernel void k(device V* v) {}",
        "'vector_size' is not",
    ),
    "ray tracing": (f"{KERNEL}\n raytracing::ray r; }}", "ray tracing"),
    "tensor": (f"{KERNEL}\n tensor<device half, dextents<int, 2>> t; }}", "Metal 4 tensors"),
    "stage input": ("struct V { float x; };kernel void k(\nV v [[stage_in]]) {}", "stage_in"),
    "misspelt input": ("kernel void k(\nuint i [[thread_position]]) {}", "thread_position"),
    "value parameter": ("kernel void k(\nfloat a) {}", "parameter 'a' must point or refer"),
    "buffer index": ("kernel void k(\ndevice int* a [[buffer(31)]]) {}", "0 to 30, not 31"),
    "mutable global": (f"\nint count;{KERNEL} *x = count; }}", "constant address space"),
    "unset constant": (
        f"\nconstant int n [[function_constant(2)]];{KERNEL} *x = n; }}",
        "'n' .* no value",
    ),
    "bracket": (f"{KERNEL}\n *x = (1; }}", "'\\(' has no '\\)'"),
    "unknown name": (f"{KERNEL}\n *x = missing; }}", "missing"),
    "inside a macro": (f"#define M missing\n{KERNEL} *x = M; }}", "missing"),
    "inside a template": (
        f"template <class T> T f(T v) {{\nreturn v.w; }}\n{KERNEL} f(float2(1)); }}",
        "w",
    ),
    "component": (f"{KERNEL}\n *x = float2(1).xz.y; *x = float2(1).zx[0]; }}", ""),
    "vector conversion": (f"{KERNEL}\n float4 v = half4(1); }}", ""),
    "as_type": (f"{KERNEL}\n *x = as_type<float>(1.0h); }}", "same size"),
    "write to constant": ("kernel void k(constant int* x) {\n*x = 1; }", ""),
    "unknown address space": (
        "int f(device float*) { return 1; } int f(thread float*) { return 2; } template <class P>"
        f" struct G {{ P p; int g() {{ P q = p;\nreturn f(q); }} }};\n{KERNEL} *x = G<device float*>{{x}}.g(); }}",
        "differ by address space",
    ),
    "operators by address space": (
        "struct S { int operator()() thread { return 1; }\nint operator()() device { return 2; } };"
        f"\n{KERNEL} *x = S()(); }}",
        "differ only by address space",
    ),
}


@pytest.fixture(params=["cpu", "nvrtc"])
def compiler(request):
    try:
        return mc.device(request.param)
    except mc.Error as absent:
        pytest.skip(str(absent))


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_reported_at_its_line(compiler, fault, tmp_path):
    text, message = FAULTS[fault]
    (tmp_path / "fault.h").write_text(text)
    main = tmp_path / "main.metal"
    main.write_text('#include <metal_stdlib>\nusing namespace metal;\n#include "fault.h"\n')
    with pytest.raises(
        mc.CompileError, match=rf"^\S*fault\.h:2:\d+: error: .*(?:{message})"
    ) as error:
        compiler.compile(main)["k"]
    assert "mc_source" not in str(error.value)


def test_another_stage_is_refused_by_name(compiler):
    library = compiler.compile("fragment float4 shade() { return 1; } kernel void k() {}")
    assert library.names == ["k"]
    with pytest.raises(ValueError, match="shade"):
        library["shade"]


def test_a_file_that_uses_metal_4_tensors_keeps_its_other_kernels(compiler):
    library = compiler.compile("""
        #include <MetalPerformancePrimitives/MetalPerformancePrimitives.h>
        kernel void product() { mpp::tensor_ops::matmul2d_descriptor shape(8, 8, 8); }
        kernel void k() {}""")
    assert library["k"].parameters == ()
    with pytest.raises(mc.CompileError, match="Metal 4 tensors"):
        library["product"]
