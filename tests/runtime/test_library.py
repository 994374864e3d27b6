import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import metalcore as mc

SET = "kernel void k(device int* out) { out[0] = VALUE; }"
FRESH = f"""
    out = np.zeros(1, np.int32)
    mc.device().compile({SET!r}, defines={{"VALUE": 41}})["k"](out, grid=1)
    assert out[0] == 41
"""


def value_of(library):
    out = np.zeros(1, np.int32)
    library["k"](out, grid=1)
    return out[0]


def test_sources_with_one_kernel_name_each_run_their_own_code(device):
    libraries = [
        device.compile(SET.replace("VALUE", "1")),
        device.compile(SET, defines={"VALUE": 2}),
    ]
    assert [value_of(library) for library in libraries * 2] == [1, 2, 1, 2]


def test_a_changed_or_shadowed_include_is_rebuilt(device, tmp_path):
    near, far = tmp_path / "near", tmp_path / "far"
    near.mkdir(), far.mkdir()
    for folder, value in (far, 1), (far, 2), (near, 1):
        (folder / "value.h").write_text(f"#define VALUE {value}\n")
        library = device.compile(f'#include "value.h"\n{SET}', include_dirs=[near, far])
        assert value_of(library) == value


def test_the_same_source_is_compiled_once_however_many_threads_ask(device):
    before = device.counters()
    with ThreadPoolExecutor(8) as pool:
        values = pool.map(lambda _: value_of(device.compile(SET, defines={"VALUE": 77})), range(50))
    assert set(values) == {77}
    after = device.counters()
    assert (after.libraries - before.libraries, after.pipelines - before.pipelines) == (1, 1)


def test_function_constants_go_by_name_or_index(lib):
    out = np.zeros(2, np.float32)
    lib.kernel("specialised", {"factor": 3, 3: (0.5, 1.5)})(out, grid=1)
    assert out.tolist() == [3, 1.5]
    lib.kernel("specialised", constants={0: -4})(out, grid=1)
    assert out.tolist() == [-4, -1]
    for constants, error, message in [
        ({"nope": 1}, ValueError, r"'factor \(0\)'.*got 'nope'"),
        ({"factor": 2**31}, ValueError, "fits int32"),
        ({"factor": 1.5}, TypeError, "expected int32"),
        ({"shift": 1.0}, TypeError, "expected 2 of float32"),
        ({"factor": 1, 0: 2}, ValueError, "got two"),
    ]:
        with pytest.raises(error, match=message):
            lib.kernel("specialised", constants)


def test_math_is_ieee_unless_asked_otherwise(device):
    library = device.compile("""#include <metal_stdlib>
        kernel void k(device float* v) {
          v[0] = v[0] * v[1] - 1e10f * (1 - v[1]);
          v[1] = metal::isnan(v[2] - v[2]);
        }""")
    values = np.array([1, 1, np.inf], np.float32)
    library["k"](values, grid=1)
    assert values[:2].tolist() == [1, 1]


def test_an_unknown_kernel_lists_the_known_ones(lib):
    assert "saxpy" in lib and set(lib) == set(lib.names)
    for kind in KeyError, ValueError:
        with pytest.raises(kind, match=r"'saxpy'.*got 'saxpi'"):
            lib["saxpi"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("kernel void k(device int* out) {\n\n  out[0] = 1 +;\n}", r"bad é\.metal:3"),
        ("kernel void k(device int* out) {\n  out[0] = missing;\n}", r"bad é\.metal:2.*missing"),
        ('#include "bad é.metal"\n', r"bad é\.metal:1.*(cycle|deep|itself)"),
        (
            "#define A0 x x\n"
            + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(60))
            + "A60",
            r"bad é\.metal:62",
        ),
    ],
    ids=["syntax", "undeclared", "include cycle", "endless macro"],
)
def test_bad_source_is_an_error_at_its_line(device, tmp_path, source, message):
    path = tmp_path / "bad é.metal"
    path.write_text(source, encoding="utf-8")
    with pytest.raises(mc.CompileError, match=message):
        device.compile(path)["k"]
    assert value_of(device.compile(SET, defines={"VALUE": 2})) == 2


def test_what_is_not_source_is_refused(device):
    with pytest.raises(mc.CompileError, match=r"expected a file at 'absent\.metal'"):
        device.compile(Path("absent.metal"))
    with pytest.raises(TypeError, match="Pass Path"):
        device.compile("blur.metal")
    with pytest.raises(mc.CompileError, match="at most 16777216 bytes"):
        device.compile(" " * (2**24 + 1))


@pytest.mark.devices("cpu", "cuda")
def test_the_disk_cache_is_private_reused_and_rebuilt_when_damaged(device, run_python, tmp_path):
    cache = tmp_path / "my cache"

    def entry_after_run():
        run_python(FRESH, METALCORE_CACHE_DIR=cache, METALCORE_DEVICE=device.id)
        entry = max(cache.glob("*.kernel"), key=lambda path: path.stat().st_size)
        return entry, (entry.stat().st_ino, entry.stat().st_size)

    entry, first = entry_after_run()
    assert cache.stat().st_mode & 0o077 == entry.stat().st_mode & 0o077 == 0
    assert entry_after_run()[1] == first
    os.truncate(entry, first[1] // 2)
    assert entry_after_run()[1][1] > first[1] // 2
    entry.chmod(0o666)
    assert entry_after_run()[0].stat().st_mode & 0o077 == 0


def test_a_cache_folder_that_cannot_be_written_does_no_harm(run_python, tmp_path):
    (tmp_path / "file").touch()
    # Under a plain file not even root can create it.
    run_python(FRESH, METALCORE_CACHE_DIR=tmp_path / "file" / "cache", METALCORE_DEVICE="cpu")
    tmp_path.chmod(0o500)
    run_python(FRESH, METALCORE_CACHE_DIR=tmp_path, METALCORE_DEVICE="cpu")


def test_the_disk_cache_is_bounded_and_spares_other_files(run_python, tmp_path):
    (tmp_path / "notes.txt").write_text("x" * 50_000)
    script = "for n in range(100): mc._core.cache_store(str(n), 'x' * 1000)"
    run_python(script, METALCORE_CACHE_DIR=tmp_path, METALCORE_CACHE_LIMIT=20_000)
    assert 10_000 < sum(path.stat().st_size for path in tmp_path.glob("*.kernel")) <= 20_000
    assert (tmp_path / "notes.txt").exists()
