"""Expected texels come from NumPy, filters from PyTorch, and the rules from Metal's specification."""

import pickle

import numpy as np
import pytest

import metalcore as mc

SOURCE = """#include <metal_stdlib>
using namespace metal;
template <class T> kernel void convert(texture2d<T, access::read> from, texture2d<T, access::write> to,
                                       uint2 p [[thread_position_in_grid]]) {
  to.write(from.read(p), p);
}
template [[host_name("float")]] kernel decltype(convert<float>) convert<float>;
template [[host_name("uint")]] kernel decltype(convert<uint>) convert<uint>;
template [[host_name("int")]] kernel decltype(convert<int>) convert<int>;

kernel void sample1(texture1d<float> t, sampler s, device const float* at, device float4* out,
                    uint i [[thread_position_in_grid]]) { out[i] = t.sample(s, at[i]); }
kernel void sample2(texture2d<float> t, sampler s, device const float2* at, device float4* out,
                    uint i [[thread_position_in_grid]]) { out[i] = t.sample(s, at[i]); }
kernel void sample3(texture3d<float> t, sampler s, device const packed_float3* at, device float4* out,
                    uint i [[thread_position_in_grid]]) { out[i] = t.sample(s, at[i]); }

constexpr sampler texels(coord::pixel, s_address::clamp_to_zero, t_address::clamp_to_edge);
kernel void probe(texture2d_array<half> t [[texture(3)]], device half4* out) {
  constexpr sampler smooth(mag_filter::linear, min_filter::nearest);
  constexpr sampler white(address::clamp_to_border, border_color::opaque_white);
  out[0] = t.read(ushort2(2, 1), 1);
  out[1] = t.sample(texels, float2(2.5, 9), 1);
  out[2] = t.sample(texels, float2(-0.5, 0), 0);
  out[3] = t.sample(texels, float2(0.5, 0.5), 7, int2(2, 1));
  out[4] = t.sample(smooth, float2(0.5, 0.25), 0);
  out[5] = t.sample(smooth, float2(0.5, 0.25), 0, level(1));
  out[6] = t.gather(smooth, float2(0.5, 0.5), 1, int2(0), component::y);
  out[7] = t.sample(white, float2(2, 0), 0);
  out[8] = half4(t.get_width(), t.get_height(), t.get_array_size(), t.get_num_mip_levels());
}
kernel void increment(texture2d<float, access::read_write> t, uint2 p [[thread_position_in_grid]]) {
  t.write(t.read(p) * 2 + 1, p);
}
kernel void shifted(texture2d<float, access::read> from, texture2d<float, access::write> to,
                    constant uint2& by, constant uint2& onto, uint2 p [[thread_position_in_grid]]) {
  to.write(from.read(p + by), p + onto);
}
kernel void smear(texture2d<float, access::write> to, uint i [[thread_position_in_grid]]) {
  to.write(float4(i), uint2(1, 2));
}
kernel void stack(array<texture2d<float>, 3> layers [[texture(1)]], texture3d<float, access::write> to,
                  texture1d_array<float, access::write> rows, uint3 p [[thread_position_in_grid]]) {
  const float4 texel = is_null_texture(layers[p.z]) ? -1 : layers[p.z].read(p.xy);
  to.write(texel, p);
  if (p.y == 0) rows.write(texel, p.x, p.z);
}
"""
ENCODINGS = {
    "8unorm": np.uint8, "8snorm": np.int8, "8uint": np.uint8, "8sint": np.int8,
    "16unorm": np.uint16, "16snorm": np.int16, "16uint": np.uint16, "16sint": np.int16,
    "16float": np.float16, "32uint": np.uint32, "32sint": np.int32, "32float": np.float32,
}  # fmt: skip
FORMATS = [order + encoding for order in ("r", "rg", "rgba") for encoding in ENCODINGS]
FORMATS += ["bgra8unorm", "rgba8unorm_srgb", "bgra8unorm_srgb"]
SOME_FORMATS = ["r8unorm", "rg16snorm", "rgba16float", "bgra8unorm_srgb", "rg8sint", "r16uint"]


@pytest.fixture
def library(device):
    return device.compile(SOURCE)


def layout_of(name):
    order = name[: len(name) - len(name.lstrip("rgba"))]
    return order, ENCODINGS[name.removeprefix(order).removesuffix("_srgb")]


