"""Five models from `transformers`, beside `torch.compile` with its default backend.

The weights are seeded, and take as long as trained ones. Texts have 128 tokens. On a GPU the dtype
is float16, and both backends run in the mode "reduce-overhead", which replays CUDA graphs; a
converted function is recorded and replayed too. Both sides get ResNet with its channels last.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import metalcore as mc
from bench import Result, Torch, optional, seconds, torch_for
from metalcore.compiler import background, tuning

SLOW = POSES_ITSELF = True
MODELS = "BERT-base", "GPT-2", "ViT-B/16", "ResNet-50", "Whisper-tiny's encoder"
_WAYS = "torch.compile", "convert"


def model_of(peer: Torch, name: str, batch: int, dtype: Any) -> tuple[Callable[[Any], Any], Any]:
    """A function from a tensor to a tensor, and its argument."""
    torch, tf = peer.torch, optional("transformers")
    torch.manual_seed(0)
    with torch.device(peer.device):
        x = torch.randn(batch, 3, 224, 224, dtype=dtype)
        if name == "BERT-base":
            model, x = tf.BertModel(tf.BertConfig()), torch.randint(30000, (batch, 128))
        elif name == "GPT-2":
            model = tf.GPT2LMHeadModel(tf.GPT2Config(use_cache=False))
            x = torch.randint(50000, (batch, 128))
        elif name == "ViT-B/16":
            model = tf.ViTForImageClassification(tf.ViTConfig(num_labels=1000))
        elif name == "ResNet-50":
            model = tf.ResNetForImageClassification(tf.ResNetConfig(num_labels=1000))
            model, x = (each.to(memory_format=torch.channels_last) for each in (model, x))
        else:
            model = tf.WhisperModel(tf.WhisperConfig()).encoder
            x = torch.randn(batch, 80, 3000, dtype=dtype)
    model = model.to(dtype).eval().requires_grad_(False)
    return lambda x: model(x)[0], x


def _check(got: Any, want: Any) -> None:
    error = (got.float() - want.float()).abs().max() / want.abs().max()
    assert error < (1e-4 if want.element_size() == 4 else 2e-2), error


def recorded(device: mc.Device, function: Callable[[], mc.Array]) -> tuple[mc.Graph, mc.Array]:
    """Its kernels, tuned, and the array that a replay of them writes."""
    jitted = mc.jit(function)
    with tuning.at_once():
        jitted()
        background.wait()
        with device.record() as graph:
            result = jitted()
    graph.replay()
    return graph, result


def compare(device: mc.Device, peer: Torch, name: str, batch: int) -> Iterator[Result]:
    from metalcore.integrations.torch import convert

    torch, gpu = peer.torch, "gpu" in device.features
    model, x = model_of(peer, name, batch, torch.float16 if gpu else torch.float32)
    want, calls = model(x), 20 if gpu and batch == 1 else 3 if gpu else 1
    torch.compiler.reset()

    def timed(function: Callable[[Any], Any]) -> float:
        for _ in range(5 if gpu else 2):
            got = function(x)
        _check(got, want)
        time.sleep(0.05)  # Its threads spin for a while, and would take the cores from the next.
        return seconds(lambda: function(x), peer.wait, calls=calls)

    with torch.no_grad():
        mode = "reduce-overhead" if gpu else None
        compiled = torch.compile(
            model, backend="metalcore", options={"device": device, "mode": mode}
        )
        converted = convert(model, x, device=device)
        array = mc.asarray(x.cpu().numpy(), device=device)
        if x.ndim == 4 and not x.is_contiguous():
            array = array.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
        graph, result = recorded(device, lambda: converted(array))
        _check(torch.from_numpy(result.read()), want.cpu())
        ours = timed(compiled), seconds(graph.replay, device.synchronize, calls=calls)
        theirs = timed(torch.compile(model, mode=mode))
    for way, elapsed in zip(_WAYS, ours, strict=True):
        label = f"{name}, batch {batch}, by {way}"
        yield Result(label, batch / elapsed, "inputs/s", "Inductor", batch / theirs)


def measure(device: mc.Device) -> Iterator[Result]:
    peer = torch_for(device)
    if peer is None or optional("transformers") is None:
        return
    for batch, goal in ((1, 1.1), (32, 0.8)) if "gpu" in device.features else ((1, 1.0),):
        ratios = []
        for name in MODELS:
            for result in compare(device, peer, name, batch):
                ratios.append(result.ratio or 0)
                yield result
        for first, way in enumerate(_WAYS):
            mean = statistics.geometric_mean(ratios[first::2])
            yield Result(f"mean of five models, batch {batch}, by {way}", mean, "x", at_least=goal)
