"""metalcore.random against Philox's published answers, its own specification and statistics."""

import json
import math
import threading

import ml_dtypes
import numpy as np
import pytest

import metalcore as mc

COUNT = 200_000
SEED = 0x0123456789ABCDEF
# From Random123's kat_vectors: counter, key and result of philox4x32 with 10 rounds.
KNOWN_ANSWERS = [
    ([0, 0, 0, 0], [0, 0], [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


def philox(counter, key):
    (a, b, c, d), (first, second) = np.array(counter, np.uint64), key
    for _ in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = q >> 32 ^ b ^ first, q % 2**32, p >> 32 ^ d ^ second, p % 2**32
        first, second = (first + 0x9E3779B9) % 2**32, (second + 0xBB67AE85) % 2**32
    return np.stack([a, b, c, d], axis=-1).astype(np.uint32)


def words(count, dtype, draw=0):
    """The stream that docs/random.md specifies."""
    blocks = np.arange(count // 2 + 1)
    counter = [blocks, 0 * blocks, 0 * blocks + draw, 0 * blocks]
    return philox(counter, (SEED % 2**32, SEED >> 32)).ravel().view(dtype)[:count]


@pytest.fixture
def rng():
    return mc.random.default_rng(SEED)


def test_philox_gives_its_published_answers(device):
    kernel = device.compile("""
        #include <metalcore/random/philox.h>
        kernel void k(device uint4* x, constant uint2& key) { *x = metalcore::philox(*x, key); }
    """)["k"]
    for counter, key, expected in KNOWN_ANSWERS:
        x = np.array(counter, np.uint32)
        kernel(x, key, grid=1)
        assert x.tolist() == expected == philox(counter, key).tolist()


def test_draws_are_the_specified_bits(device, rng):
    got = rng.uniform(size=1001, dtype=mc.float32, device=device).read()
    assert got.dtype == np.float32
    assert np.array_equal(got, (words(1001, np.uint32) >> 8) / 2**24)
    got = rng.random((7, 11), device=device).read()
    assert np.array_equal(got.ravel(), (words(77, np.uint64, draw=1) >> 11) / 2**53)
    got = rng.integers(2**64, size=77, dtype=mc.uint64, device=device).read()
    assert np.array_equal(got, words(77, np.uint64, draw=2))
    got = rng.integers(-5, 1000, 77, device=device).read()
    assert got.tolist() == [-5 + (int(w) * 1005 >> 64) for w in words(77, np.uint64, draw=3)]


@pytest.mark.parametrize(("dtype", "word"), [(np.float32, np.uint32), (np.float64, np.uint64)])
def test_normal_is_box_muller_with_the_same_bits_on_every_device(device, rng, dtype, word):
    count = 1002 if "sanitizer" in device.features else COUNT
    got = rng.normal(0.5, 3, count, dtype=dtype, device=device).read()
    on_cpu = mc.random.default_rng(SEED).normal(0.5, 3, count, dtype=dtype, device="cpu")
    assert got.tobytes() == on_cpu.read().tobytes()
    size = words(count, word)[::2]
    radius = np.sqrt(-2 * np.log((size >> 1 | 1) / 2.0 ** (8 * size.itemsize - 1)))
    pairs = (got.reshape(-1, 2).astype(np.float64) - 0.5) / 3
    np.testing.assert_allclose((pairs**2).sum(axis=1), radius**2, *[16 * np.finfo(dtype).eps] * 2)


def assert_uniform(fractions):
    """Kolmogorov and Smirnov's test at the 0.1% level, and no correlation between neighbours."""
    n = len(fractions)
    assert np.abs(np.sort(fractions) - (np.arange(n) + 0.5) / n).max() < 1.95 / math.sqrt(n)
    for lag in 1, 2, 4:
        assert abs(np.corrcoef(fractions[lag:], fractions[:-lag])[0, 1]) < 4 / math.sqrt(n)


@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reals_have_their_distributions(device, rng, dtype):
    x = rng.uniform(-2, 6, COUNT, dtype=dtype, device=device).read().astype(np.float64)
    assert_uniform((x + 2) / 8)
    z = (rng.normal(3, 0.5, COUNT, dtype=dtype, device=device).read().astype(np.float64) - 3) * 2
    assert_uniform(np.array([math.erfc(-v / math.sqrt(2)) / 2 for v in z]))
    assert abs((z**4).mean() - 3) < 4 * math.sqrt(96 / COUNT)
    assert_uniform(np.arctan2(z[::2], z[1::2]) / (2 * np.pi) + 0.5)


@pytest.mark.not_on("sanitizer")
def test_integers_have_no_bias_where_a_plain_product_would(device, rng):
    x = rng.integers(3 * 2**62, size=COUNT, dtype=mc.uint64, device=device).read()
    assert_uniform(x / (3 * 2.0**62))
    counts = np.bincount((x % 3).astype(int))
    assert np.abs(counts - COUNT / 3).max() < 4 * math.sqrt(COUNT * 2 / 9)


@pytest.mark.not_on("sanitizer")
def test_narrow_types_keep_within_their_bounds(device, rng):
    for dtype in np.float16, ml_dtypes.bfloat16:
        x = rng.uniform(-1, 1, COUNT, dtype=dtype, device=device).read()
        assert x.dtype == dtype and x.min() >= -1 and 0.99 < x.max() < 1
    x = rng.integers(-128, 127, 10_000, mc.int8, endpoint=True, device=device).read()
    assert np.unique(x).tolist() == list(range(-128, 128))
    assert set(rng.integers(2, size=100, dtype=mc.bool, device=device).read().view(np.uint8)) == {
        0,
        1,
    }


@pytest.mark.not_on("sanitizer")
def test_parameters_broadcast(device, rng):
    low = np.array([[0.0], [100.0]], np.float32)
    x = rng.uniform(mc.asarray(low, device=device), low + np.array([1, 2, 4])).read()
    unit = (words(6, np.uint64) >> 11).reshape(2, 3) / 2**53
    np.testing.assert_allclose(x, low + unit * [1, 2, 4], 1e-6)
    assert rng.integers([3, -7], [4, -6], (2, 2), device=device).read().tolist() == [[3, -7]] * 2
    assert rng.normal(device=device).shape == ()
    assert rng.normal(size=(0, 3), device=device).read().shape == (0, 3)


def test_seed_restarts_the_shared_generator(device):
    mc.random.seed(SEED)
    first, second = (mc.random.uniform(size=8, device=device).read() for _ in range(2))
    mc.random.seed(SEED)
    assert np.array_equal(mc.random.uniform(size=8, device=device).read(), first)
    assert np.array_equal(second, (words(8, np.uint64, draw=1) >> 11) / 2**53)
    mc.random.seed()
    assert not np.array_equal(mc.random.uniform(size=8, device=device).read(), first)


def test_each_replay_of_a_jitted_function_draws_afresh(device, rng):
    step = mc.jit(lambda x: x + rng.uniform(size=8, dtype=x.dtype, device=device))
    x = mc.asarray(np.zeros(8, np.float32), device=device)
    for _ in range(2):
        for draw in range(4):
            assert np.array_equal(step(x).read(), (words(8, np.uint32, draw) >> 8) / 2**24)
        rng.seed(SEED)


def test_threads_never_share_a_draw(device, rng):
    drawn = []

    def draw():
        drawn.extend(rng.uniform(size=4, device=device) for _ in range(25))

    threads = [threading.Thread(target=draw) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({x.read().tobytes() for x in drawn}) == 100


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda r: r.seed(-1), ValueError, "seed: expected an integer from 0"),
        (lambda r: r.seed(1.5), TypeError, "seed: expected an integer"),
        (lambda r: r.uniform(2, 1), ValueError, "low <= high"),
        (lambda r: r.uniform(0, 1e300, dtype="f4"), ValueError, "finite in float32"),
        (lambda r: r.uniform(dtype=mc.int32), TypeError, "floating-point dtype"),
        (lambda r: r.uniform(size=-1), ValueError, "negative"),
        (lambda r: r.normal(0, -1), ValueError, "a scale of zero or more"),
        (lambda r: r.normal("0"), TypeError, "real numbers"),
        (lambda r: r.normal(np.zeros((2, 3)), size=3), ValueError, "broadcast to"),
        (lambda r: r.integers(5, 5), ValueError, "low < high"),
        (lambda r: r.integers(0, 257, dtype=mc.uint8), ValueError, "within uint8"),
        (lambda r: r.integers(0.5, 3), TypeError, "integer bounds"),
    ],
)
def test_bad_input_is_refused_and_uses_no_draw(device, rng, call, error, text):
    with pytest.raises(error, match=text):
        call(rng)
    assert rng.uniform(device=device).read() == (words(1, np.uint64)[0] >> 11) / 2**53


def test_a_saved_state_repeats_the_draws(device):
    rng = mc.random.RandomState()
    for _ in range(2):  # Before the device has drawn, and after.
        state = json.loads(json.dumps(rng.get_state()))
        first = rng.random(4, mc.float32, device=device).tolist()
        for other in mc.random.RandomState(1), rng:
            other.set_state(state)
            assert other.random(4, mc.float32, device=device).tolist() == first
    with pytest.raises(ValueError, match="from get_state"):
        rng.set_state(np.random.get_state())
