"""os_log's formats, against Python's."""

import pytest


def test_formats_are_printfs_with_vectors(device, build, capfd):
    if "logging" not in device.features:
        pytest.skip("this device has no os_log")
    build(r"""
        constant os_log channel("com.example", "kernels");
        kernel void k(constant int& n) {
          channel.log_info("%5d|%-4u|%#x|%ld|%hhd|%c|100%%", n, 7u, 255, -1l << 40, char(-3), 'A');
          channel.log_error("%.3f %e " "%g", 0.5h, 1234.5f, 1.5bf);
          os_log_default.log("%.1v3hlf, %v2hd \"é\"", float3(1, 2, n), short2(-1, 2));
        }""")(-42, grid=1)
    device.synchronize()
    assert capfd.readouterr().out.splitlines() == [
        f"{-42:5d}|{7:<4d}|{255:#x}|{-1 << 40}|-3|A|100%",
        f"{0.5:.3f} {1234.5:e} {1.5:g}",
        '1.0,2.0,-42.0, -1,2 "é"',
    ]
