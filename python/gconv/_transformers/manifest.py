"""What an archive says of the `transformers` model that it holds, besides its graphs."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import transformers

from gconv._error import Code, Error

FILE_NAME = "gconv_transformers.json"
VERSION = 1

# The methods. A model that generates has `step`, for every call but the first.
START, STEP, ENCODE = "forward", "step", "encode"
# Each method returns a dict. These are its keys for the lists of a KV cache's tensors, which `step`
# takes as its parameters `past` and `cross`.
PRESENT, CROSS = "present", "cross"
LENGTH_AXIS = 2  # Of each of those tensors.
# The input that holds the encoder's last hidden state.
ENCODED = "encoder_outputs"


@dataclasses.dataclass
class Manifest:
    architecture: str  # The name of a class of transformers.
    dtype: str
    inputs: dict[str, list[str]]  # For each method, the keys of its parameter `inputs`.
    output_class: str
    # How many tensors the KV cache has, for self-attention and for cross-attention.
    present: int = 0
    cross: int = 0
    # Where the model's positions come from if it is given none: "count", "mask", or "" for neither.
    positions: str = ""
    has_processor: bool = False

    def to_json(self) -> bytes:
        return json.dumps({"version": VERSION, **dataclasses.asdict(self)}, indent=2).encode()


def read(files: Mapping[str, bytes], where: str) -> Manifest:
    if FILE_NAME not in files:
        problem = f"{where} was not written by gconv.transformers.save"
        raise Error(Code.INVALID_INPUT, f"{problem}. Open it with gconv.load or gconv.Session.")
    try:
        fields = json.loads(files[FILE_NAME])
        if fields.pop("version") > VERSION:
            raise Error(Code.UNSUPPORTED, f"{where} needs a newer gconv")
        return Manifest(**fields)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Error(Code.BAD_FILE, f"{where}: its {FILE_NAME} is damaged: {error}") from None


def model_class(name: str) -> Any:
    """Return one of transformers' own models, or None."""
    found = getattr(transformers, name, None) if name.isidentifier() else None
    is_model = isinstance(found, type) and issubclass(found, transformers.PreTrainedModel)
    return found if is_model else None
