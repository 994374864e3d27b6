"""The driver's host code, with the real NVRTC and a mock of libcuda."""

import json
import os
import shutil
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import metalcore as mc

HERE = Path(__file__).parent
CPP = HERE.parents[2] / "cpp"
PROLOGUE = f"""
import pathlib
dev = mc.device("cuda")
lib = dev.compile(pathlib.Path({str(HERE.parent / "conformance.metal")!r}))
small = dev.compile('''
    kernel void scale(device float* y, constant float& a) {{ y[0] *= a; }}
    kernel void fault(device float* y) {{ y[0] = 0; }}''')
y = dev.buffer(4096)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUDA is for Linux")


def compile_cpp(*arguments):
    compiler = shutil.which(os.environ.get("CXX", "c++")) or pytest.skip("no C++ compiler")
    subprocess.run([compiler, "-std=c++20", f"-I{CPP}", *arguments], check=True)


@pytest.fixture(scope="session")
def mock_folder(tmp_path_factory):
    try:
        mc.device("nvrtc")
    except mc.Error as absent:
        pytest.skip(str(absent))
    folder = tmp_path_factory.mktemp("libcuda")
    compile_cpp("-shared", "-fPIC", HERE / "mock.cpp", "-o", folder / "libcuda.so.1")
    return folder


class Trace:
    def __init__(self, path, stdout):
        lines = path.read_text().splitlines() if path.exists() else []
        records = [json.loads(line) for line in lines]
        self.calls = [record["call"] for record in records]
        self.launches = [record for record in records if record["call"] == "launch"]
        for launch in self.launches:
            launch["geometry"], *launch["arguments"] = map(bytes.fromhex, launch["arguments"])
        self.printed = stdout.splitlines()
        assert "no context" not in self.calls


@pytest.fixture
def mocked(mock_folder, run_python, tmp_path):
    def run(script, prologue=PROLOGUE, **environment):
        path = tmp_path / "trace"
        script = prologue + textwrap.dedent(script)
        environment["METALCORE_DRIVER_PLUGIN"] = ""
        result = run_python(script, LD_LIBRARY_PATH=mock_folder, MOCK_TRACE=path, **environment)
        return Trace(path, result.stdout)

    return run


def test_declarations_agree_with_the_toolkit():
    include = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
    if not (include / "cuda.h").exists():
        pytest.skip(f"no cuda.h in {include}")
    compile_cpp("-fsyntax-only", f"-I{include}", HERE / "declarations.cpp")


@pytest.mark.unposed
def test_listing_gives_unique_ids_and_makes_no_context(mocked):
    trace = mocked("for d in mc.devices()[:2]: print(d.id, d.name)", prologue="", MOCK_GPUS=2)
    assert trace.printed == [
        "GPU-00102030-4050-6070-8090-a0b0c0d0e0f0 Mock H100",
        "GPU-01112131-4151-6171-8191-a1b1c1d1e1f1 Mock H100",
    ]
    assert trace.calls == []


@pytest.mark.parametrize(
    ("environment", "reason"),
    [({"MOCK_GPUS": 0}, "sees no GPU"), ({"MOCK_VERSION": 11080}, "supports CUDA 11.8")],
)
def test_unusable_driver_is_not_listed_and_says_why(mocked, environment, reason):
    script = """
        assert "cuda" not in [d.driver for d in mc.devices()]
        try: mc.device("cuda")
        except mc.Error as error: print(error)
    """
    assert reason in mocked(script, prologue="", **environment).printed[0]


@pytest.mark.parametrize(("capability", "kibibytes"), [(75, 64), (86, 99)])
@pytest.mark.unposed
def test_launchers_keep_within_a_lesser_gpu(mocked, capability, kibibytes):
    script = """
        from metalcore import nn
        mc.set_default_device("cuda")
        print("tensor_cores" in mc.device().features)
        for dtype in mc.float16, mc.bfloat16:
            x = mc.empty((2048, 2048), dtype=dtype)
            (x @ x).read()
        q = mc.empty((1, 4, 512, 128), dtype=mc.float16)
        nn.scaled_dot_product_attention(q, q, q).read()
    """
    how = {"MOCK_CAPABILITY": capability, "MOCK_SHARED": kibibytes << 10}
    trace = mocked(script, prologue="", METALCORE_VENDOR_GEMM=0, **how)
    assert trace.printed == [str(capability >= 80)] and len(trace.launches) >= 3


@pytest.mark.exhaustive
def test_a_posed_gpu_runs_a_macs_kernels_beside_the_plain_one(mocked):
    script = """
        plain, posed = mc.device("cuda", pose="none"), mc.device("cuda@apple")
        assert posed.id == plain.id + "@apple" and mc.device(posed.id) is posed
        print(posed.limits.max_threadgroup_memory, *sorted(plain.features - posed.features))
        for device in plain, posed:
            x = mc.empty((512, 512), dtype=mc.float16, device=device)
            (x @ x).read()
    """
    trace = mocked(script, prologue="", METALCORE_VENDOR_GEMM=0)
    assert trace.printed == ["32768 denormals float64 narrow_matrices tensor_cores"]
    assert len(trace.launches) >= 2


def test_the_first_nvrtc_that_the_driver_accepts_is_used(mocked, tmp_path):
    calls = "CreateProgram DestroyProgram CompileProgram GetProgramLogSize GetProgramLog"
    calls += " GetCUBINSize GetCUBIN"
    for major, folder in (13, "cu13"), (12, "cuda_nvrtc"):
        lib, source = tmp_path / "nvidia" / folder / "lib", tmp_path / "stub.cpp"
        lib.mkdir(parents=True)
        stubs = "".join(f"int nvrtc{call}() {{ return 1; }}" for call in calls.split())
        source.write_text(f"""extern "C" {{ {stubs}
            const char* nvrtcGetErrorString(int) {{ return "stub {major}"; }}
            int nvrtcVersion(int* major, int* minor) {{ return *major = {major}, *minor = 4, 0; }} }}""")
        compile_cpp("-shared", "-fPIC", source, "-o", lib / f"libnvrtc.so.{major}")
        shutil.copy(lib / f"libnvrtc.so.{major}", lib / f"libnvrtc-builtins.so.{major}.4")
    (tmp_path / "nvidia" / "__init__.py").touch()
    script = f"""
        import os, sys
        os.environ.pop("METALCORE_NVRTC", None)
        sys.path.insert(0, {str(tmp_path)!r})
        try: mc.device("cuda").compile("kernel void k() {{}}")["k"]
        except mc.CompileError as error: print(error)
    """
    for version in 12, 13:
        (printed,) = mocked(script, prologue="", MOCK_VERSION=1000 * version + 40).printed
        assert printed.endswith(f"stub {version}")


def test_values_travel_in_the_launch_and_each_pattern_compiles_once(mocked):
    trace = mocked("""
        x = dev.buffer(4096)
        print(x._address(), y._address())
        for table in (x.slice(16, 8), b"abcd", b"efgh" * 64, b"ijkl" * 65, x):
            lib["arguments"](x, y, bytes(range(32)), table, 7, grid=1)
        dev.synchronize()
    """)
    x, y = map(int, trace.printed[0].split())
    tables = [struct.pack("Q", x + 16), b"abcd", b"efgh" * 64, b"ijkl" * 65, struct.pack("Q", x)]
    for launch, table, room in zip(trace.launches, tables, [8, 256, 256, 1024, 8], strict=True):
        source, destination, affine, passed, count = launch["arguments"]
        assert struct.unpack("QQI", source + destination + count[:4]) == (x, y, 7)
        assert affine == bytes(range(32))
        assert passed.startswith(table)
        assert len(passed) == room
    assert trace.calls.count("load") == 3


def test_values_beyond_the_parameter_space_go_through_memory(mocked):
    trace = mocked("""
        names = "abcdefghi"
        parameters = ", ".join(f"constant int* {name}" for name in names)
        kernel = dev.compile(f"kernel void k(device int* y, {parameters}) {{ *y = *a + *i; }}")["k"]
        kernel(y, *(name.encode() * 4096 for name in names), grid=1)
        dev.synchronize()
    """)
    values = trace.launches[0]["arguments"][1:]
    assert values[:7] == [bytes([name]) * 4096 for name in b"abcdefg"]
    assert [len(value) for value in values[7:]] == [8, 8]


def test_shapes_that_cuda_refuses_are_launched_flat(mocked):
    trace = mocked("""
        for grid, threadgroup in [((100, 6, 2), (32, 2, 1)), ((64, 5, 1), (32, 2, 1)),
                                  ((3, 70000, 2), (2, 1, 1)), ((1, 1, 200), (1, 2, 100)),
                                  ((2**32 - 1, 1, 1), (1, 1, 1))]:
            small["scale"](y, 1, grid=grid, threadgroup=threadgroup)
        dev.synchronize()
    """)
    assert [(launch["grid"], launch["block"]) for launch in trace.launches] == [
        ([4, 3, 2], [32, 2, 1]),
        ([2, 3, 1], [32, 2, 1]),
        ([280000, 1, 1], [2, 1, 1]),
        ([2, 1, 1], [200, 1, 1]),
        ([1431655765, 3, 1], [1, 1, 1]),
    ]
    assert [struct.unpack("10I", launch["geometry"]) for launch in trace.launches[:2]] == [
        (100, 6, 2, 32, 2, 1, 4, 3, 2, 3),
        (64, 5, 1, 32, 2, 1, 2, 3, 1, 0),
    ]


@pytest.mark.unposed
def test_threadgroup_memory_and_registers_never_fail_a_launch(mocked):
    trace = mocked(f"""
        path = pathlib.Path({str(HERE.parent / "conformance.metal")!r})
        for library, rest in [(lib, 232448 - 480), (dev.compile(path, defines={{"DECLARED_WORDS": 58012}}), 320)]:
            library["threadgroup_memory"](y, (0, 0), groups=1, threadgroup=64, threadgroup_memory=[48, rest])
        for threads in (128, 1024, 128):
            lib["many_registers"](y, 1, groups=1, threadgroup=threads)
        dev.synchronize()
    """)
    passed, declared, *crowded = trace.launches
    assert struct.unpack("II", b"".join(passed["arguments"][2:])) == (0, 48)
    assert struct.unpack("II", b"".join(declared["arguments"][2:])) == (232080, 232128)
    assert (passed["shared"], declared["shared"]) == (232448 - 432, 232448)
    assert [launch["registers"] > 96 for launch in crowded] == [True, False, True]


def test_graph_is_updated_in_place_unless_cuda_refuses(mocked):
    trace = mocked("""
        source, pinned = dev.buffer(b"a" * 8), dev.buffer(b"b" * 8, storage="shared")
        with dev.record() as graph:
            y.fill(1)
            source.copy_to(y.slice(3, 8))
            small["scale"](y, 2.0, grid=1)
        for change in (lambda: None, lambda: graph.rebind(a=3.0), lambda: graph.rebind(source, pinned)):
            change()
            graph.replay()
            print(y.read()[:12].tobytes().hex())
    """)
    assert [bytes.fromhex(line) for line in trace.printed] == [
        b"\1\1\1" + letter * 8 + b"\1" for letter in (b"a", b"a", b"b")
    ]
    values = [struct.unpack_from("f", launch["arguments"][1])[0] for launch in trace.launches]
    assert values == [2, 3, 3]
    steps = [call for call in trace.calls if call in ("instantiate", "replay")]
    assert steps == ["instantiate", "replay", "replay", "instantiate", "replay"]


def test_events_are_pooled_across_threads_and_the_clock_runs_on(mocked):
    trace = mocked("""
        import threading
        def work():
            for _ in range(1000): small["scale"](y, 1, grid=1)
            dev.synchronize()
        threads = [threading.Thread(target=work) for _ in range(3)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        with dev.profile() as profile:
            for _ in range(3):
                small["scale"](y, 1, grid=1)
                dev.synchronize()
        first = profile.records[0].start
        print([(round((r.start - first) * 1e6), round(r.duration * 1e6)) for r in profile.records])
    """)
    assert len(trace.launches) == 3003
    assert trace.calls.count("event") < 32
    assert trace.printed == ["[(0, 250), (250, 250), (500, 250)]"]


def test_wrappers_share_a_pin_and_memory_runs_out_cleanly(mocked):
    trace = mocked("""
        data = np.arange(100, dtype=np.uint8)
        part, same = dev.wrap(data[10:90]), dev.wrap(data[20:30])
        for attempt in (lambda: dev.wrap(data), lambda: dev.buffer(1 << 29)):
            try: attempt()
            except (ValueError, MemoryError) as error: print(type(error).__name__)
        del part
        same.fill(7)
        dev.synchronize()
        print(data[19:22])
    """)
    assert trace.printed == ["ValueError", "OutOfMemoryError", "[19  7  7]"]
    assert trace.calls.count("pin") == 1


def test_fault_names_the_kernel_and_says_that_the_device_is_lost(mocked):
    trace = mocked("""
        y.read()
        for name, values in [("fault", ()), ("scale", (1,))]:
            try:
                small[name](y, *values, grid=1)
                dev.synchronize()
            except mc.KernelError as error:
                print(error)
    """)
    first, later = trace.printed
    assert first.startswith("kernel 'fault' failed: a mock error (CUDA_ERROR_ILLEGAL_ADDRESS)")
    assert "until the process restarts" in first
    assert later == "the device was lost earlier, when " + first


def test_forked_child_is_refused(mocked):
    trace = mocked("""
        import os
        if os.fork() == 0:
            try: mc.device("cuda").buffer(16)
            except mc.Error as error: print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert "fork" in trace.printed[0]


def test_a_call_on_another_librarys_array_is_ordered_with_its_stream(mocked):
    trace = mocked("""
        class Foreign:
            def __init__(self, stream):
                self.__cuda_array_interface__ = y.view(np.float32).__cuda_array_interface__ | {"stream": stream}
        legacy, own = Foreign(1), Foreign(0x7000)
        for _ in range(20):
            small["scale"](legacy, 2.0, grid=1)
        small["scale"](own, 2.0, grid=1)
        print(own.__cuda_array_interface__["data"][0])
    """)
    order = [call for call in trace.calls if call in ("launch", "wait for event")]
    assert order == ["launch"] * 20 + ["wait for event", "launch", "wait for event"]
    assert trace.calls.count("record") < 16
    address = int.from_bytes(trace.launches[-1]["arguments"][0], "little")
    assert address == int(trace.printed[0])
