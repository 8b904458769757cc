"""An archive holds what the model can reach, and no more."""

import random

import harness
import pytest
import torch
from package import assert_same, gconv
from torch import nn
from torch_cases import make


def holding(views):
    return make(lambda self, x: x, **{f"view_{i}": nn.Buffer(x) for i, x in enumerate(views)})


def random_view(whole, rng):
    view = whole.view(rng.choice([(40, 60), (10, 8, 30), (2400,)]))
    starts = [rng.randrange(size) for size in view.shape]
    view = view[tuple(slice(s, s + rng.randrange(12), rng.randint(1, 3)) for s in starts)]
    view = view.permute(rng.sample(range(view.dim()), view.dim()))
    return view.expand(2, *view.shape) if rng.random() < 0.2 else view


@pytest.mark.parametrize("seed", range(20))
def test_views_keep_their_elements_strides_and_overlap_and_nothing_else(seed, round_trip, path):
    rng, whole = random.Random(seed), torch.arange(2400) + (0x1234567 << 32)
    views = [random_view(whole, rng) for _ in range(rng.randint(1, 4))]
    loaded = list(round_trip(holding(views), torch.ones(1)).buffers())
    content = path.read_bytes()
    stored = {number for number in whole.tolist() if number.to_bytes(8, "little") in content}
    assert stored == {number for view in views for number in view.flatten().tolist()}
    assert_same(loaded, views)
    assert [x.stride() for x in loaded if x.numel()] == [x.stride() for x in views if x.numel()]
    for first in (loaded[0], views[0]):
        first.fill_(0)
    assert_same(loaded, views)


def test_views_of_several_dtypes_stay_aligned(round_trip):
    whole = torch.arange(64, dtype=torch.uint8)
    views = [whole[3:6], whole[14:18].view(torch.int16), whole[16:32].view(torch.int64), whole[41:]]
    assert_same(list(round_trip(holding(views), torch.ones(1)).buffers()), views)


def test_a_column_of_a_large_table_takes_only_its_own_room(round_trip, path):
    views = [torch.randn(2000, 500)[:, 7]]
    assert_same(list(round_trip(holding(views), torch.ones(1)).buffers()), views)
    assert path.stat().st_size < 2 * views[0].nbytes


def test_a_slice_in_plain_data_or_a_closure_comes_alone(path):
    records = torch.randn(100, 8)
    first = records[0]
    module = make(lambda self, x: x + first, kept={"rows": [records[2:4]]})
    gconv.save(module, path, (torch.ones(8),))
    content = path.read_bytes()
    assert [i for i, row in enumerate(records) if row.numpy().tobytes() in content] == [0, 2, 3]


def embedding_model():
    def forward(self, x, rows, mask):
        return self.table(rows).sum(1) * x * mask

    return make(forward, table=nn.Embedding(1, 8))


def example():
    return torch.randn(2, 8), torch.zeros(2, 5, dtype=torch.long), torch.rand(2, 8) > 0.5


def test_the_file_is_the_same_whatever_the_examples_values(tmp_path):
    module, paths = embedding_model(), [tmp_path / "a.gmod", tmp_path / "b.gmod"]
    for path in paths:
        gconv.save(module, path, example())
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert "f32[2, 8]" in harness.gconv("run", paths[0]).stdout
    harness.gconv("verify", paths[0])
    back = harness.convert(paths[0], tmp_path / "model.py", tmp_path / "back.gmod")
    assert "f32[2, 8]" in harness.gconv("run", back).stdout


@pytest.mark.parametrize("with_outputs", [False, True])
def test_the_example_is_kept_when_that_is_asked_for(with_outputs, path, tmp_path):
    module, inputs = embedding_model(), example()
    options = {"example_outputs": module(*inputs)} if with_outputs else {"keep_example": True}
    gconv.save(module, path, inputs, **options)
    harness.gconv("run", path, "--outputs", tmp_path / "y.safetensors")
    torch.testing.assert_close(gconv.State(tmp_path / "y.safetensors")["output_0"], module(*inputs))


def test_a_made_up_example_that_faults_is_no_failure_of_the_archive(path):
    def function(x, count):
        torch._check(count.item() > 2)
        return x + 1

    gconv.save(function, path, (torch.ones(2), torch.tensor(3)))
    assert "made-up values" in gconv.verify(path)["examples"][0]


def test_inspect_lists_the_attributes(path):
    module = make(lambda self, x: x, token="secret", inner=make(None, rows=[1], mean=torch.ones(2)))
    gconv.save(module, path, (torch.ones(1),))
    assert gconv.inspect(path)["attributes"] == ["token", "inner.rows", "inner.mean"]
    text = harness.gconv("inspect", path).stdout
    assert "attributes token rows mean\n" in text and "secret" not in text
