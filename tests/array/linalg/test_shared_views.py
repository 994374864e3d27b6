import numpy as np
import pytest

import metalcore as mc
from metalcore.array.linalg.panels import substituted


@pytest.mark.devices("cpu")
def test_a_view_is_stored_for_one_kernel_and_read_in_place_by_another(device):
    host = np.tril(np.random.default_rng(0).uniform(1, 2, (1, 20, 20))) + 9 * np.eye(20)
    a = mc.asarray(host, device=device)
    upper = (a * 2).mT
    result = substituted(upper, upper @ a, True, False)
    del upper
    np.testing.assert_allclose(result.read(), host, 0, 1e-12)
