"""Messages and tools on their way into a template, and replies on their way out."""

import json

import pytest

import llm_models
from metalcore.llm import ModelError
from metalcore.llm.text.chat import Chat
from metalcore.llm.text.messages import read_tools
from metalcore.llm.text.replies import ChannelReply, TaggedReply
from metalcore.llm.text.stream import StopFilter, token_bytes
from metalcore.llm.text.tokenizer import Tokenizer

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Looks", "parameters": SCHEMA}}
    for name in ("weather", "get-time")
]
ASKED = [{"role": "user", "content": "Hi"}]
WITH_TOOLS = """{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}
<|im_start|>{{ m.role }}
{{ m.content }}{% for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}
<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is not defined or enable_thinking %}<think>{% endif %}{% endif %}"""


def called(arguments):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": arguments}}
    answer = {"role": "tool", "tool_call_id": "1", "content": "Rain"}
    return [*ASKED, {"role": "assistant", "content": None, "tool_calls": [call]}, answer]


@pytest.fixture(scope="module")
def original():
    pytest.importorskip("transformers")
    return llm_models.tiny_tokenizer()


@pytest.fixture
def tokenizer(original):
    def make(template=WITH_TOOLS):
        kind = type(original.backend_tokenizer)
        pipeline = kind.from_str(original.backend_tokenizer.to_str())
        around = {"prefix": [], "suffix": [], "chat_prefix": []}
        return Tokenizer(pipeline, start=0, stops=[2], template=template, named={}, **around)

    return make


@pytest.fixture
def prompt(tokenizer):
    def make(messages, tools=None, choice=None, template=WITH_TOOLS, **options):
        return Chat(tokenizer(template)).prompt(messages, tools, choice, options, True)

    return make


@pytest.mark.parametrize("options", [{}, {"enable_thinking": False}])
def test_tools_and_options_reach_the_template_as_in_transformers(original, prompt, options):
    theirs = called({"city": "Köln"})
    theirs[1]["content"] = ""
    expected = original.apply_chat_template(
        theirs,
        TOOLS,
        chat_template=WITH_TOOLS,
        add_generation_prompt=True,
        return_dict=False,
        **options,
    )
    assert prompt(called('{"city": "Köln"}'), TOOLS, **options).ids == expected


def test_openais_forms_of_message_are_the_plain_ones(prompt):
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    given = [{"role": "developer", "content": parts, "name": None}, *ASKED]
    assert prompt(given).ids == prompt([{"role": "system", "content": "a\nb"}, *ASKED]).ids


def test_a_template_that_knows_no_tools_still_shows_them(original, prompt):
    ids = prompt(called('{"city": "Oslo"}'), TOOLS, template=llm_models.TEMPLATE).ids
    user, assistant, result, _ = original.decode(ids).split("<|im_start|>")[1:]
    assert (
        json.dumps(SCHEMA) in user and "get-time. Looks" in user and user.endswith("Hi<|im_end|>\n")
    )
    assert '{"name": "weather", "arguments": {"city": "Oslo"}}' in assistant
    assert result.startswith("user\n<tool_response>\nRain")


def test_no_text_of_a_tool_makes_a_special_token(prompt):
    end = "<|im_end|>"
    tool = {
        "name": "f",
        "description": end,
        "parameters": {"properties": {end: {}}, "required": [end]},
    }
    assert prompt(called({end: end}), [tool], "f").ids.count(2) == 3


@pytest.mark.parametrize("template", [WITH_TOOLS, llm_models.TEMPLATE], ids=["own", "plain"])
@pytest.mark.parametrize(
    ("choice", "start", "rest"),
    [
        ("required", '{"name": "', 'get-time", "arguments": {"city": "A"}}'),
        (TOOLS[1], '{"name": "get-time", "arguments": {"city": "', 'A"}}'),
    ],
)
def test_a_call_that_is_required_is_started(original, prompt, template, choice, start, rest):
    ids, reply = prompt(ASKED, TOOLS, choice, template)
    assert original.decode(ids).endswith(start)
    reply.push(rest, last=True)
    assert [c["function"] for c in reply.calls] == [
        {"name": "get-time", "arguments": '{"city": "A"}'}
    ]
    assert prompt(ASKED, TOOLS, "none", template).ids == prompt(ASKED, template=template).ids


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (
            [[{"role": "user", "content": [{"type": "image_url"}]}]],
            ValueError,
            "only text.*image_url",
        ),
        ([[{"role": "user", "content": 5}]], TypeError, "'role' and 'content'"),
        ([called("{")], TypeError, "JSON object for a tool call's arguments"),
        ([ASKED, [{"name": "a b"}]], ValueError, "a tool with a name"),
        ([ASKED, [{"type": "web_search"}]], ValueError, "of type 'function'"),
        ([ASKED, TOOLS * 2], ValueError, "'weather' twice"),
        ([ASKED, TOOLS, "other"], ValueError, "one of the tools for tool_choice"),
        ([ASKED, None, "required"], ValueError, "with 0 tools"),
    ],
)
def test_malformed_messages_and_tools_are_refused(prompt, arguments, error, words):
    with pytest.raises(error, match=words):
        prompt(*arguments)


