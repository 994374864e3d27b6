import numpy as np
import pytest

import metalcore as mc

SOURCE = """#include <metal_stdlib>
using namespace metal;
struct Line { float slope; half2 range; };
struct Axpy {
  device const float* x [[id(0)]];
  device float* y [[id(1)]];
  Line line;
  constant float* bias;
  uchar turns;
};
kernel void axpy(constant Axpy& a, uint i [[thread_position_in_grid]]) {
  for (int n = 0; n < a.turns; ++n) a.y[i] += a.line.slope * a.x[i] + a.line.range.y + (a.bias ? *a.bias : 0);
}
kernel void mutable_axpy(device Axpy& a, uint i [[thread_position_in_grid]]) { a.y[i] += a.x[i]; }

class Material {
  float3 tint;
 public:
  texture2d<float> albedo;
  sampler how;
  float4 shade() constant { return albedo.sample(how, float2(0.5)) * float4(tint, 1); }
};
typedef device float4* Output;
struct Scene {
  constant Material* materials;
  array<texture2d<float, access::write>, 2> targets;
  Output outputs[2];
  float weights[5];
};
kernel void render(constant Scene& scene, uint i [[thread_position_in_grid]]) {
  *scene.outputs[i] = scene.materials[i].shade() * scene.weights[4];
  scene.targets[i].write(float4(i + 1), uint2(0));
}
struct Row { device int* values; int add; };
kernel void rows(constant Row* all, uint i [[thread_position_in_grid]]) { *all[i].values += all[i].add; }
"""


@pytest.fixture
def library(device):
    return device.compile(SOURCE)


def axpy(x, y, **others):
    return {
        "x": x,
        "y": y,
        "line": {"slope": 2, "range": (0, 1)},
        "bias": None,
        "turns": 1,
    } | others


def test_fields_go_by_name_or_position_and_may_be_arrays(library):
    x, y = np.arange(5, dtype=np.float32), np.zeros(5, np.float32)
    library["axpy"](axpy(x, y, turns=2), grid=5)
    library["axpy"]((x, y, (3, (0, 0)), np.float32([10]), 1), grid=5)
    library["mutable_axpy"](a=axpy(x, y), grid=5)
    np.testing.assert_array_equal(y, 2 * (2 * x + 1) + 3 * x + 10 + x)


def test_the_queue_sees_what_the_fields_read_and_write(device, library):
    (parameter,) = library["axpy"].parameters
    assert parameter.writable
    assert [f.writable for f in parameter.fields] == [False, True, False, False, False]
    start = np.arange(1 << 16, dtype=np.float32)
    a, b, c, d = device.buffer(start), *(device.buffer(start.nbytes) for _ in range(3))
    with device.record() as graph:
        for x, y in ((a, b), (a, c), (b, d)):
            library["axpy"](axpy(x, y), grid=start.size)
    assert [command.barrier for command in graph.commands] == [False, False, True]
    graph.replay()
    np.testing.assert_array_equal(d.numpy(np.float32), 4 * start + 3)

    other = device.buffer(start.nbytes)
    graph.rebind(d, other)
    graph.rebind(0, a=axpy(a, b, turns=0))
    graph.replay()
    np.testing.assert_array_equal(other.numpy(np.float32), 4 * start + 3)


def test_textures_samplers_arrays_and_pointers_to_other_argument_buffers(device, library):
    image = np.float32([[[0, 2, 4, 6], [2, 4, 6, 8]]])
    materials = [
        {"tint": (1, 10, 100), "albedo": device.texture(image), "how": mc.Sampler("linear")},
        {
            "tint": (1, 1, 1),
            "albedo": device.texture(image.astype(np.float16)),
            "how": mc.Sampler(),
        },
    ]
    targets = [device.texture((1, 1), "r32float"), device.texture((1, 1), "r16float")]
    outputs = [np.zeros(4, np.float32), np.zeros(4, np.float32)]
    scene = {
        "materials": materials,
        "targets": targets,
        "outputs": outputs,
        "weights": (0, 0, 0, 0, 2),
    }
    library["render"](scene, grid=2)
    np.testing.assert_array_equal(outputs, [[2, 60, 1000, 14], [4, 8, 12, 16]])
    assert [target.numpy().item() for target in targets] == [1, 2]


@pytest.mark.parametrize("count", [3, 300])
def test_a_pointer_takes_a_list_of_any_length(device, library, count):
    values = device.buffer(np.zeros(count, np.int32))
    library["rows"](
        [{"values": values.slice(4 * i, 4), "add": i} for i in range(count)], grid=count
    )
    np.testing.assert_array_equal(values.numpy(), np.arange(count))


def test_a_wrong_field_is_refused_before_anything_is_queued(device, library):
    x = device.buffer(np.zeros(4, np.float32))
    cases = [
        ({"x": x, "y": x}, TypeError, "no value for 'line', 'bias', 'turns'"),
        (axpy(x, x, z=1), TypeError, "the unknown name 'z'"),
        (axpy(x, x, line={"slope": 1}), TypeError, "field 'line'.* no value for 'range'"),
        (axpy(x, x, turns=256), ValueError, "field 'turns': expected a value that fits uint8"),
        (axpy(x.view(np.int32), x), TypeError, "field 'x': expected float32"),
        (axpy(x, 1.0), TypeError, "field 'y': expected a buffer"),
        ((x, x), TypeError, "got 2 values"),
        (device.buffer(64), TypeError, "a value for each field"),
        (bytes(48), TypeError, "a value for each field"),
    ]
    kernel, before = library["axpy"], device.counters().commands
    for value, error, message in cases:
        with pytest.raises(error, match=message):
            kernel(value, grid=4)
    assert device.counters().commands == before


@pytest.mark.devices("sanitizer")
def test_the_sanitizer_names_the_field(device, library):
    library["axpy"](axpy(device.buffer(16), device.buffer(64)), grid=5)
    with pytest.raises(mc.KernelError, match="read of element 4 of field 'x' of argument 'a'"):
        device.synchronize()


@pytest.mark.devices("cpu")
def test_nvrtc_lays_them_out_alike(device):
    try:
        library = mc.device("nvrtc").compile(SOURCE)
    except mc.Error as absent:
        pytest.skip(str(absent))
    for name in ("axpy", "render"):
        assert library[name].parameters == device.compile(SOURCE)[name].parameters


def test_a_type_that_a_struct_declares_is_not_that_struct(device):
    source = """
    template <typename T> struct Run { using Element = T; device T* start; };
    struct Tables {
      typedef int Count;
      struct Inner { device const float* values; };
      device float* other;
    };
    kernel void scale(device Run<float>::Element* out, constant Tables::Count& factor,
                      constant Tables::Inner& inner, uint i [[thread_position_in_grid]]) {
      out[i] = factor * inner.values[i];
    }"""
    host = np.arange(5, dtype="f4")
    out = device.empty(5, np.float32)
    device.compile(source)["scale"](out, 3, {"values": device.buffer(host)}, grid=5)
    np.testing.assert_array_equal(out.read(), 3 * host)
