"""Softmax and the normalisations of networks."""

import numpy as np
from numpy.testing import assert_allclose

from metalcore import nn
from metalcore.array.creation import asarray
from metalcore.runtime import Device


def check_softmax_layer_norm_and_batch_norm(device: Device) -> None:
    for width in 20, 1200:
        host = np.random.default_rng(0).standard_normal((3, 5, width))
        x = asarray(host.astype(np.float32), device=device)
        assert_allclose(nn.softmax(x).read(), np.exp(host) / np.exp(host).sum(-1)[..., None], 1e-5)
        for got, axes in [
            (nn.layer_norm(x, width, eps=0), (2,)),
            (nn.batch_norm(x, None, None, training=True, eps=0), (0, 2)),
        ]:
            centred = host - host.mean(axes, keepdims=True)
            assert_allclose(got.read(), centred / host.std(axes, keepdims=True), atol=1e-5)
