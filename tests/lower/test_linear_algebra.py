import pytest
import torch
from lowering import export
from package import gconv
from torch import linalg, randn


def test_systems_of_equations(agrees):
    def solutions(a, b):
        lu, pivots = linalg.lu_factor(a)
        return (
            *(linalg.det(a), *linalg.slogdet(a), linalg.inv(a), linalg.matrix_power(a, -2)),
            *(linalg.solve(a, b), linalg.solve(a, b[0, :, 0]), linalg.solve(a, b.mT, left=False)),
            *(lu, pivots, linalg.lu_solve(lu, pivots, b, adjoint=True)),
            linalg.solve_triangular(a, b, upper=False, unitriangular=True),
        )

    a, b = randn(2, 4, 4).double(), randn(2, 4, 3).double()
    agrees(solutions, a, b, also=(randn(3, 5, 5).double(), randn(3, 5, 2).double()))


def test_factorizations(agrees):
    def factors(x):
        gram = x.mT @ x
        lower = linalg.cholesky(gram)
        return (
            *(lower, linalg.cholesky(gram, upper=True), torch.cholesky_solve(x.mT, lower)),
            *(*linalg.qr(x), *linalg.qr(x.mT), *linalg.qr(x, "complete"), *linalg.lu(x)),
        )

    agrees(factors, randn(2, 5, 3), also=(randn(3, 6, 2),))


def test_a_singular_matrix_is_reported_where_pytorch_reports_it(agrees):
    def reports(a):
        return linalg.inv_ex(a).info, linalg.cholesky_ex(a).info, linalg.det(a)

    agrees(reports, torch.tensor([[[1.0, 2], [2, 4]], [[2, 1], [1, 2]], [[0, 0], [0, 1]]]))


@pytest.mark.parametrize(
    ("function", "message"), [(linalg.inv, "singular"), (linalg.cholesky, "positive definite")]
)
def test_a_bad_matrix_fails_the_run(tmp_path, function, message):
    session = gconv.Session(export(tmp_path, function, [torch.eye(2)]))
    with pytest.raises(gconv.Error, match=message):
        session(torch.ones(2, 2))
