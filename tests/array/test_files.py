import resource
import stat
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import metalcore as mc
from metalcore.graph import dtypes

pytestmark = pytest.mark.devices("cpu", "cuda")


def test_files_pass_to_and_from_pytorch(device, tmp_path):
    kinds = torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int8, torch.bool
    tensors = {f"é {kind}": torch.arange(6).reshape(2, 3).to(kind) for kind in kinds}
    tensors |= {"scalar": torch.tensor(7), "empty": torch.zeros(0, 3)}
    path = tmp_path / "poids é.safetensors"
    save_file(tensors, path)
    loaded = mc.load(path, device=device)
    assert {x.device for x in loaded.values()} == {device}
    mc.save(path, {name: x.T for name, x in loaded.items()}, {"format": "pt"})
    back = load_file(path)
    for name, tensor in tensors.items():
        torch.testing.assert_close(back[name], tensor.t(), rtol=0, atol=0)


def test_one_array_is_a_npy_file(device, tmp_path):
    np.save(tmp_path / "x.npy", mc.asarray([1, 2], device=device))
    assert np.load(tmp_path / "x.npy").tolist() == mc.load(tmp_path / "x.npy").tolist() == [1, 2]


def test_bad_files_and_failed_saves(device, tmp_path):
    path = tmp_path / "weights"
    mc.save(path, {"x": np.ones(100, np.float32)})
    whole = path.read_bytes()
    with pytest.raises(TypeError, match="dtype"):
        mc.save(path, {"z": np.array(["text"])})
    with pytest.raises(OSError, match="could not write"):
        mc.save(tmp_path / "absent" / "weights", {})
    assert path.read_bytes() == whole and list(tmp_path.iterdir()) == [path]
    for damaged in (whole[:-1], b"", b"\xff" * 64):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="load: expected a safetensors file"):
            mc.load(path, device=device)
    save_file({"x": torch.zeros(1, dtype=torch.float8_e4m3fn)}, path)
    with pytest.raises(ValueError, match="F8_E4M3 for 'x'"):
        mc.load(path, device=device)
    with pytest.raises(FileNotFoundError):
        mc.load(tmp_path / "absent")


@pytest.mark.parametrize("name", ["x.npy", "no suffix", "x.npz", "x.safetensors"])
def test_every_dtype_comes_back_from_the_name_given(device, tmp_path, name):
    path, named = tmp_path / name, name in ("x.npz", "x.safetensors")
    for dtype in dtypes.MSL_TYPES:
        for shape in (2, 3), (), (0, 2):
            host = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
            host = np.asarray(host * (1 + 0.1j) if dtype.kind == "c" else host, dtype)
            x = mc.asarray(host, device=device).T
            mc.save(path, {"x": x} if named else x)
            back = mc.load(path, device=device)
            np.testing.assert_array_equal(
                (back["x"] if named else back).read(), host.T, strict=True
            )
    assert list(tmp_path.iterdir()) == [path]


def test_the_sample_of_complex128_loads(device):
    path = Path(__file__).with_name("complex128.v1.safetensors")
    assert mc.load(path, device=device)["z"].tolist() == [0.1 + 2j, -3 - 1e300j]
    assert torch.view_as_complex(load_file(path)["z"]).tolist() == [0.1 + 2j, -3 - 1e300j]


def test_one_array_under_a_safetensors_name_is_such_a_file(device, tmp_path):
    mc.save(tmp_path / "x.safetensors", mc.asarray([1, 2], device=device))
    for path in tmp_path / "x.safetensors", Path(__file__).with_name("single.v1.safetensors"):
        assert mc.load(path, device=device).tolist() == load_file(path)["array"].tolist() == [1, 2]


def test_numpys_writers_take_arrays_and_npz_passes_both_ways(device, tmp_path):
    host = np.arange(6.0).reshape(2, 3) / 7
    x, path = mc.asarray(host, device=device), tmp_path / "x.npz"
    for write in np.savez, np.savez_compressed:
        write(path, x, turned=x.T, plain=host)
        loaded = {name: each.tolist() for name, each in mc.load(path, device=device).items()}
        assert loaded == {"arr_0": host.tolist(), "turned": host.T.tolist(), "plain": host.tolist()}
    mc.save(path, {"é/x": x})
    with np.load(path) as archive:
        np.testing.assert_array_equal(archive["é/x"], host)
    np.savetxt(tmp_path / "x.csv", x, delimiter=",")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "x.csv", delimiter=","), host)
    np.savez(path, objects=np.array([{}]))
    with pytest.raises(ValueError, match=r"load: expected a \.npz file of numbers"):
        mc.load(path, device=device)


def test_a_name_that_promises_another_format_is_refused(device, tmp_path):
    x = mc.ones(2, device=device)
    for name, value in ("w.npz", x), ("w.npy", {"x": x}):
        with pytest.raises(TypeError, match=f"save: expected .* for .*{name}"):
            mc.save(tmp_path / name, value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.safetensors"])
def test_saving_over_a_file_keeps_its_mode_its_links_and_what_was_loaded(device, tmp_path, name):
    def save(path, x):
        mc.save(path, x if name == "x.npy" else {"x": x})

    def load(path):
        loaded = mc.load(path, device=device)
        return loaded if name == "x.npy" else loaded["x"]

    path, link, large = tmp_path / name, tmp_path / f"link to {name}", np.ones(100_000)
    save(path, np.arange(3))
    path.chmod(0o640)
    link.symlink_to(path)
    earlier = load(path)
    save(link, earlier + 1)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o640
    assert (earlier.tolist(), load(path).tolist()) == ([0, 1, 2], [1, 2, 3])

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))  # Stands for a full disk.
    try:
        with pytest.raises(OSError, match="could not write"):
            save(path, large)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert load(path).tolist() == [1, 2, 3] and set(tmp_path.iterdir()) == {path, link}
