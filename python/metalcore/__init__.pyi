"""For type checkers, which cannot follow names that load on first use. See `array/exports.py`."""
# ruff: noqa: F403

from metalcore import integrations as integrations
from metalcore import llm as llm
from metalcore import nn as nn
from metalcore import zk as zk
from metalcore.array import fft as fft
from metalcore.array import linalg as linalg
from metalcore.array import random as random
from metalcore.array.core import *
from metalcore.array.creation import *
from metalcore.array.creation import asarray as _asarray
from metalcore.array.elementwise import angle as angle
from metalcore.array.elementwise import around as around
from metalcore.array.elementwise import clip as clip
from metalcore.array.elementwise import imag as imag
from metalcore.array.elementwise import isclose as isclose
from metalcore.array.elementwise import nan_to_num as nan_to_num
from metalcore.array.elementwise import real as real
from metalcore.array.elementwise import round as round
from metalcore.array.elementwise import sinc as sinc
from metalcore.array.elementwise import where as where
from metalcore.array.exchange import *
from metalcore.array.files import *
from metalcore.array.histograms import *
from metalcore.array.indexing import *
from metalcore.array.inspection import *
from metalcore.array.inspection import __array_api_version__ as __array_api_version__
from metalcore.array.inspection import __array_namespace_info__ as __array_namespace_info__
from metalcore.array.joining import *
from metalcore.array.kernels import *
from metalcore.array.linalg.numpy_names import *
from metalcore.array.linalg.products import *
from metalcore.array.manipulation import *
from metalcore.array.reductions import *
from metalcore.array.scan import *
from metalcore.array.sets import *
from metalcore.array.sorting import *
from metalcore.array.tracing import *
from metalcore.array.ufuncs import *
from metalcore.graph.dtypes import *
from metalcore.runtime import *

__version__: str
array = _asarray