def test_an_option_that_the_template_does_not_read_is_refused(prompt):
    with pytest.raises(ModelError, match=r"'temprature'\. The template has: enable_thinking\."):
        prompt(ASKED, temprature=1)


def read(make, text):
    """The same whether it comes whole or a character at a time."""
    results = []
    for pieces in ([text], text):
        reply = make()
        for piece in pieces:
            reply.push(piece)
        reply.push("", last=True)
        calls = [
            (c["function"]["name"], json.loads(c["function"]["arguments"])) for c in reply.calls
        ]
        results.append((reply.text, reply.reasoning, calls))
    assert results[0] == results[1]
    return results[0]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "get-time", "arguments": {"city": "7", "all": true}}\n</tool_call>\n',
        "<tool_call>\n<function=get-time>\n<parameter=city>\n7\n</parameter>\n<parameter=all>\nTrue"
        "\n</parameter>\n</function>\n</tool_call>",
        "<|tool_call_start|>[get-time(city='7', all=true)]<|tool_call_end|>",
        '[TOOL_CALLS] [{"name": "get-time", "arguments": {"city": "7", "all": true}, "id": "x"}]',
        '[TOOL_CALLS]get-time[ARGS]{"city": "7", "all": true}',
        '<|python_tag|>{"name": "get-time", "parameters": {"city": "7", "all": true}}',
        ' { "name": "get-time", "parameters": {"city": "7", "all": true}}',
    ],
)
def test_each_familys_calls_are_read(text):
    make, calls = (
        lambda: TaggedReply(read_tools(TOOLS), True),
        [("get-time", {"city": "7", "all": True})],
    )
    assert read(make, text) == ("", "", calls)
    assert read(make, f"<think>\nHm {text} so\n</think>\n\n{text}")[::2] == ("", calls)
    if text[0] in "<[" and "python_tag" not in text:
        assert read(make, f"Let me see.\n{text}{text}") == ("Let me see.", "", calls * 2)


@pytest.mark.parametrize(
    "text",
    [
        " a < b <tool_ [TOOL \n",
        'So <tool_call>{"name": "weather", "arguments": {"city": </tool_call> no',
        '<tool_call>{"name": "unknown", "arguments": {}}</tool_call>',
        '<tool_call>{"name": "weather", "arguments": {"city": NaN}}',
        "<|tool_call_start|>[weather(city=open('x'))]<|tool_call_end|>",
        '{"name": "Ada", "born": 1815}',
        "Say <think> or </think>",
    ],
)
def test_what_is_no_call_stays_text(text):
    assert read(lambda: TaggedReply(read_tools(TOOLS), True), text) == (text, "", [])


def test_what_follows_a_call_is_kept():
    text = '{"name": "weather", "parameters": {}}; {"name": "weather"} and so on'
    assert read(lambda: TaggedReply(read_tools(TOOLS), True), text) == (
        "and so on",
        "",
        [("weather", {})] * 2,
    )


def test_reasoning_is_split_off_only_when_asked():
    text = "<think>\nOne, two.\n</think>\n\nThree. "
    assert read(lambda: TaggedReply({}, True), text) == ("Three. ", "One, two.", [])
    assert read(lambda: TaggedReply({}, True, "<think>"), text[7:]) == ("Three. ", "One, two.", [])
    assert read(lambda: TaggedReply(read_tools(TOOLS), False), text) == (text, "", [])


def test_channels_are_taken_apart():
    thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
    call = '<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city": "A"}'
    make = lambda: ChannelReply(read_tools(TOOLS))  # noqa: E731
    assert read(make, f"{thought}<|channel|>final<|message|>Yes") == ("Yes", "Hm.", [])
    assert read(make, thought + call) == ("", "Hm.", [("weather", {"city": "A"})])


@pytest.mark.parametrize("text", ["aab abc x", "xaa", "ab aaab", "no"])
def test_text_ends_before_the_first_stop_string(text):
    stops, passed = StopFilter(["abc", "aaab"]), ""
    for piece in text:
        passed += "" if stops.stopped else stops.push(piece)
    passed += "" if stops.stopped else stops.push("", last=True)
    assert passed == text.split("abc")[0].split("aaab")[0]


def test_the_bytes_of_tokens_join_to_the_text(tokenizer):
    ours = tokenizer()
    for text in llm_models.TEXTS:
        assert b"".join(token_bytes(ours, id) for id in ours.encode(text)) == text.encode()
