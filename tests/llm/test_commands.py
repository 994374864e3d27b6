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
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
        status = main([name, path, *words, "--device", "cpu", "--seed", "1", "-n", "5"])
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


def test_profile_lists_the_kernels(command):
    assert re.search(r"serial_attention_decode +\d+", command("generate", "", "--profile")[2])


def test_chat_keeps_the_conversation_until_it_is_cleared(command, path):
    model = mc.llm.load(path, "cpu")
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "one"}]
    first = "".join(model.chat(messages, 5, seed=1))
    messages += [{"role": "assistant", "content": first}, {"role": "user", "content": "two"}]
    second = "".join(model.chat(messages, 5, seed=1))
    lines = "one\r\n\ntwo\n/clear\none\n/exit\nunread\n"
    status, out, err = command("chat", "--system", "Be brief", stdin=lines)
    assert (status, out) == (0, f"{first}\n{second}\n{first}\n")
    assert re.search(SPEED, err)


def test_chat_outlives_its_context_and_a_line_that_is_too_long(command):
    status, out, err = command("chat", "--context", "48", stdin="🙂" * 50 + "\n" + "more\n" * 6)
    assert status == 0 and out.count("\n") >= 6
    assert err.count("longer than the context") == 1


def test_faults_are_one_line(command, capsys):
    status, _, err = command("generate", "🙂" * 9, "--context", "8")
    assert status == 1 and re.fullmatch(r"metalcore generate: .*longer than the context.*\n", err)
    assert command("chat", "--top-p", "2")[0] == 1
    assert main(["generate", __file__, "a"]) == 1
    assert "not a GGUF file" in capsys.readouterr().err
