"""Many generations on one model. Each must get what transformers gives it alone."""

import asyncio
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import metalcore as mc
from llm_models import log_softmax, reference_logits
from metalcore.array.kernels import reading
from metalcore.llm.batching.sampler import Outcomes
from metalcore.llm.engine import StepEngine

pytestmark = pytest.mark.devices("cpu", "cuda")

SYSTEM = list(range(100, 170))


both_kinds = pytest.mark.parametrize("files", ["llama", "lfm2"], indirect=True)


@pytest.fixture
def files(request, tiny):
    return tiny(getattr(request, "param", "llama"))


@pytest.fixture
def model(device, files):
    return mc.llm.load(files.gguf, device, 128, cache_tokens=512)


@pytest.fixture
def steps(monkeypatch):
    """The runs of each step."""
    seen, step = [], StepEngine.step
    monkeypatch.setattr(
        StepEngine, "step", lambda self, runs: seen.append(runs) or step(self, runs)
    )
    return seen


def start(model, prompt, count=12, **options):
    ends = dict.fromkeys(range(3), -100)
    run = model.generate(prompt, count, seed=len(prompt), logprobs=3, logit_bias=ends, **options)
    run.prompt, run.count = prompt, count
    return run


def check(files, runs):
    for run in runs:
        assert len(run.ids) == run.count
        ids = run.prompt + run.ids
        rows = log_softmax(reference_logits(files.reference, ids))[len(run.prompt) - 1 : -1]
        for token, row in zip(run.logprobs, rows, strict=True):
            ids, got = zip(token[:2], *token.top, strict=True)
            np.testing.assert_allclose(got, row[list(ids)], atol=0.03)


@both_kinds
def test_generations_share_steps_and_compute_a_common_start_once(files, model, steps):
    runs = model.finish(start(model, [*SYSTEM, *range(first, 12)]) for first in range(4, 8))
    check(files, runs)
    assert [run.cached_tokens >= 64 for run in runs] == [False, True, True, True]
    assert sum(len(run.ids) for step in steps for run in step) < 70 + 4 * (6 + 8 + 12)
    assert len(steps) <= 12 + 3 and max(map(len, steps)) == 4


def test_a_step_is_queued_before_the_token_that_it_takes_is_read(model, steps):
    list(start(model, [5, 6, 7]))
    assert [step[0].ids[0] < 0 for step in steps] == [False, False, *[True] * 11]


@both_kinds
def test_a_conversation_computes_only_what_is_new(files, model):
    (first,) = model.finish([start(model, SYSTEM)])
    goes_on = start(model, [*SYSTEM, *first.ids, 7, 8])
    rewritten = start(model, [*SYSTEM, 7, 8])
    apart = start(model, [*SYSTEM, 7, 8], cache_salt="another user")
    check(files, model.finish([goes_on, rewritten, apart]))
    assert (goes_on.prefill_tokens, apart.prefill_tokens) == (3, 72)
    assert rewritten.prefill_tokens <= 3


@both_kinds
def test_a_cache_too_small_for_all_serves_each_in_the_end(device, files):
    model, rng = mc.llm.load(files.gguf, device, 128), random.Random(0)
    prompts = [SYSTEM[: rng.randint(0, 70)] + rng.sample(range(3, 300), 9) for _ in range(7)]
    runs = model.finish(start(model, prompt, 45) for prompt in prompts)
    check(files, runs)
    assert any(run.prefill_tokens + run.cached_tokens > len(run.prompt) for run in runs)
    assert model.activity()[:3] == (0, 0, 0)


def test_readers_in_turn_in_threads_and_in_a_loop_do_not_disturb_each_other(files, model):
    def some(first):
        return [start(model, list(range(first, first + length))) for length in (1, 4, 40)]

    async def gather(runs):
        async def read(run):
            assert "".join([piece async for piece in run]) == run.text

        await asyncio.gather(*map(read, runs))

    in_turn, in_threads, in_loop = some(10), some(20), some(30)
    with ThreadPoolExecutor(4) as pool:
        work = [pool.submit(asyncio.run, gather(in_loop))]
        work += [pool.submit(list, run) for run in in_threads]
        for _ in itertools.zip_longest(*in_turn):
            model.logits([1, 2])
        for each in work:
            each.result()
    check(files, in_turn + in_threads + in_loop)


def test_one_that_nobody_reads_pauses_and_gives_way(device, files, steps):
    model = mc.llm.load(files.gguf, device, 128)
    idle, busy = start(model, SYSTEM, 40), start(model, list(range(200, 290)), 30)
    idle.advance()
    list(busy)
    assert len(steps) < 30 + 16
    list(idle)
    check(files, [idle, busy])


def test_closing_or_dropping_one_frees_its_pages(model):
    closed, dropped = start(model, SYSTEM, 50), start(model, SYSTEM[1:], 50)
    closed.advance(), dropped.advance()
    assert model.activity()[:3] == (2, 0, 192)
    closed.close()
    del dropped
    assert model.activity()[:3] == (0, 0, 0) and not closed.advance()


@pytest.mark.parametrize(("kind", "name"), [(StepEngine, "step"), (Outcomes, "read")])
def test_ctrl_c_loses_nothing(files, model, monkeypatch, kind, name):
    def interrupt(*_):
        raise KeyboardInterrupt

    run = start(model, SYSTEM)
    run.advance()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(kind, name, interrupt)
        list(run)
    check(files, model.finish([run]))


def test_a_fault_on_the_device_ends_only_those_that_ran(device, files, model):
    doomed = start(model, SYSTEM, 40)
    doomed.advance()
    ids = mc.asarray([5], dtype=np.int32, device=device)
    reading(ids[ids]).copy_to(model._turns.scheduler.engine.chosen)
    with pytest.raises(IndexError, match="out of bounds"):
        list(doomed)
    check(files, model.finish([start(model, SYSTEM)]))


def test_a_cache_smaller_than_the_context_is_refused(device, tiny):
    with pytest.raises(ValueError, match="cache_tokens of at least the context, 64, got 63"):
        mc.llm.load(tiny("llama").gguf, device, 64, cache_tokens=63)