def decoded(name, stored):
    """Section 7.7 of the specification, for `stored` with an axis of channels."""
    order, dtype = layout_of(name)
    values = stored.astype(np.float64)
    if "norm" in name:
        values = np.maximum(values / np.iinfo(dtype).max, -1)
    texels = np.zeros((*stored.shape[:-1], 4))
    texels[..., 3] = 1
    texels[..., ["rgba".index(letter) for letter in order]] = values
    if "srgb" in name:
        colour = texels[..., :3]
        texels[..., :3] = np.where(
            colour <= 0.04045, colour / 12.92, ((colour + 0.055) / 1.055) ** 2.4
        )
    return texels


def encoded(name, texels):
    order, dtype = layout_of(name)
    texels = texels.astype(np.float64)
    if "norm" in name:
        texels = np.clip(np.nan_to_num(texels), -1 if "snorm" in name else 0, 1)
    if "srgb" in name:
        colour = texels[..., :3]
        texels[..., :3] = np.where(
            colour < 0.0031308, colour * 12.92, 1.055 * colour ** (1 / 2.4) - 0.055
        )
    values = texels[..., ["rgba".index(letter) for letter in order]]
    if "norm" in name:
        values = np.rint((values * np.iinfo(dtype).max).astype(np.float32))
    elif "int" in name:
        values = np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def check_format(device, library, name):
    order, dtype = layout_of(name)
    kernel, wide = {"uint": ("uint", "32uint"), "sint": ("int", "32sint")}.get(
        name[-4:], ("float", "32float")
    )
    rng = np.random.default_rng(0)
    shape = 16, 16, len(order)
    if "float" in name:
        stored = rng.normal(size=shape).astype(dtype)
    else:
        every = np.linspace(np.iinfo(dtype).min, np.iinfo(dtype).max, 256).round().astype(dtype)
        stored = np.stack([rng.permutation(every) for _ in order], -1).reshape(shape)
    texture, whole = device.texture(stored, name), device.texture((16, 16), "rgba" + wide)
    library[kernel](texture, whole, grid=(16, 16))
    np.testing.assert_array_equal(texture.numpy(), stored)
    np.testing.assert_array_equal(whole.numpy(), decoded(name, stored).astype(whole.dtype))

    texels = rng.uniform(-1.2, 1.2, (16, 16, 4)) * (1 if kernel == "float" else 70000)
    texels = (abs(texels) if kernel == "uint" else texels).astype(whole.dtype)
    if kernel == "float":
        texels[0, 0] = np.nan
    whole.write(texels)
    library[kernel](whole, texture, grid=(16, 16))
    np.testing.assert_array_equal(texture.numpy(), encoded(name, texels))


@pytest.mark.parametrize("name", SOME_FORMATS)
def test_a_format_converts_as_the_specification_says(device, library, name):
    check_format(device, library, name)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", sorted(set(FORMATS) - set(SOME_FORMATS)))
def test_so_does_every_other(device, library, name):
    check_format(device, library, name)


def test_every_format_keeps_its_bytes_and_starts_as_zeros(device):
    for name in FORMATS:
        order, dtype = layout_of(name)
        stored = np.arange(15 * len(order)).astype(dtype).reshape(3, 5, -1)
        np.testing.assert_array_equal(device.texture(stored, name).numpy(), stored, strict=True)
        assert not device.texture((3, 5), name).numpy().any()


PADDING = {
    "clamp_to_edge": "edge",
    "clamp_to_zero": "constant",
    "repeat": "wrap",
    "mirrored_repeat": "symmetric",
}


@pytest.mark.parametrize("shape", [(7,), (5, 7), (3, 5, 4)], ids=["1d", "2d", "3d"])
def test_samples_match_pytorch_for_each_filter_and_address_mode(device, library, shape):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(1)
    image = rng.integers(0, 256, (*shape, 4), np.uint8)
    at = rng.uniform(-1.7, 2.7, (300, len(shape))).astype(np.float32)
    texture, out = device.texture(image, type=f"{len(shape)}d"), np.zeros((300, 4), np.float32)
    grid = np.zeros((300, 3))
    grid[:, : len(shape)] = (at + 2.0) / 5 * 2 - 1
    for address in [*PADDING, "mirror_clamp_to_edge"]:
        padded = image / 255
        for axis, size in enumerate(shape):
            steps = [(2 * size, 2 * size, PADDING.get(address))]
            if address not in PADDING:
                steps = [(size, 0, "symmetric"), (size, 2 * size, "edge")]
            for before, after, mode in steps:
                widths = [(before, after) if a == axis else (0, 0) for a in range(image.ndim)]
                padded = np.pad(padded, widths, mode)
        volume = np.moveaxis(padded, -1, 0).reshape(
            1, 4, *(1,) * (3 - len(shape)), *padded.shape[:-1]
        )
        for filter, mode in (("nearest", "nearest"), ("linear", "bilinear")):
            library[f"sample{len(shape)}"](texture, mc.Sampler(filter, address), at, out, grid=300)
            expected = torch.nn.functional.grid_sample(
                torch.tensor(volume),
                torch.tensor(grid)[None, None, None],
                mode,
                align_corners=False,
            )
            np.testing.assert_allclose(
                out, expected.reshape(4, -1).T, atol=5e-6, err_msg=f"{filter} {address}"
            )


