"""NumPy's views and overlapping writes on PyTorch's tensors, for `programs`.

An array is a NumPy array of places in a flat tensor, which a write replaces. The module is the
namespace.
"""

import operator

import numpy as np

from harness.derivatives import torch


def _tensor(x):
    return x.tensor if isinstance(x, Array) else torch.as_tensor(x)


def _operator(function):
    return lambda x, y: array(function(x.tensor, y.tensor if isinstance(y, Array) else y))


def _fold(function):
    def fold(x, axis=None, keepdims=False):
        if axis is None:
            return array(function(x.tensor.reshape(-1), 0))
        return array(function(x.tensor, axis, keepdim=keepdims))

    return fold


class Array:
    device = "cpu"

    def __init__(self, cell, places):
        self.cell, self.places = cell, np.asarray(places)
        self.shape, self.size = self.places.shape, self.places.size

    @property
    def tensor(self):
        return self.cell[0][torch.tensor(self.places.copy().ravel())].reshape(self.shape)

    def __getitem__(self, key):
        return Array(self.cell, self.places[key.tensor.numpy() if isinstance(key, Array) else key])

    def __setitem__(self, key, value):
        places, old = self[key].places, self.cell[0]
        new = _tensor(value).to(old.dtype).expand(places.shape).reshape(-1)
        sources = np.arange(len(old))
        sources[places.ravel()] = len(old) + np.arange(places.size)
        self.cell[0] = torch.cat([old, new])[sources]

    def __isub__(self, value):
        self[...] = self - value

    def transpose(self, order):
        return Array(self.cell, self.places.transpose(order))

    def reshape(self, shape):
        return Array(self.cell, self.places.reshape(shape))

    def copy(self):
        return array(self)

    def astype(self, dtype):
        return array(self.tensor.to(getattr(torch, np.dtype(dtype).name)))

    def __abs__(self):
        return array(self.tensor.abs())

    T = property(lambda self: self.transpose(None))
    __add__, __sub__, __mul__, __mod__, __gt__ = map(
        _operator, (operator.add, operator.sub, operator.mul, operator.mod, operator.gt)
    )
    sum, max, min, argmax = map(_fold, (torch.sum, torch.amax, torch.amin, torch.argmax))


def array(x, device=None):
    x = _tensor(x)
    return Array([x.reshape(-1)], np.arange(x.numel()).reshape(x.shape))


def _moving(function):
    return lambda x, *args: array(Array(x.cell, function(x.places, *args)))


asarray, roll, repeat = array, _moving(np.roll), _moving(np.repeat)


def take(x, places, axis):
    return _moving(np.take)(x, places.tensor.numpy(), axis)


def pad(x, widths, mode):
    old = x.cell[0]
    return array(Array([torch.cat([old.new_zeros(1), old])], np.pad(x.places + 1, widths, mode)))


def where(*given):
    return array(torch.where(*map(_tensor, given)))


def stack(parts, axis):
    return array(torch.stack(list(map(_tensor, parts)), axis))


def concatenate(parts, axis):
    return array(torch.cat(list(map(_tensor, parts)), axis))


def cumsum(x, axis):
    return array(x.tensor.cumsum(axis))
