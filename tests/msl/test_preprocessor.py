"""The preprocessor against the C++ standard's rules and the host's `cpp`, and at its limits."""

import shutil
import subprocess

import pytest

from metalcore import CompileError
from metalcore._core import Source


def words(text, **defines):
    return Source.from_text(text.encode(), defines, []).preprocess({}).spellings()


def file_words(path, *include_dirs):
    return Source.from_file(path, {}, list(include_dirs)).preprocess({}).spellings()


def write(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.h").write_text(text)


EXPANSIONS = [
    ("#define A A + B\n#define B A\nA B", "A + A A + B"),
    ("#define f(x) f(x) g\n#define g f\nf(1)(2)", "f(1) f(2)"),
    ("#define f(x) x * h\n#define h(x) f(x)\nf(2)(9)", "2 * 9 * h"),
    ("#define f(x) [x]\nf + f\n(\n(1, 2))", "f + [(1, 2)]"),
    ("#define E\n#define id(x) x\n#define g() 1\ng E () id(g E ())", "g() 1"),
    ('#define s(x) #x\ns(  a   "b\\n"  + c ) s()', '"a \\"b\\\\n\\" + c" ""'),
    ("#define s(x) #x\n#define t(x) s(x)\n#define N 4\ns(N) t(N)", '"N" "4"'),
    ("#define j(a, b) a##b\nj(x, 1) j(, y) j(z, ) j(,) j(<, <=) j(1e, 5)", "x1 y z <<= 1e5"),
    ("#define j(a, b) a##b\n#define xy 7\n#define x 1\nj(x, y)", "7"),
    ("#define v(a, ...) a(__VA_ARGS__)\nv(f) v(f, 1, (2, 3))", "f() f(1, (2, 3))"),
    ("#define v(a, ...) f(a __VA_OPT__(,) __VA_ARGS__)\nv(1) v(1, 2)", "f(1) f(1, 2)"),
    ("#define v(a, ...) f(a, ##__VA_ARGS__)\nv(1) v(1, 2)", "f(1) f(1, 2)"),
    ("#define v(rest...) <rest>\nv(1, 2)", "<1, 2>"),
    ("#define L lo\\\nng /* a\nb */ 1 // c\nL __LINE__", "long 1 4"),
    ("#line 40\n__LINE__ __COUNTER__ __COUNTER__", "40 0 1"),
    ('#define A 1\n"A /* A */" \'A\' R"x(A\n)")x" 1\'0', '"A /* A */" \'A\' R"x(A\n)")x" 1\'0'),
    ('#define A 1\n#pragma push_macro("A")\n#undef A\nA\n#pragma pop_macro("A")\nA', "A 1"),
    ("#if 0\n#bogus don't\n#if 1/0\n#endif\n#elif 1\na\n#elif 1/0\nb\n#else\nc\n#endif", "a"),
]
CONDITIONS = {
    "-1 < 0u": False,
    "-7 / 2 == -3 && -7 % 2 == -1": True,
    "1 << 62 > 0 && -8 >> 1 == -4": True,
    "0xffffffffffffffff == -1 && 010 + 0b11 == 11": True,
    "0 && 1 / 0": False,
    "1 ? 2 > 1 : 1 % 0": True,
    "1 | 2 ^ 3 & 4 == 4 ? 0 : 1": False,
    "'a' == 97 and not false": True,
    "unknown || defined unknown || !defined(__LINE__)": False,
    '__has_include("absent.h")': False,
}
EXPANSIONS += [(f"#if {c}\n1\n#else\n0\n#endif", str(int(v))) for c, v in CONDITIONS.items()]


@pytest.mark.parametrize(("source", "expected"), EXPANSIONS, ids=range(len(EXPANSIONS)))
def test_expansion(source, expected):
    assert words(source) == words(expected)


def host_words(source):
    if not (compiler := shutil.which("g++") or shutil.which("clang++")):
        pytest.skip("there is no host preprocessor to compare with")
    command = [compiler, "-E", "-P", "-w", "-x", "c++", "-std=gnu++20", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    return words(result.stdout)


def test_the_host_preprocessor_agrees():
    for source, _ in EXPANSIONS:
        assert words(source) == host_words(source + "\n"), source


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        ("\n#if 1\n", 2, "no #endif"),
        ("\n\n#else", 3, "#else without #if"),
        ("#if 1\n#else\n#elif 1\n#endif", 3, "after #else"),
        ("#if 1 +\n#endif", 1, "expected a value"),
        ("#if 1 / 0\n#endif", 1, "division by zero"),
        ("#if 1.5\n#endif", 1, "not a 64-bit integer"),
        ("#define f(a, a)", 1, "appears twice"),
        ("#define f(a) #b", 1, "not followed by a macro parameter"),
        ("#define f(a) a ##", 1, "a token on each side"),
        ("#define f(a, b)\nf(1)", 2, "takes 2 argument"),
        ("#define f(a)\nf(1,\n", 2, "unterminated call"),
        ("#define j(a, b) a##b\nj(+, -)", 2, "not a token"),
        ("a\n/* b\n", 2, "unterminated /\\* comment"),
        ('\n"abc\n', 2, "missing terminating"),
        ("a @ b", 1, "stray '@'"),
        ("#frobnicate", 1, "unknown directive"),
        ("\n#error out of luck", 2, "out of luck"),
        ('#include "absent.h"', 1, "'absent.h' file not found"),
        ("#include <vector>", 1, "standard C or C\\+\\+ header"),
        ("#include <metalcore/../msl/stdlib/math.h>", 1, "not one of metalcore's headers"),
    ],
)
def test_an_error_names_its_line(source, line, message):
    with pytest.raises(CompileError, match=rf"^<source>:{line}:\d+: error: .*{message}"):
        words(source)


