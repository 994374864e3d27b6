"""The server, as the `openai` client and plain HTTP see it, on a loopback port of the test's own."""

import http.client
import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest

import metalcore as mc
from bench import crowd
from llm_models import log_softmax, real_folder, reference_logits
from metalcore.cli import main
from metalcore.llm.engine import StepEngine

openai = pytest.importorskip("openai")
uvicorn = pytest.importorskip("uvicorn")
server = pytest.importorskip("metalcore.llm.server")

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The client, of /v1/completions.

HELLO = [{"role": "user", "content": "Héllo"}]
CHAT = "/v1/chat/completions"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
ENDLESS = {"messages": HELLO, "logit_bias": {"0": -100, "2": -100}}


class Served:
    def __init__(self, model, **options):
        self.model = model
        listener = socket.socket(proto=socket.IPPROTO_TCP)
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        self.port = listener.getsockname()[1]
        app = server.application(model, "tiny", **options)
        self._server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=0.1)
        )
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()
        self.client = self.client_with("unused")

    def client_with(self, key):
        url = f"http://127.0.0.1:{self.port}/v1"
        direct = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(base_url=url, api_key=key, max_retries=0, http_client=direct)

    def chat(self, messages=HELLO, **options):
        return self.client.chat.completions.create(model="tiny", messages=messages, **options)

    def send(self, body, path=CHAT, method="POST", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, path, json.dumps(body) if type(body) is dict else body, headers)
        return closing(connection)

    def ask(self, *arguments, **headers):
        with self.send(*arguments, **headers) as connection:
            response = connection.getresponse()
            return response.status, response.read(), response.headers

    def until(self, **state):
        deadline = time.monotonic() + 60
        while not state.items() <= (now := crowd.health(self.port)).items():
            assert time.monotonic() < deadline, now
            time.sleep(0.005)

    def close(self):
        self._server.should_exit = True
        self._thread.join()


@pytest.fixture(scope="module")
def served(tiny):
    with closing(Served(mc.llm.load(tiny("llama").gguf, "cpu", 512), queue=16)) as running:
        yield running


@pytest.fixture(scope="module")
def guarded(served):
    options = {"api_keys": ["one", "two"], "hosts": ["Box.test"], "origins": ["http://app.test/"]}
    with closing(Served(served.model, **options)) as running:
        yield running


@pytest.fixture
def slow(monkeypatch):
    """So that no reply reaches the end of the context while a test looks."""
    step = StepEngine.step
    monkeypatch.setattr(StepEngine, "step", lambda *arguments: time.sleep(0.02) or step(*arguments))