def test_constexpr_samplers_layers_offsets_and_gather(device, library):
    image = np.arange(2 * 2 * 4 * 4, dtype=np.float16).reshape(2, 2, 4, 4)
    out = np.zeros((9, 4), np.float16)
    library["probe"](device.texture(image, type="2d_array"), out, grid=1)
    corners = [image[1, y, x, 1] for x, y in ((1, 1), (2, 1), (2, 0), (1, 0))]
    expected = [image[1, 1, 2], image[1, 1, 2], [0] * 4, image[1, 1, 2], image[0, 0, 1:3].mean(0)]
    expected += [image[0, 0, 2], corners, [1] * 4, [4, 2, 2, 1]]
    np.testing.assert_array_equal(out, expected)


def test_an_array_of_textures_of_mixed_formats_may_have_a_gap(device, library):
    bytes_ = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    reals = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    volume = device.texture((3, 2, 3), "rgba32float")
    rows = device.texture((3, 3), "rgba32float", type="1d_array")
    library["stack"](
        [device.texture(bytes_), None, device.texture(reals)], volume, rows, grid=(3, 2, 3)
    )
    expected = np.stack([bytes_ / np.float32(255), np.full_like(reals, -1), reals])
    np.testing.assert_array_equal(volume.numpy(), expected)
    np.testing.assert_array_equal(rows.numpy(), expected[:, 0])


def test_the_queue_orders_kernels_copies_and_replays_on_textures(device, library):
    start = np.arange(12, dtype=np.float32).reshape(3, 4)
    texture, other = device.texture((3, 4), "r32float"), device.texture(start + 1)
    texture.write(device.buffer(start))
    for _ in range(3):
        library["increment"](texture, grid=(4, 3))
    copy = device.empty((3, 4), np.float32)
    with device.record() as graph:
        library["increment"](texture, grid=(4, 3))
        library["increment"](texture, grid=(4, 3))
        texture.copy_to(copy)
    assert [command.barrier for command in graph.commands] == [False, True, True]
    graph.replay()
    np.testing.assert_array_equal(copy.numpy(), start * 32 + 31)
    graph.rebind(t=other)
    graph.replay()
    np.testing.assert_array_equal(other.numpy(), (start + 1) * 4 + 3)


@pytest.mark.not_on("sanitizer")
def test_outside_a_texture_reads_are_zero_and_writes_are_dropped(device, library):
    image, out = np.full((3, 4, 4), 9, np.uint8), device.texture(np.ones((3, 4, 4), np.uint8))
    library["shifted"](device.texture(image), out, (2, 0), (0, 1), grid=(9, 9))
    assert out.numpy()[..., 0].tolist() == [[1, 1, 1, 1], [9, 9, 0, 0], [9, 9, 0, 0]]


@pytest.mark.devices("sanitizer")
def test_the_sanitizer_finds_stray_texels_and_races(device, library):
    def finding(name, *arguments, grid):
        library[name](*arguments, grid=grid)
        with pytest.raises(mc.KernelError) as error:
            device.synchronize()
        return str(error.value)

    def image():
        return device.texture((3, 4), "rgba8unorm")

    message = finding("shifted", image(), image(), (1, 0), (0, 0), grid=(4, 3))
    assert (
        "read of texel (4, 0, 0) of argument 'from' (texture 0), whose size is (4, 3, 1)" in message
    )
    line = SOURCE[: SOURCE.index("p + onto")].count("\n") + 1
    assert f"<source>:{line}: read by thread (3, 0, 0)" in message
    message = finding("shifted", image(), image(), (0, 0), (0, 2**32 - 1), grid=(4, 3))
    assert "write of texel (0, -1, 0) of argument 'to'" in message
    assert "data race on texel (1, 2, 0) of argument 'to'" in finding("smear", image(), grid=2)