def test_a_define_is_text_and_never_a_directive():
    assert words("A F(2)", A="1 +\n2", **{"F(x)": "x * x"}) == words("1 + 2 2 * 2")
    assert words("A\nb", A='1\n#include "absent.h"') == ["1", "#", "include", '"absent.h"', "b"]
    for defines in ({"A": "/*"}, {"A": '"'}, {"A B": "1"}, {"": "1"}, {"1": "1"}):
        with pytest.raises(CompileError, match="cannot define"):
            words("", **defines)


def test_apples_library_is_read_before_the_defines():
    def inlined(text):
        return Source.from_text(text, {"T": "float"}, []).inline_includes()

    text = inlined(b"#include <metalcore/float64.h>")
    assert text.startswith("#include <metal_stdlib>\n#define T float\n")
    assert "metal_stdlib" not in inlined(b"T x;")


def test_includes_are_searched_beside_the_file_and_then_in_order(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()
    write(tmp_path, main='#include "a.h"\n#include <a.h>\n#define B "b.h"\n#include B', a="beside")
    write(first, a="first")
    write(second, a="second", b='#include "a.h"')
    assert file_words(tmp_path / "main.h", first, second) == ["beside", "first", "second"]


@pytest.mark.parametrize("guard", ["#pragma once\n{1}", "#ifndef {0}\n#define {0}\n{1}\n#endif"])
def test_a_guarded_cycle_ends(tmp_path, guard):
    write(
        tmp_path,
        main='#include "a.h"\n#include "./b.h"\n#include "a.h"',
        a=guard.format("A", '#include "b.h"\na'),
        b=guard.format("B", '#include "a.h"\nb'),
    )
    assert file_words(tmp_path / "main.h") == ["b", "a"]
    inlined = Source.from_file(tmp_path / "main.h", {}, []).inline_includes()
    assert words(inlined) == ["b", "a"]


@pytest.mark.parametrize("times", [1, 2])
def test_an_unguarded_cycle_is_an_error_on_every_driver(device, tmp_path, times):
    write(tmp_path, a='#include "b.h"\n' * times, b='#include "a.h"\n' * times)
    with pytest.raises(CompileError, match=r"limit of 64.*include cycle|limit of 16 MiB"):
        device.compile(tmp_path / "a.h")


def test_includes_nest_64_deep(tmp_path):
    write(tmp_path, h0="end", **{f"h{n}": f'#include "h{n - 1}.h"' for n in range(1, 66)})
    assert file_words(tmp_path / "h64.h") == ["end"]
    with pytest.raises(CompileError, match="limit of 64"):
        file_words(tmp_path / "h65.h")


def test_includes_that_double_at_each_level_are_refused(tmp_path):
    write(tmp_path, h0="", **{f"h{n}": f'#include "h{n - 1}.h"\n' * 2 for n in range(1, 60)})
    with pytest.raises(CompileError, match="limit of 64 MiB"):
        file_words(tmp_path / "h59.h")


def test_only_a_regular_file_is_included(tmp_path):
    (tmp_path / "loop.h").symlink_to("loop.h")
    for path in ("/dev/zero", tmp_path, tmp_path / "loop.h"):
        with pytest.raises(CompileError, match="not found"):
            words(f'#include "{path}"')


def doubling(first, step):
    steps = (f"#define m{n} {step.replace('@', f'm{n - 1}')}\n" for n in range(1, 60))
    return f"#define j(a) k(a, a)\n#define k(a, b) a##b\n#define m0 {first}\n{''.join(steps)}m59"


ENDLESS = {
    "tokens": (doubling("x", "@ @"), "limit of .* tokens"),
    "nothing": (doubling("", "@ @"), "limit of 8388608 tokens"),
    "one name": (doubling("x", "j(@)"), "limit of 67108864 bytes"),
    "calls": ("#define f(x) x\n" + "f(" * 300 + ")" * 300, "limit of 200 nested calls"),
    "parentheses": ("#if " + "(" * 10**5 + "1" + ")" * 10**5 + "\n#endif", "limit of 256"),
    "negations": ("#if " + "!" * 10**5 + "1\n#endif", "limit of 256"),
    "directive": ("#define A " + ";" * (2**20 + 1), "limit of 1048576 tokens"),
    "source": (" " * (2**24 + 1), "limit of 16 MiB"),
}


@pytest.mark.parametrize("name", ENDLESS)
@pytest.mark.timeout(120)
def test_a_limit_is_named(name):
    source, message = ENDLESS[name]
    with pytest.raises(CompileError, match=message):
        words(source)


def test_depth_that_needs_no_limit():
    assert words("#if 1\n" * 10**4 + "x\n" + "#endif\n" * 10**4) == ["x"]
    chain = "".join(f"#define m{n} m{n + 1}\n" for n in range(10**4))
    assert words(chain + "m0") == ["m10000"]
    assert words("#define f(x) x\n" + "f(" * 200 + "1" + ")" * 200) == ["1"]
