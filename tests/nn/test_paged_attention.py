import numpy as np
import pytest
import torch

import metalcore as mc
from harness.comparison import assert_close
from harness.operands import upload
from metalcore.nn import Batch, Pages, paged_attention, write_pages


def expected(q, k, v, positions, scale=None, window=None, soft_cap=None, sinks=None):
    """For one sequence: q is (tokens, heads, size), and k and v are (length, fewer heads, size)."""
    q, k, v = (torch.from_numpy(x.astype(np.float64)).transpose(0, 1) for x in (q, k, v))
    k, v = (x.repeat_interleave(len(q) // len(x), 0) for x in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if soft_cap:
        scores = soft_cap * torch.tanh(scores / soft_cap)
    behind = torch.from_numpy(positions)[:, None] - torch.arange(k.shape[1])
    scores = scores.masked_fill((behind < 0) | (behind >= (window or 2**31)), -np.inf)
    sinks = torch.from_numpy(np.full(len(q), -np.inf) if sinks is None else sinks).double()
    scores = torch.cat([scores, sinks[:, None, None].expand(-1, q.shape[1], 1)], -1)
    return (scores.softmax(-1)[..., :-1] @ v).transpose(0, 1).numpy()


def batch_of(device, table, spans, padding=0):
    """`spans` has the positions of each sequence's tokens."""
    starts = np.cumsum([0, *map(len, spans)])
    positions = np.concatenate([*spans, np.full(padding, 10**6)])
    return Batch(*(upload(np.asarray(x, np.int32), device) for x in (table, starts, positions)))


def held(pages, table, length):
    """The keys and values of a sequence, as the pages have them."""
    entries = pages.entries.read().astype(np.float64)
    if pages.scales is not None:
        entries *= pages.scales.read().repeat(32, -1)
    at, size = np.arange(length), entries.shape[3]
    return entries[table[at // size], :, :, at % size].swapaxes(0, 1)


def compare(device, rng, runs, heads=(6, 2), size=32, format="f16", dtype=np.float32, **how):
    """`runs` has each sequence's length, and how many of its last tokens are queries."""
    page_size, padding = 8, how.pop("padding", 1)
    width = max(length for length, _ in runs) // page_size + 2
    table = rng.permutation(len(runs) * width).reshape(-1, width)
    pages = Pages.empty(table.size, heads[1], size, page_size, format, device)
    # A stale entry would spoil any result that it entered.
    stale = upload(np.full(pages[format == "q8_0"].shape, np.nan, np.float16), device)
    pages = pages._replace(**{"scales" if format == "q8_0" else "entries": stale})
    for row, (length, _) in zip(table, runs, strict=True):
        row[-(-length // page_size) :] = -7
    whole = batch_of(device, table, [np.arange(length) for length, _ in runs], padding)
    written = rng.standard_normal((2, whole.positions.size, heads[1], size)).astype(np.float32)
    write_pages(pages, *(upload(x, device) for x in written), whole)

    spans = [np.arange(length - count, length) for length, count in runs]
    batch = batch_of(device, table, spans, padding)
    q = rng.standard_normal((batch.positions.size, heads[0] + 2, size)).astype(dtype)
    got = paged_attention(upload(q, device)[:, : heads[0]], pages, batch, **how)
    want, first, start = np.zeros(got.shape), 0, 0
    for row, (length, count), span in zip(table, runs, spans, strict=True):
        k, v = stored = held(pages, row, length)
        step = np.abs(written).max() * (1 / 250 if format == "q8_0" else 2**-11)
        np.testing.assert_allclose(stored, written[:, first : first + length], atol=step)
        tokens = slice(start, start + count)
        want[tokens] = expected(q[tokens, : heads[0]], k, v, span, **how)
        first, start = first + length, start + count
    # Tiles multiply in float16.
    exact = dtype == np.float32 and "gpu" not in device.features
    assert_close(got, want, dtype, 64 if exact else max(2**-9 / float(mc.finfo(dtype).eps), 1.5))
    assert not got.read()[start:].any()


def extras(rng, heads=6):
    sinks = 3 * rng.standard_normal(heads).astype(np.float32)
    return {"scale": 0.4, "window": 21, "soft_cap": 2.5, "sinks": sinks}


DECODE = [(37, 1), (1, 1), (5, 0), (70, 2)]
PREFILL = [(30, 30), (9, 0), (61, 1), (75, 23)]


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("runs", [DECODE, PREFILL], ids=["decode", "prefill"])
def test_a_ragged_batch(device, rng, runs):
    compare(device, rng, runs)
    compare(device, rng, runs, **extras(rng))


@pytest.mark.devices("cpu", "cuda")
def test_many_keys_are_split_and_merged(device, rng):
    compare(device, rng, [(1100, 1)], (3, 1), padding=0, sinks=extras(rng, 3)["sinks"])
    compare(device, rng, [(1100, 6)], (3, 1), window=700)


@pytest.mark.devices("cpu", "cuda")
def test_q8_0_pages(device, rng):
    compare(device, rng, DECODE, size=64, format="q8_0")


@pytest.mark.devices("sanitizer")
@pytest.mark.parametrize("runs", [[(37, 1), (5, 1)], [(9, 2), (40, 12)]], ids=["teams", "tiles"])
def test_gpu_kernels_have_no_races(device, rng, runs):
    compare(mc.device(device, pose="apple"), rng, runs, (2, 1), **extras(rng, 2))


@pytest.mark.devices("cpu", "cuda")
def test_a_step_writes_in_place_and_attends(device, rng):
    pages = Pages.empty(4096, 2, 32, 8, device=device)
    x = upload(rng.standard_normal((1, 2, 32)).astype(np.float32), device)
    mc.eval(pages.entries)
    before = device.memory().active
    for position in range(3):
        batch = batch_of(device, [[5]], [[position]])
        with device.profile() as profile:
            write_pages(pages, x, x, batch)
            out = paged_attention(x, pages, batch)
            mc.eval(out)
        assert len(profile.records) <= 3 and "copy" not in [r.name for r in profile.records]
        np.testing.assert_allclose(out.read(), x.read(), atol=2e-3)
    assert device.memory().active - before < pages.entries.nbytes / 8
    pages.copy_page(5, 9)
    np.testing.assert_array_equal(pages.entries.read()[9], pages.entries.read()[5])


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(("table", "position"), [([[1]], 8), ([[1]], -1), ([[4]], 0), ([[-1]], 0)])
def test_a_place_outside_the_pages_is_reported(device, table, position):
    pages, x = Pages.empty(4, 2, 32, 8, device=device), np.ones((1, 2, 32), np.float32)
    write_pages(pages, x, x, batch_of(device, table, [[position]]))
    with pytest.raises(IndexError):
        pages.entries.read()


@pytest.mark.devices("cpu")
def test_bad_input_is_named(device):
    pages, batch = Pages.empty(4, 2, 32, device=device), batch_of(device, [[0]], [[0]])
    q = np.ones((1, 4, 32), np.float32)
    for message, call in {
        "power of two.*got 12 and 32": lambda: Pages.empty(4, 2, 32, 12),
        "multiple of 32.*got 16 and 72": lambda: Pages.empty(4, 2, 72, format="q8_0"),
        r"keys of shape \(1, 2, 32\)": lambda: write_pages(pages, q, q, batch),
        r"multiple of 2, 32\).*\(1, 3, 32\)": lambda: paged_attention(q[:, :3], pages, batch),
        "at least 1 for window": lambda: paged_attention(q, pages, batch, window=0),
        r"sinks of shape \(4,\)": lambda: paged_attention(q, pages, batch, sinks=q[0, 0]),
        "int32 for the batch's table": lambda: paged_attention(q, pages, Batch([[0]], *batch[1:])),
    }.items():
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.mark.exhaustive
@pytest.mark.parametrize("format", ["f16", "q8_0"])
@pytest.mark.parametrize("size", [8, 64, 72, 80, 96, 128, 192, 256])
def test_every_size_of_head(device, rng, size, format):
    if format == "q8_0" and size % 32:
        pytest.skip("Q8_0 has blocks of 32")
    dtype = {80: mc.float16, 96: mc.bfloat16, 128: mc.float16}.get(size, mc.float32)
    for runs in DECODE, PREFILL, [(1500, 1), (700, 1)], [(900, 9)]:
        for how in {}, extras(rng, 8) | {"window": 600 if runs[0][0] > 600 else 21}:
            compare(device, rng, runs, (8, 2), size, format, dtype, **how)
