import io
import re

import pytest

import metalcore as mc
from metalcore.cli import main

SPEED = r"\[prompt: \d+ tokens, [\d.]+ tokens/s; generation: \d+ tokens, [\d.]+ tokens/s; on "


@pytest.fixture
def path(tiny):
    return str(tiny("qwen2").gguf)


@pytest.fixture
def command(path, capsys, monkeypatch):
    def run(name, *words, stdin=""):
        data = stdin.encode() if isinstance(stdin, str) else stdin
        # As Python opens it in a locale that is not UTF-8.
        monkeypatch.setattr(
            "sys.stdin", io.TextIOWrapper(io.BytesIO(data), "latin-1", newline="\n")
        )
        status = main([name, path, "--device", "cpu", "--seed", "1", "-n", "5", *words])
        return status, *capsys.readouterr()

    return run


def test_generate_prints_the_text_and_then_the_speed(command, path):
    text = "".join(mc.llm.load(path, "cpu").generate("Héllo 🙂", 5, seed=1))
    for status, out, err in (
        command("generate", "Héllo 🙂"),
        command("generate", "-", stdin="Héllo 🙂"),
    ):
        assert (status, out) == (0, text + "\n")
        assert re.search(SPEED, err)


def test_a_terminal_is_shown_the_progress_of_compiling(command, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert re.search(r"\r\[compiling kernels.* 1 of \d+ stages\]", command("generate", "a")[2])


def test_options_that_cannot_apply_are_refused(command):
    for words, reason in (
        (("generate", "a", "--revision", "main"), "a repository with a revision"),
        (("chat", "--template-option", "enable_thinking=false"), "The template has: none"),
        (("generate", "a", "--template-option", "seed=1"), "the model's template, got 'seed'"),
    ):
        status, _, err = command(*words)
        assert status == 1 and reason in err


def test_profile_lists_the_kernels(command):
    assert re.search(r"\nsample +\d+", command("generate", "", "--profile")[2])


def test_chat_keeps_the_conversation_until_it_is_cleared(command, path):
    model = mc.llm.load(path, "cpu")
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "one"}]
    first = "".join(model.chat(messages, 5, seed=1))
    messages += [{"role": "assistant", "content": first}, {"role": "user", "content": "two"}]
    second = "".join(model.chat(messages, 5, seed=1))
    lines = "one\r\n\n/help\ntwo\n/clear\none\n/exit\nunread\n"
    status, out, err = command("chat", "--system", "Be brief", stdin=lines)
    assert (status, out) == (0, f"{first}\n{second}\n{first}\n")
    assert re.search(SPEED, err) and "/clear   forget" in err


def test_chat_outlives_its_context_and_a_line_that_is_too_long(command):
    status, out, err = command("chat", "--context", "48", stdin="🙂" * 50 + "\n" + "more\n" * 6)
    assert status == 0 and out.count("\n") >= 6
    assert err.count("longer than the context") == 1
    assert "dropped the oldest exchange" in err


@pytest.mark.parametrize("words", [("generate", "--chat", "Hi"), ("chat",)])
def test_what_is_cut_or_dropped_is_said(command, words):
    def notes(*options):
        status, _, err = command(*words, "--temperature", "0", *options, stdin="Hi\n")
        assert status == 0
        return err

    assert "cut the reply at 5 tokens" in notes() and "dropped" not in notes()
    tight = "--context", "32", "-n", "40"
    assert "the context of 32 tokens is full" in notes(*tight) and "dropped" not in notes(*tight)
    assert re.search(r"dropped \d+ older tokens.*\n.*at 40 tokens", notes(*tight, "--shift"))


@pytest.mark.parametrize("words", [("generate", "-"), ("chat",)])
def test_a_prompt_with_a_bom_and_crlf_is_like_a_clean_one(command, words):
    saved, clean = (command(*words, stdin=text) for text in ("\ufeffcafé\r\nb\r\n", "café\nb\n"))
    assert saved[:2] == clean[:2]
    assert re.findall(r"prompt: \d+", saved[2]) == re.findall(r"prompt: \d+", clean[2])


def test_an_argument_in_utf8_works_in_an_ascii_locale(command):
    undecoded = "café".encode().decode("ascii", "surrogateescape")
    assert command("generate", undecoded)[:2] == (0, command("generate", "café")[1])


@pytest.mark.parametrize(("encoding", "byte"), [("utf-16", "0xff"), ("cp1252", "0xe9")])
def test_a_prompt_that_is_not_utf8_is_refused(command, encoding, byte):
    data = "café\nmore\n".encode(encoding)
    argument = data.decode(errors="surrogateescape")
    for status, out, err in (
        command("generate", "-", stdin=data),
        command("generate", argument),
        command("generate", "a", "--system", argument),
        command("chat", stdin=data),
    ):
        assert (status, out) == (1, "")
        assert re.fullmatch(f"metalcore .*expected UTF-8 .* got byte {byte} at .*\n", err)


def test_faults_are_one_line(command, capsys):
    status, _, err = command("generate", "🙂" * 9, "--context", "8")
    assert status == 1 and re.fullmatch(r"metalcore generate: .*longer than the context.*\n", err)
    assert command("chat", "--top-p", "2")[0] == 1
    assert main(["generate", __file__, "a"]) == 1
    assert "not a GGUF file" in capsys.readouterr().err
