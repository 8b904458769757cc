"""In-place operators, writes through views, and written inputs and buffers."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn, tensor


def test_in_place_operators_keep_their_dtype(agrees):
    def cases(x, wide):
        y, mask = x.half(), x > 0
        y += wide
        y.mul_(2).pow_(2).clamp_(max=9).div_(3)
        mask &= x < 1
        return (
            y,
            mask,
            x.clone().copy_(wide.long()),
            x.clone().zero_(),
            x.clone().unsqueeze_(0).neg_(),
        )

    agrees(cases, randn(2, 3), randn(3, dtype=torch.float64))


def writes_through_views(x):
    y = x + 1
    row, flipped, before = y[1], y.t(), y * 1
    y[:, 1:3] *= 2
    flipped[0, ::2] = 7
    row.add_(flipped[2, 0])
    first, rest = y.split([1, y.shape[0] - 1])
    rest.unsqueeze(0)[0, -1].detach().neg_()
    y.to(torch.float32).sub_(0.5)
    y.to(torch.float32, copy=True).zero_()
    fresh = torch.zeros(x.shape)
    fresh.reshape(-1)[1] = 3
    return y, row, flipped, before, first, rest, fresh


def test_every_alias_sees_a_write(agrees):
    agrees(writes_through_views, randn(3, 4), also=[randn(5, 6)])


def test_inputs_and_buffers_are_written(agrees):
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.keys, self.calls = nn.Buffer(randn(4, 3)), nn.Buffer(tensor(2))

        def forward(self, x, untouched):
            self.keys[1:3] = x
            self.calls += 1
            x[0] += untouched
            return self.keys * self.calls

    model = agrees(Cache(), randn(2, 3), randn(3))
    assert [x.name for x in model.graph.input] == ["x", "untouched", "keys", "calls"]
    assert [x.name for x in model.graph.output] == ["output_0", "new_x", "new_keys", "new_calls"]


SOURCES = {
    "input": lambda x, w: x,
    "sum": lambda x, w: (x + w[0]).relu(),
    "linear": lambda x, w: F.linear(x, w),
    "convolution": lambda x, w: F.conv1d(x.mT.contiguous(), w[..., None]),
    "row": lambda x, w: (x * 2)[1:],
    "transposed": lambda x, w: (x * 2).transpose(0, 1),
    "of_transposed": lambda x, w: x.permute(2, 0, 1).sigmoid().clone(),
    "transposed_twice": lambda x, w: (x * 2).mT.neg().mT,
}
REGROUPINGS = [
    lambda y: y.reshape(-1),
    lambda y: y.flatten(1),
    lambda y: y.flatten(0, 1),
    lambda y: y.reshape(y.shape[0], 1, *y.shape[1:]),
    lambda y: y.contiguous(),
]


@pytest.mark.parametrize("name", SOURCES)
def test_a_write_after_regrouping_reaches_what_it_does_in_eager(agrees, name):
    def cases(x, w):
        results = []
        for regroup in REGROUPINGS:
            source = SOURCES[name](x, w)
            results += [regroup(source).add_(1) * 1, source * 1]
        return results

    agrees(cases, randn(3, 5, 4), randn(4, 4))


def test_a_write_after_merging_heads_of_open_sizes(agrees):
    def cases(x):
        merged = x.transpose(1, 2).reshape(x.shape[0], x.shape[2], -1)
        return merged.relu_(), x[..., 1:].contiguous().mul_(2), x.flatten(1).neg_()

    agrees(cases, randn(2, 3, 4, 5), also=[randn(3, 2, 5, 4)])


def test_a_write_that_may_or_may_not_be_shared_is_refused(agrees, refuses):
    def flat_write(x, read_again):
        y = (x * 2)[:, 1:]
        flat = y.reshape(-1).add_(1)
        return y if read_again else flat

    agrees(lambda x: flat_write(x, False), randn(2, 3))
    refuses(lambda x: flat_write(x, True), randn(2, 3), "may share memory")
    refuses(lambda x: x[:, 1:].flatten().add_(1), randn(2, 3), "may share memory")


def test_a_write_after_contiguous_of_an_unknown_layout_is_refused(refuses):
    def function(x):
        y = x.flip(0)
        return y.t().contiguous().add_(1), y * 1

    refuses(function, randn(2, 3), "may share memory")


def test_a_conversion_to_the_contiguous_format_may_keep_a_transposed_layout(refuses):
    def function(x):
        y = x.t().neg().to(memory_format=torch.contiguous_format)
        assert not y.is_contiguous()
        return y.reshape(-1).add_(1), y * 1

    refuses(function, randn(2, 3), "may share memory")


ROW_MAJOR_RESULTS = [
    lambda y, w: F.linear(y, w, w[0]),
    lambda y, w: y @ w,
    lambda y, w: w @ y.mT,
    lambda y, w: torch.bmm(y, y.mT),
    lambda y, w: torch.baddbmm(y[..., :1], y, y.mT),
    lambda y, w: torch.mm(y[0], w),
    lambda y, w: torch.addmm(y[0], y[0], w),
    lambda y, w: F.layer_norm(y, [4]),
    lambda y, w: y.softmax(1),
    lambda y, w: y.log_softmax(0),
    lambda y, w: y.index_select(1, torch.arange(2)),
    lambda y, w: F.embedding((y > 0).long(), w),
]


def test_some_results_are_row_major_whatever_their_operands_are(agrees):
    def cases(x, w):
        results = [make(x.permute(2, 1, 0).flip(0), w.t()) for make in ROW_MAJOR_RESULTS]
        for result in results:
            result.reshape(-1).add_(1)
        return results

    agrees(cases, randn(4, 3, 2), randn(4, 4))


def test_scaling_a_contiguous_query_in_place_is_not_refused(agrees):
    def attention(x, w):
        hidden = F.scaled_dot_product_attention(x, x, x)
        query, key = F.linear(hidden, w).chunk(2, -1)
        return query.contiguous().mul_(0.5) @ key.mT

    agrees(attention, randn(2, 3, 4), randn(6, 4), also=[randn(1, 5, 4), randn(6, 4)])


def test_strided_views(agrees, refuses):
    def cases(x):
        y = x + 1
        windows = y.t().as_strided((2, 3), (2, 1))
        y[1].as_strided((2,), (5,), 1).neg_()
        unknown = x.flip(0).t().contiguous()
        return windows, y, x.as_strided((), (), 4), unknown.as_strided((2, 2), (1, 2), 1)

    agrees(cases, randn(3, 4))
    refuses(lambda x: x[1].as_strided((2,), (1,)), randn(3, 4), "lies in memory")
    refuses(
        lambda x: x[:, 1:].contiguous().as_strided((2,), (1,), 0), randn(3, 4), "lies in memory"
    )
    refuses(lambda x: x.t().neg().as_strided((2,), (1,)), randn(3, 4), "lies in memory")


class Decoder(nn.Module):
    """Attends over keys and values that it keeps between calls."""

    def __init__(self, dtype):
        super().__init__()
        self.keys = nn.Buffer(randn(2, 1, 2, 8, 4, dtype=dtype))
        self.values = nn.Buffer(randn(1, 2, 8, 4, dtype=dtype))

    def forward(self, x, positions):
        start, length = positions[0].item(), x.shape[2]
        torch._check(start >= 0)
        torch._check(start + length <= 8)
        self.keys[0, :, :, start : start + length] = x
        self.keys[1][:, :, positions] = -x
        self.values.index_copy_(2, positions, x * 2)
        mask = torch.arange(8) <= positions[:, None]
        return F.scaled_dot_product_attention(x, self.keys[0] - self.keys[1], self.values, mask)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_cache_takes_a_prompt_or_one_token(agrees, dtype):
    prompt, token = randn(1, 2, 3, 4, dtype=dtype), randn(1, 2, 1, 4, dtype=dtype)
    agrees(Decoder(dtype), prompt, tensor([1, 2, 3]), also=[token, tensor([6])])


def test_a_write_to_buffers_that_share_a_storage_is_refused(refuses):
    class Halves(nn.Module):
        def __init__(self):
            super().__init__()
            whole = randn(4)
            self.whole, self.part = nn.Buffer(whole), nn.Buffer(whole[:2])

        def forward(self, x):
            self.part.add_(x)
            return self.whole * 1

    refuses(Halves(), randn(2), "may share memory")


def test_out_arguments_are_written(agrees):
    def write(x, target):
        row = target[0]
        torch.matmul(x, x, out=target)
        torch.sum(x, 0, out=target[1])
        return torch.add(x[0], row, out=torch.empty(3)), torch.atan2(x[1], x[2], out=row) * 2

    agrees(write, randn(3, 3), randn(3, 3))


def test_an_out_argument_that_changes_the_result_is_refused(refuses):
    refuses(lambda x: torch.add(x, x, out=torch.empty(0)), randn(3), "f32[0]")
    refuses(lambda x: torch.cumsum(x, 0, out=torch.empty(3).double()), randn(3), "f64[3]")
