"""Special functions, over their whole domains and at their poles."""

import math

import pytest
import torch
from lowering import export
from package import gconv
from torch import special

EDGES = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, math.inf, math.nan]
SIZES = torch.logspace(-6, 2.7, 120, dtype=torch.float64)
LINE = torch.cat([SIZES, -SIZES, torch.tensor(EDGES)])
UNIT = torch.cat([SIZES / 502, 1 - SIZES / 502, torch.tensor([1e-200, 0, 1, 1.5, -0.5, math.nan])])

FUNCTIONS = {
    "erfc": (special.erfc, LINE),
    "erfcx": (special.erfcx, LINE),
    "erfinv": (lambda p: special.erfinv(2 * p - 1), UNIT),
    "ndtri": (special.ndtri, UNIT),
    "log_ndtr": (special.log_ndtr, LINE),
    "lgamma": (special.gammaln, LINE),
    "digamma": (special.digamma, LINE),
    "polygamma": (lambda x: special.polygamma(3, x), LINE[:-2]),
    "i0e": (special.i0e, LINE),
    "i1e": (special.i1e, LINE),
    "entr": (special.entr, LINE),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_accurate_in_f64(tmp_path, name):
    function, x = FUNCTIONS[name]
    actual = gconv.Session(export(tmp_path, function, [x]))(x)
    torch.testing.assert_close(actual, function(x), rtol=1e-9, atol=1e-13, equal_nan=True)


def test_functions_of_other_dtypes(agrees):
    def functions(x, counts):
        return x.erfc(), x.bfloat16().lgamma(), counts.digamma(), special.ndtr(x), x.i0()

    agrees(functions, torch.randn(3, 5) * 3, torch.arange(1, 6))


def test_each_element_of_a_polynomial_has_its_own_degree(agrees):
    def polynomials(x, n):
        return (
            special.chebyshev_polynomial_t(x, n),
            special.shifted_chebyshev_polynomial_w(x, n),
            special.hermite_polynomial_h(x, n),
            special.laguerre_polynomial_l(x, n),
            special.legendre_polynomial_p(x, n),
        )

    also = torch.rand(2, 1), torch.tensor([-1.0, 0])
    agrees(polynomials, torch.rand(4, 1), torch.arange(-1.0, 7), also=also)
