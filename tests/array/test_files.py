import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import metalcore as mc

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
    with pytest.raises(TypeError, match="complex128 for 'z'"):
        mc.save(path, {"z": np.ones(1, complex)})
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
