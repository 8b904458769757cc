"""Each architecture, once loaded, trains and infers as the original does."""

import pytest
import torch
from architectures import ARCHITECTURES, build
from package import assert_same, raises, training_step

pytestmark = pytest.mark.filterwarnings("ignore:.*does not keep")

QUICK = ("resnet", "bert")
# In train mode it skips layers at random, and masks its input with NumPy's random numbers.
EVAL_ONLY = ("wav2vec2",)
# In another dtype, these have other operators or other constant tensors.
KEEP_THEIR_DTYPE = ("bloom", "gemma2", "t5")


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[] if x in QUICK else pytest.mark.full) for x in ARCHITECTURES]
)
def test_both_modes_at_other_batch_sizes(name, round_trip):
    module, example = build(name)
    loaded = round_trip(module, *example)
    for training in (False, True):
        if training and name in EVAL_ONLY:
            with raises(4, "captured in eval mode"):
                loaded.train()
            continue
        for batch in (1, 3):
            inputs = [torch.cat([each, each])[:batch] for each in example]
            steps = (training_step(each.train(training), *inputs) for each in (loaded, module))
            torch.testing.assert_close(*steps, rtol=1e-5, atol=1e-7)
    inputs = [each.bfloat16() if each.is_floating_point() else each for each in example]
    if name in KEEP_THEIR_DTYPE:
        with raises(2, "depends on a tensor's dtype"):
            loaded.eval().bfloat16()(*inputs)
    else:
        assert_same(*(each.eval().bfloat16()(*inputs) for each in (loaded, module)))
