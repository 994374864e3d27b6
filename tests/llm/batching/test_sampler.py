"""The oracle is transformers' logits processors, and OpenAI's formula for its two penalties."""

import numpy as np
import pytest

from llm_models import log_softmax
from metalcore.llm import ModelError
from metalcore.llm.batching.sampler import Draw, Rule, TokenSampler
from metalcore.llm.options import Options

pytestmark = pytest.mark.rarely("sanitizer", "metal")

WIDTH, MOST_ROWS = 1531, 64
LOGITS = np.random.default_rng(0).normal(0, 3, WIDTH).astype(np.float32)


def rule(prompt=(), width=WIDTH, **options):
    plain = {"temperature": 1, "top_k": 0, "top_p": 1, "seed": 0}
    return Rule(Options("generate", width, **plain | options), prompt, width)


def sample(device, rows, draws, sampler=None):
    rows = np.broadcast_to(np.float32(rows), (len(draws), np.shape(rows)[-1]))
    chosen = device.empty(MOST_ROWS, np.int32)
    sampler = sampler or TokenSampler(device, rows.shape[1])
    tokens = sampler(device.buffer(rows), draws, chosen).read()
    assert chosen.read()[: len(draws)].tolist() == [getattr(token, "id", 0) for token in tokens]
    return tokens


def many(device, logits, rule, count):
    calls = [range(at, at + MOST_ROWS) for at in range(0, count, MOST_ROWS)]
    draws = ([Draw(rule, place) for place in places] for places in calls)
    return [token.id for some in draws for token in sample(device, logits, some)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.5},
        {"temperature": 5, "top_k": 7},
        {"temperature": 50, "top_k": 300},
        {"top_p": 0.6},
        {"temperature": 9, "top_p": 0.02},
        {"temperature": 2, "min_p": 0.3},
        {"temperature": 3, "top_k": 40, "top_p": 0.8, "min_p": 0.2},
    ],
    ids=str,
)
def test_draws_follow_the_filtered_distribution(device, options):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    stats = pytest.importorskip("scipy.stats")
    scores = torch.tensor(LOGITS[None]) / options.get("temperature", 1)
    for name, warper in (("top_k", "TopK"), ("top_p", "TopP"), ("min_p", "MinP")):
        if name in options:
            scores = getattr(transformers, f"{warper}LogitsWarper")(options[name])(None, scores)
    count = 4096 if device.driver == "cuda" or "gpu" not in device.features else 256
    expected = count * scores[0].double().softmax(0).numpy()
    got = np.bincount(many(device, LOGITS, rule(**options), count), minlength=WIDTH)
    assert not got[expected == 0].any() and got[expected > 10].all()
    order = np.argsort(-expected)
    bins = np.minimum(expected[order].cumsum() // (count / 32), 31).astype(int)
    got, expected = (np.bincount(bins, each[order]) for each in (got, expected))
    assert stats.chisquare(got[expected > 0], expected[expected > 0]).pvalue > 1e-4


@pytest.mark.parametrize(
    "options",
    [{"temperature": 0}, {"temperature": 1e-320}, {"top_k": 1}, {"top_p": 0}, {"min_p": 1}],
)
def test_the_narrowest_options_take_the_likeliest(device, options):
    assert set(many(device, LOGITS, rule(**options), 64)) == {LOGITS.argmax()}


def test_ties_and_impossible_tokens(device):
    logits = [-np.inf, 0.0, -0.0, -np.inf, 0.0, -1.0]
    assert many(device, logits, rule(width=6, temperature=0), 1)[0] == 1
    assert set(many(device, logits, rule(width=6, top_k=2), 64)) == {1, 2, 4}
    assert set(many(device, logits, rule(width=6, top_k=5, temperature=1e300), 64)) == {1, 2, 4, 5}


def test_a_draw_depends_only_on_its_seed_and_place(device):
    draws = [Draw(rule(seed=seed, top_k=50), place) for seed in (1, 2**80) for place in range(8)]
    together = sample(device, LOGITS, draws)
    assert together == [sample(device, LOGITS, [draw])[0] for draw in draws]
    assert together[:8] != together[8:]


def test_penalties_count_a_token_that_the_host_has_not_read(device):
    prompt, bias = np.argsort(-LOGITS)[1:4].tolist(), {int(LOGITS.argmin()): 21.5}
    penalties = {"repetition_penalty": 1.1, "presence_penalty": 0.3, "frequency_penalty": 0.4}
    ours, sampler = (
        rule(prompt, temperature=0, logit_bias=bias, **penalties),
        TokenSampler(device, WIDTH),
    )
    counts, last = np.zeros(WIDTH), None
    for place in range(24):
        seen = (counts > 0) | np.isin(range(WIDTH), prompt)
        scores = np.where(seen, np.where(LOGITS > 0, LOGITS / 1.1, LOGITS * 1.1), LOGITS)
        scores = scores - 0.3 * (counts > 0) - 0.4 * counts
        scores[list(bias)] += 21.5
        draws = [Draw(rule(), 0), Draw(ours, place, 1 if place else -1)]
        id = sample(device, LOGITS, draws, sampler)[1].id
        assert id == scores.argmax()
        if last is not None:
            ours.count(last)
        counts[id] += 1
        last = id
    assert counts.max() > 1 and counts[list(bias)] > 0


def test_log_probabilities_are_those_of_the_raw_logits(device):
    logits = LOGITS.round(1)
    expected, order = log_softmax(logits), np.argsort(-logits, kind="stable")
    changed = rule(temperature=3, logprobs=20, logit_bias={5: 100})
    biased, given = sample(device, logits, [Draw(changed, 0), Draw(rule(logprobs=0), 0, given=9)])
    assert (biased.id, given.id, given.top) == (5, 9, ())
    assert [id for id, _ in biased.top] == order[:20].tolist()
    got = [biased.logprob, given.logprob, *(logprob for _, logprob in biased.top)]
    np.testing.assert_allclose(got, expected[[5, 9, *order[:20]]], atol=1e-5)
    (few,) = sample(device, [0, -np.inf, 1], [Draw(rule(width=3, logprobs=5), 0)])
    assert [id for id, _ in few.top] == [2, 0]


@pytest.mark.parametrize(("bad", "where"), [(np.nan, 700), (np.inf, 0), (-np.inf, slice(None))])
def test_a_row_that_is_not_finite_fails_alone(device, bad, where):
    rows = np.stack([LOGITS, LOGITS])
    rows[0, where] = bad
    error, token = sample(device, rows, [Draw(rule(), 0), Draw(rule(temperature=0), 0)])
    assert isinstance(error, ModelError) and f"got {bad}" in str(error)
    assert token.id == LOGITS.argmax()
