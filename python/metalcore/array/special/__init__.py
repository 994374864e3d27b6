"""`metalcore.special`: functions of `scipy.special`, on the device. A line makes one public."""

from metalcore.array.special.functions import digamma as digamma
from metalcore.array.special.functions import erf as erf
from metalcore.array.special.functions import erfc as erfc
from metalcore.array.special.functions import erfinv as erfinv
from metalcore.array.special.functions import expit as expit
from metalcore.array.special.functions import gamma as gamma
from metalcore.array.special.functions import gammaln as gammaln
from metalcore.array.special.functions import i0 as i0
from metalcore.array.special.functions import i1 as i1
from metalcore.array.special.functions import j0 as j0
from metalcore.array.special.functions import j1 as j1
from metalcore.array.special.functions import logit as logit
from metalcore.array.special.functions import logsumexp as logsumexp
from metalcore.array.special.functions import ndtr as ndtr
from metalcore.array.special.functions import psi as psi
from metalcore.array.special.functions import xlogy as xlogy
