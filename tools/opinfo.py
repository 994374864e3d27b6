"""Runs PyTorch's own `OpInfo` samples for the core ATen operations, in float32, through the backend.

    python tools/opinfo.py [--device cuda] [--shard 0/4] [--most 3] [NAME ...] > counts.jsonl
    python tools/opinfo.py --write docs/pytorch.md counts.jsonl ...

An `OpInfo` counts if it has a core operation's name, or is the function by which Python calls one.
PyTorch on the CPU is the oracle. Where it has a backward operation in the core, gradients count too.
"""

import argparse
import json
import random
import re
import warnings
from functools import partial
from pathlib import Path

import torch
from torch._functorch.aot_autograd import aot_function
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import metalcore as mc
from metalcore.integrations.torch import convert
from metalcore.integrations.torch.compiling import Compiled
from metalcore.integrations.torch.decompositions import decompositions

_CALLERS = """T adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d cdist contiguous conv1d
conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d dropout embedding_bag fft.irfft
fft.rfft grid_sample group_norm item layer_norm log_softmax max_pool2d max_pool3d pad pdist softmax
split to upsample_bilinear upsample_nearest __getitem__"""
_WITH_GRADIENTS = "adaptive_avg_pool2d avg_pool2d conv2d embedding max_pool2d native_layer_norm"
_WITH_GRADIENTS += " group_norm unfold"
_UNDEFINED = {"empty", "empty_strided", "resize_", "randn", "dropout"}
"""Their values are random or unspecified, so only shapes and dtypes are compared."""


def _short(info):
    return info.name.removeprefix("nn.functional.")


def core_infos():
    names = set(_CALLERS.split())
    for full in torch._C._dispatch_get_all_op_names():
        if full.startswith("aten::"):
            name, _, overload = full[6:].partition(".")
            if torch.Tag.core in getattr(getattr(torch.ops.aten, name), overload or "default").tags:
                names.add(name)
    infos = [info for info in op_db if _short(info) in names]
    return [info for info in infos if torch.float32 in info.supported_dtypes("cpu")]


def check(info, sample, device, gradients):
    leaves, tree = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    tensors = [each for each in leaves if isinstance(each, torch.Tensor)]

    def function(*given):
        rest = iter(given)
        filled = [next(rest) if isinstance(each, torch.Tensor) else each for each in leaves]
        args, options = pytree.tree_unflatten(filled, tree)
        # A wrapper that seeds the generator cannot be traced.
        plain = {"dropout": torch.nn.functional.dropout, "randn": torch.randn}
        return plain.get(_short(info), info.op)(*args, **options)

    def results(run):
        given = [x.detach().clone() if x._base is None else x.detach() for x in tensors]
        if not gradients or sample.kwargs.keys() & {"max_norm"}:
            return run(*given)
        wanted = [x.requires_grad_() for x in given if x.is_floating_point()]
        y = pytree.tree_leaves(run(*given))[0]
        g = torch.linspace(-1, 1, y.numel()).view(y.shape)
        return y, [each.to_dense() for each in torch.autograd.grad(y, wanted, g)]

    ours = aot_function(function, partial(Compiled, device=device), decompositions=decompositions())
    want = results(function)
    try:
        got = results(ours)
    except (DataDependentOutputException, DynamicOutputShapeException):
        # `torch.compile` leaves these to PyTorch, so it is `convert` that takes them.
        got = convert(function, tensors, device=device)(*tensors)
        got = pytree.tree_map_only(mc.Array, lambda x: torch.from_numpy(x.read()), got)
    if _short(info) in _UNDEFINED:
        want, got = (torch.zeros_like(each) for each in (want, got))
    largest = max(
        (x.nan_to_num(0, 0, 0).abs().max().item() for x in _floats(want) if x.numel()), default=0
    )
    torch.testing.assert_close(
        got, want, rtol=1e-4, atol=1e-5 * max(min(largest, 1e3), 1), equal_nan=True
    )


def _floats(tree):
    leaves = pytree.tree_leaves(tree)
    return [x for x in leaves if isinstance(x, torch.Tensor) and x.is_floating_point()]


def counts(info, device, most=None, gradients=False):
    gradients = gradients or _short(info) in _WITH_GRADIENTS.split()
    torch.manual_seed(0)
    samples = list(info.sample_inputs("cpu", torch.float32))
    if most and most < len(samples):
        samples = random.Random(0).sample(samples, most)
    failures = []
    for sample in samples:
        try:
            check(info, sample, device, gradients)
        except Exception as error:
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
            failures.append({"sample": sample.summary()[:400], "cause": cause})
    return {"name": info.full_name, "samples": len(samples), "failures": failures}


def _write(page, files):
    lines = [line for file in files for line in Path(file).read_text().splitlines()]
    rows = {row["name"]: row for row in map(json.loads, lines)}
    total, failed = (
        sum(map(n, rows.values())) for n in (lambda r: r["samples"], lambda r: len(r["failures"]))
    )
    text = [
        f"{total - failed:,} of {total:,} samples of {len(rows)} `OpInfo`s pass, which is "
        f"{1 - failed / total:.1%}. The rest:",
        "",
        "| `OpInfo` | Failing samples | How |",
        "|---|--:|---|",
    ]
    for name, row in sorted(rows.items()):
        kinds = {each["cause"].partition(":")[0] for each in row["failures"]}
        how = ", ".join("differs" if k == "AssertionError" else f"`{k}`" for k in sorted(kinds))
        if kinds:
            text.append(f"| `{name}` | {len(row['failures'])} of {row['samples']} | {how} |")
    marked = r"(?s)(?<=<!-- opinfo -->\n).*(?=<!-- /opinfo -->)"
    page.write_text(re.sub(marked, "\n".join([*text, "", ""]), page.read_text()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--device")
    parser.add_argument("--shard", default="0/1")
    parser.add_argument("--most", type=int, help="samples of each OpInfo, drawn with a fixed seed")
    parser.add_argument("--write", type=Path, metavar="PAGE")
    args = parser.parse_args()
    if args.write:
        return _write(args.write, args.names)
    warnings.simplefilter("ignore")
    first, step = map(int, args.shard.split("/"))
    for info in core_infos()[first::step]:
        if not args.names or info.full_name in args.names:
            print(json.dumps(counts(info, mc.device(args.device), args.most)), flush=True)


if __name__ == "__main__":
    main()
