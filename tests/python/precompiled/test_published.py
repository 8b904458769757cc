"""Published models start from their stored code, in a process that has no compiler."""

import published_models
import pytest
import torch
from package import gconv, run_python

SCRIPT = """
import os, sys, torch, gconv
from stored_code import runs_stored_code
os.environ.update(PATH="", TORCHINDUCTOR_CACHE_DIR=sys.argv[1] + ".cache")
model = gconv.load(sys.argv[1], trust_kernels=True)
for inputs, expected in torch.load(sys.argv[2]):
    with runs_stored_code():
        result = model(**inputs)
    result = result if torch.is_tensor(result) else result[0]
    torch.testing.assert_close(result, expected, rtol=1e-4, atol=1e-3)
assert not {"timm", "transformers"} & sys.modules.keys()
"""


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*does not keep")
@pytest.mark.parametrize("name", list(published_models.MODELS)[:3])
def test_each_size_runs_the_stored_code(name, path):
    model, make = published_models.download(name), published_models.MODELS[name][1]
    gconv.save(torch.compile(model), path, example_kwargs=make(2, 16), precompile=True)
    calls = [make(2, 16), make(1, 7), make(17, 40)]
    calls.append({key: x[::2, ..., 1::2] for key, x in make(5, 18).items()})
    with torch.no_grad():
        results = [model(**each) for each in calls]
    expected = [each if torch.is_tensor(each) else each[0] for each in results]
    torch.save(list(zip(calls, expected, strict=True)), cases := path.with_suffix(".pt"))
    run_python("-c", SCRIPT, path, cases)
