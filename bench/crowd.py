"""Many clients on one server, some of whom leave mid-reply: `python -m bench.crowd [MODEL]`.

Every token's log-probabilities are compared with those of its conversation alone, on a model that
is loaded apart. The server's memory must stay flat, and its cache be free at the end.
"""

import argparse
import http.client
import json
import random
import re
import subprocess
import sys
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

import metalcore as mc
from bench import optional

_SYSTEM = "You answer questions about a small bakery, in a few words."
_WORDS = "bread rye cake oven flour salt price open Monday why how warm".split()  # noqa: SIM905
_CONTEXT = 512
_ROUNDING = 0.05
_GROWTH = 1.02


class Reply(NamedTuple):
    messages: list[dict[str, str]]
    tokens: list[dict[str, Any]]
    left: bool


def health(port: int) -> dict[str, int]:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
        connection.request("GET", "/health")
        return dict(json.load(connection.getresponse()))


def _stream(port: int, body: dict[str, object]) -> Generator[dict[str, Any], None, None]:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(body))
        with connection.getresponse() as response:
            assert response.status == 200, response.read()
            for line in response:
                if line.startswith(b"data: {"):
                    yield json.loads(line[6:])["choices"][0]


def _client(port: int, seed: int, until: float, longest: int) -> list[Reply]:
    """Conversations of three turns, with one system message for all."""
    rng = random.Random(seed)
    replies: list[Reply] = []
    messages: list[dict[str, str]] = []
    while not replies or time.monotonic() < until:
        if len(messages) in (0, 7):
            messages = [{"role": "system", "content": _SYSTEM}]
        asked = [*messages, {"role": "user", "content": " ".join(rng.sample(_WORDS, 4))}]
        count = rng.randint(longest // 4, longest)
        leaves = (seed + len(replies)) % 3 == 0
        patience = rng.randint(1, count - 1) if leaves else count + 1
        body = {"messages": asked, "max_tokens": count + 40 * leaves, "seed": rng.getrandbits(32)}
        body |= {"stream": True, "logprobs": True, "top_logprobs": 5}
        text, tokens = "", []
        with closing(_stream(port, body)) as choices:
            for choice in choices:
                text += choice["delta"].get("content") or ""
                tokens += choice["logprobs"]["content"]
                if len(tokens) >= patience:
                    break
        replies.append(Reply(asked, tokens, len(tokens) >= patience))
        messages = [*asked, {"role": "assistant", "content": text}]
    return replies


def crowd(port: int, clients: int, seconds: float, longest: int = 32) -> list[Reply]:
    until = time.monotonic() + seconds
    with ThreadPoolExecutor(clients) as pool:
        each = pool.map(lambda seed: _client(port, seed, until, longest), range(clients))
        return [reply for replies in each for reply in replies]


def emptied(port: int) -> dict[str, int]:
    """The server's state once it has seen the last client leave."""
    deadline = time.monotonic() + 30
    while (state := health(port))["queued"] and time.monotonic() < deadline:
        time.sleep(0.01)
    return state


def largest_difference(alone: "mc.llm.Model", replies: list[Reply]) -> float:
    """Between a log-probability that a client got and the one that it would get alone."""
    ids = {alone.token_bytes(id): id for id in range(alone.config.vocabulary)}
    largest = 0.0
    for messages, tokens, _ in replies:
        prompt = alone.tokenize_chat(messages)
        written = [ids[bytes(token["bytes"])] for token in tokens]
        rows = alone.logits(prompt + written)[len(prompt) - 1 : -1].astype(np.float64)
        for token, row in zip(tokens, rows, strict=True):
            total = row.max() + np.log(np.exp(row - row.max()).sum())
            for each in (token, *token["top_logprobs"]):
                largest = max(
                    largest, abs(row[ids[bytes(each["bytes"])]] - total - each["logprob"])
                )
    return largest


def _watched(port: int, pid: int, clients: int, seconds: float) -> tuple[list[Reply], bool]:
    """The replies, and whether memory was flat over the second half."""
    process, samples = optional("psutil").Process(pid), []
    with ThreadPoolExecutor(1) as pool:
        replies = pool.submit(crowd, port, clients, seconds)
        for _ in range(12):
            time.sleep(seconds / 12)
            state = health(port)
            samples.append((process.memory_info().rss / 1e6, state.pop("device_bytes") / 1e6))
            print(
                f"{samples[-1][0]:7.1f} MB resident, {samples[-1][1]:7.1f} MB on the device; {state}"
            )
    flat = np.max(samples[8:], 0) <= _GROWTH * np.max(samples[4:8], 0)
    return replies.result(), bool(flat.all())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.crowd", description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", metavar="SPEC")
    parser.add_argument("--quantize")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--cache-tokens", type=int, default=1024, help="few, so that they run out")
    args = parser.parse_args()
    device = mc.device(args.device)
    command = [sys.executable, "-m", "metalcore", "serve", args.model, "--port=0"]
    command += [
        f"--device={device.id}",
        f"--context={_CONTEXT}",
        f"--cache-tokens={args.cache_tokens}",
    ]
    command += [f"--quantize={args.quantize}"] if args.quantize else []
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            assert server.stderr is not None
            for line in server.stderr:
                print(line, end="", flush=True)
                if address := re.search(r":(\d+)/v1", line):
                    break
            else:
                return 1
            pool.submit(sys.stdout.writelines, server.stderr)
            replies, flat = _watched(int(address[1]), server.pid, args.clients, args.seconds)
            held = emptied(int(address[1]))["used_tokens"]
        finally:
            server.terminate()
    tokens, left = sum(len(each.tokens) for each in replies), sum(each.left for each in replies)
    print(f"{len(replies)} replies of {tokens} tokens; clients left {left} of them", flush=True)
    print(f"memory {'stayed flat' if flat else 'GREW'}; {held} tokens of cache held at the end")
    alone = mc.llm.load(args.model, device, _CONTEXT, quantize=args.quantize)
    difference = largest_difference(alone, replies)
    print(f"largest difference of a log-probability: {difference:.1e} (at most {_ROUNDING})")
    return int(difference > _ROUNDING or not flat or held > 0)


if __name__ == "__main__":
    sys.exit(main())