def test_parameters_are_reflected(library):
    described = [
        (p.name, p.space, p.index, p.texture_type, p.access, p.scalar, p.length, p.writable)
        for p in library["stack"].parameters
    ]
    assert described == [
        ("layers", "texture", 1, "2d", "sample", "float32", 3, False),
        ("to", "texture", 0, "3d", "write", "float32", 0, True),
        ("rows", "texture", 4, "1d_array", "write", "float32", 0, True),
    ]


def test_a_wrong_argument_is_refused_before_anything_is_queued(device, library):
    def make(format="rgba8unorm", shape=(2, 2), **options):
        return device.texture(shape, format, **options)

    at, out = device.buffer(8), device.buffer(16)
    repeating = mc.Sampler(address="repeat", normalized=False)
    cases = [
        (
            "float",
            (make("r8uint"), make()),
            TypeError,
            r"'from' \(texture 0\).* float format.* r8uint",
        ),
        ("float", (make(shape=(2, 2, 2)), make()), TypeError, "type '2d'.* type '3d'"),
        ("float", (make(), make(access="read")), ValueError, "access 'write'.* access 'read'"),
        ("float", (make(access="write"), make()), ValueError, "access 'read'.* access 'write'"),
        (
            "float",
            (np.zeros((2, 2)), make()),
            TypeError,
            "got ndarray. Make one with device.texture",
        ),
        ("float", (out, make()), TypeError, "expected a texture .* got a buffer"),
        ("increment", (make("rg32float"),), TypeError, "both read and write.* rg32float"),
        (
            "sample2",
            (make(), None, at, out),
            TypeError,
            r"\(sampler 0\): expected a sampler .* None",
        ),
        ("sample2", (make(), repeating, at, out), ValueError, "pixel coordinates to clamp"),
        ("sample2", (make(), mc.Sampler(), make(), out), TypeError, "'at'.* got a texture"),
        ("stack", ([make()], make(), make()), TypeError, "expected 3 elements"),
    ]
    for name, arguments, error, message in cases:
        kernel, before = library[name], device.counters().commands
        with pytest.raises(error, match=message):
            kernel(*arguments, grid=1)
        assert device.counters().commands == before


def test_a_wrong_texture_is_not_made(device):
    image = np.zeros((2, 2, 4), np.uint8)
    texture = device.texture(image)
    assert (texture.format, texture.type, texture.width, texture.height) == (
        "rgba8unorm",
        "2d",
        2,
        2,
    )
    cases = [
        (lambda: device.texture(image, "rgb8unorm"), ValueError, "got 'rgb8unorm'"),
        (lambda: device.texture(image[..., :3]), ValueError, "add an alpha channel"),
        (lambda: device.texture(image, "rg8unorm"), ValueError, "2 channels"),
        (lambda: device.texture(image, "rgba32float"), TypeError, "float32 .* got uint8"),
        (lambda: device.texture(np.zeros((2, 2))), TypeError, "got float64"),
        (lambda: device.texture((2, 16385), "r8unorm"), ValueError, r"16384.* got \(16385"),
        (lambda: device.texture((0, 2), "r8unorm"), ValueError, "from 1 to"),
        (lambda: device.texture((2, 2)), TypeError, "a format with a shape"),
        (lambda: device.texture(image, type="cube"), ValueError, "got 'cube'"),
        (lambda: texture.write(image[:1]), ValueError, r"shape \(2, 2, 4\)"),
        (lambda: texture.copy_to(device.buffer(17)), ValueError, "16 bytes .* got 17"),
        (lambda: mc.Sampler("cubic"), ValueError, "got 'cubic'"),
        (lambda: pickle.dumps(texture), TypeError, "belongs to its device"),
    ]
    for attempt, error, message in cases:
        with pytest.raises(error, match=message):
            attempt()


@pytest.mark.devices("cpu")
def test_nvrtc_builds_them_too(device):
    try:
        library = mc.device("nvrtc").compile(SOURCE)
    except mc.Error as absent:
        pytest.skip(str(absent))
    for name in ("uint", "sample3", "probe", "stack"):
        assert library[name].parameters == device.compile(SOURCE)[name].parameters