def refusal(answer):
    status, body, _ = answer
    error = json.loads(body)["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return status, error["message"]


def test_the_client_lists_chats_and_streams(served):
    (card,) = served.client.models.list()
    assert card.id == served.client.models.retrieve("tiny").id == "tiny"
    (expected,) = served.model.finish([served.model.chat(HELLO, 9, seed=4)])
    whole = served.chat(max_completion_tokens=9, seed=4)
    type(whole).model_validate(whole.to_dict())
    (choice,) = whole.choices
    assert (choice.message.content, choice.finish_reason) == (expected.text, "length")
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (expected.prompt_tokens, 9)

    usage = {"include_usage": True}
    *chunks, last = served.chat(max_tokens=9, seed=4, stream=True, stream_options=usage)
    for chunk in chunks:
        type(chunk).model_validate(chunk.to_dict())
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected.text
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [None, "length"]
    assert chunks[0].choices[0].delta.role == "assistant"
    assert (last.choices, last.usage) == ([], whole.usage)
    several = served.chat(max_tokens=9, seed=4, n=3).choices
    assert len({choice.message.content for choice in several}) == 3


def test_the_client_calls_a_tool_and_returns_its_result(served, say):
    call = '<tool_call>\n{"name": "weather", "arguments": {"city": "Köln"}}\n</tool_call>'
    say(served.model.tokenize(f"<think>Hm.</think>{call}{call}<|im_end|>"))
    (whole,) = served.chat(tools=TOOLS).choices
    with served.client.chat.completions.stream(model="tiny", messages=HELLO, tools=TOOLS) as stream:
        (streamed,) = stream.get_final_completion().choices
    for choice in (whole, streamed):
        first, second = choice.message.tool_calls
        assert (choice.finish_reason, choice.message.reasoning_content) == ("tool_calls", "Hm.")
        assert (first.function.name, first.function.arguments) == ("weather", '{"city": "Köln"}')
        assert not choice.message.content and first.id != second.id
    (single,) = served.chat(tools=TOOLS, parallel_tool_calls=False).choices
    (made,) = single.message.tool_calls

    say(served.model.tokenize("It rains.<|im_end|>"))
    messages = [
        *HELLO,
        single.message,
        {"role": "tool", "tool_call_id": made.id, "content": "Rain"},
    ]
    answer = served.chat(messages, tools=TOOLS)
    assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == (
        "It rains.",
        "stop",
    )
    prompt = served.model.tokenize_chat(messages, tools=TOOLS)
    assert answer.usage.prompt_tokens == len(prompt) and call in served.model.detokenize(prompt)


def test_completions_take_several_prompts_and_score_them(served, tiny):
    create, prompts = served.client.completions.create, ["def f(x", "Hello, world"]
    for prompt, choice in zip(
        prompts, create(model="tiny", prompt=prompts, temperature=0).choices, strict=True
    ):
        assert choice.text == "".join(served.model.generate(prompt, 16, temperature=0))
    ids = served.model.tokenize(prompts[1])
    (choice,) = create(model="tiny", prompt=ids, max_tokens=0, echo=True, logprobs=1).choices
    assert choice.text == "".join(choice.logprobs.tokens) == prompts[1]
    expected = log_softmax(reference_logits(tiny("llama").reference, ids))
    first, *rest = choice.logprobs.token_logprobs
    assert first is None
    np.testing.assert_allclose(rest, expected[range(len(rest)), ids[1:]], atol=0.02)


@pytest.mark.parametrize("name", ["llama", pytest.param("lfm2", marks=pytest.mark.exhaustive)])
def test_a_crowd_gets_what_each_would_get_alone(tiny, name):
    model, alone = (mc.llm.load(tiny(name).gguf, "cpu", 512) for _ in range(2))
    with closing(Served(model)) as running:
        replies = crowd.crowd(running.port, clients=16, seconds=1, longest=12)
        assert crowd.emptied(running.port)["used_tokens"] == 0
    assert any(reply.left for reply in replies)
    assert crowd.largest_difference(alone, replies) < 0.01


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_answers_429_until_a_client_leaves(served, slow, stream):
    with ExitStack() as stack:
        stack.enter_context(served.send(ENDLESS | {"n": 15, "stream": stream}))
        with served.send(ENDLESS | {"stream": stream}):
            served.until(queued=16)
            with pytest.raises(openai.RateLimitError, match="queue of 16 replies is full"):
                served.chat()
        served.until(queued=15)
        stack.close()
        served.until(queued=0, running=0, waiting=0, used_tokens=0)
    assert served.chat(max_tokens=1).choices


def test_a_client_that_leaves_stops_its_reply_at_once(served, slow, monkeypatch):
    with served.send(ENDLESS):
        served.until(running=1)
        steps, step = [], StepEngine.step
        monkeypatch.setattr(StepEngine, "step", lambda *given: steps.append(1) or step(*given))
    served.until(used_tokens=0)
    assert len(steps) < 100


def test_replies_that_outlast_the_server_are_told_so(served, slow):
    with ExitStack() as stack:
        with closing(Served(served.model)) as running:
            whole, streamed = (
                stack.enter_context(running.send(ENDLESS | {"stream": s})) for s in (False, True)
            )
            running.until(running=2)
        assert whole.getresponse().status == 503
        assert streamed.getresponse().read().endswith(b'"shutting_down"}}\n\ndata: [DONE]\n\n')
    served.until(used_tokens=0)


def test_a_body_as_an_editor_saved_it_is_like_a_clean_one(served):
    text = json.dumps({"messages": HELLO, "max_tokens": 3, "seed": 1}, indent=1, ensure_ascii=False)
    bodies = (text.replace("\n", "\r\n").encode(each) for each in ("utf-8", "utf-8-sig", "utf-16"))
    clean, *saved = (json.loads(served.ask(body)[1])["choices"] for body in bodies)
    assert saved == [clean, clean]


BAD = [
    (b"{", 400, "JSON"),
    (b"\xff\x00{", 400, "JSON"),
    (b"[" * 100_000, 400, "JSON"),
    (b'{"temperature": NaN}', 400, "NaN is not JSON"),
    (b"[]", 400, "JSON object"),
    (b" " * (2**20 + 1), 413, "at most 1,048,576 bytes"),
    ({"messages": None}, 400, "'messages'"),
    ({"messages": "Hi"}, 400, "list of messages"),
    ({"messages": [{"role": "king", "content": ""}]}, 400, "a role among"),
    ({"messages": [{"role": "user", "content": "\ud83d"}]}, 400, "UTF-8"),
    ({"messages": [{"role": "user", "content": "🙂" * 600}]}, 400, "longer than the context"),
    ({"model": "gpt-4"}, 404, "the model 'tiny'"),
    ({"temperature": "hot"}, 400, "number for temperature"),
    ({"temperature": 10**400}, 400, "temperature"),
    ({"max_tokens": -1}, 400, "max_tokens"),
    ({"n": 17}, 400, "n from 1 to 16"),
    ({"stream": "yes"}, 400, "stream"),
    ({"logit_bias": {"a": 1}}, 400, "logit_bias"),
    ({"logprobs": True, "top_logprobs": 21}, 400, "logprobs from 0 to 20"),
    ({"tools": [{}]}, 400, "a tool with a name"),
    ({"response_format": {"type": "json_object"}}, 400, "response_format"),
    ({"chat_template_kwargs": {"shift": True}}, 400, "options of the model's template"),
    ({"reasoning_effort": "low"}, 400, "The template has: none"),
    ({"top": 1}, 400, "supported parameters"),
]


def test_bad_requests_get_openais_errors_and_disturb_no_other(served):
    expected = served.chat(max_tokens=60, temperature=0).choices[0].message.content
    with served.send({"messages": HELLO, "max_tokens": 60, "temperature": 0}) as other:
        for body, status, words in BAD:
            got = refusal(served.ask({"messages": HELLO} | body if type(body) is dict else body))
            assert got[0] == status and words in got[1]
        assert json.load(other.getresponse())["choices"][0]["message"]["content"] == expected
    assert refusal(served.ask(iter([b" " * 2**19] * 3)))[0] == 413
    assert refusal(served.ask({}, "/v1/embeddings"))[0] == 404
    assert refusal(served.ask(None, CHAT, "GET"))[0] == 405
    assert refusal(served.ask({"prompt": [[333]]}, "/v1/completions"))[0] == 400
    served.until(queued=0)


@pytest.mark.parametrize("stream", [False, True])
def test_a_failed_step_is_an_error_that_tells_nothing_and_passes(served, monkeypatch, stream):
    with (
        monkeypatch.context() as patch,
        pytest.raises(openai.APIError, match="server's log") as error,
    ):
        patch.setattr(StepEngine, "step", lambda *_: {}["secret"])
        list(served.chat(stream=stream))
    assert "secret" not in str(error.value) and served.chat(max_tokens=1).choices


def test_other_hosts_and_origins_are_refused(served, guarded):
    def status(running, **headers):
        return running.ask(None, "/v1/models", "GET", Authorization="Bearer one", **headers)[0]

    for host in ("localhost", f"LOCALHOST:{served.port}", "[::1]:80"):
        assert status(served, Host=host) == 200
    for host in ("box.test", "localhost.box.test", "localhost@box.test", ""):
        assert status(served, Host=host) == 403
    for origin in ("http://app.test", "null", "http://localhost:3000"):
        assert refusal(served.ask(ENDLESS, Origin=origin))[0] == 403
    assert status(guarded, Host="box.test:1", Origin="http://app.test") == 200
    assert status(guarded, Origin="http://app.test.box.test") == 403
    preflight = {"Origin": "http://app.test", "Access-Control-Request-Method": "POST"}
    code, _, headers = guarded.ask(None, CHAT, "OPTIONS", **preflight)
    assert (code, headers["Access-Control-Allow-Origin"]) == (200, "http://app.test")


def test_a_key_is_needed_and_has_a_cache_of_its_own(guarded):
    def cached(key, **extra):
        create = guarded.client_with(key).completions.create
        usage = create(model="tiny", prompt=[9] * 50, max_tokens=1, extra_body=extra).usage
        return usage.prompt_tokens_details.cached_tokens

    with pytest.raises(openai.AuthenticationError):
        cached("on")
    assert refusal(guarded.ask(None, "/health", "GET"))[0] == 401
    assert [cached("one"), cached("one"), cached("two"), cached("one", cache_salt="a")] == [
        0,
        32,
        0,
        0,
    ]


def test_the_command_serves_on_loopback_until_ctrl_c(tiny):
    command = [sys.executable, "-m", "metalcore", "serve", tiny("llama").gguf, "--port=0"]
    command += ["--device=cpu", "--context=512", "--api-key=k"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            line = next(line for line in process.stderr if "compiling" not in line)
            name, url = re.match(r"\[serving (.*) at (http://127\.0\.0\.1:\d+/v1)", line).groups()
            direct = openai.DefaultHttpxClient(trust_env=False)
            client = openai.OpenAI(base_url=url, api_key="k", http_client=direct)
            assert client.chat.completions.create(model=name, messages=HELLO, max_tokens=2).choices
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, "")


def test_the_command_refuses_a_taken_port_and_an_open_server_with_no_key(
    served, capsys, monkeypatch
):
    monkeypatch.delenv("METALCORE_API_KEY", raising=False)
    assert main(["serve", "unread.gguf", f"--port={served.port}"]) == 1
    assert "Address already in use" in capsys.readouterr().err
    monkeypatch.setattr(socket, "socket", None)  # Nothing may be opened.
    assert main(["serve", "unread.gguf", "--host=0.0.0.0"]) == 1
    assert "expected --api-key" in capsys.readouterr().err


@pytest.mark.exhaustive
def test_a_real_model_calls_a_tool_and_uses_its_result():
    asked = [{"role": "user", "content": "What is the weather in Paris?"}]
    city = {"type": "string", "description": "A city, such as Oslo"}
    function = {"name": "weather", "description": "Tells the weather in a city."}
    tool = TOOLS[0] | {"function": function | {"parameters": CITY | {"properties": {"city": city}}}}
    with closing(Served(mc.llm.load(real_folder(), "cpu", quantize="q8_0"))) as running:
        options = {"tools": [tool], "temperature": 0, "max_tokens": 24}
        (choice,) = running.chat(asked, tool_choice=TOOLS[0], **options).choices
        (call,) = choice.message.tool_calls
        assert json.loads(call.function.arguments) == {"city": "Paris"}
        asked += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": "Snow"}]
        chunks = running.chat(asked, tool_choice="none", stream=True, **options)
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        assert "snow" in text.lower()
