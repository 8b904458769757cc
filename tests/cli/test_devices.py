"""`gconv devices` says what is missing, and what to do about it."""

import json

import pytest
from harness import gconv, on_device


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, ["cuda:0     stand-in, sm_90, 8.0 GiB", "driver     CUDA 13.0, in /"]),
        ({"CUDA_STANDIN_DEVICES": "0"}, ["Check that nvidia-smi lists a GPU"]),
        ({"CUDA_STANDIN_ARCHITECTURE": "61"}, ["sm_61", "Use a newer GPU"]),
        ({"CUDA_STANDIN_DRIVER_VERSION": "11080"}, ["supports CUDA 11.8", "release 525 or later"]),
        (
            {"CUDA_STANDIN_DRIVER_VERSION": "12040"},
            ["libnvrtc.so.12", 'pip install "gconv[cuda12]"', "Install nvidia-cudnn-cu12"],
        ),
    ],
)
def test_each_problem_comes_with_its_remedy(settings, said):
    env = on_device("cuda") | settings
    text = gconv("devices", env=env).stdout
    assert all(part in text for part in said), text
    assert text.endswith("only on the CPU.\n" if settings else "and on a GPU.\n")
    assert json.loads(gconv("devices", "--json", env=env).stdout)["usable"] == (not settings)
