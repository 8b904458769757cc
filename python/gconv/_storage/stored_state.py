"""A file's tensors, read one at a time."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from gconv import _extras
from gconv import _ir as ir
from gconv._storage import files

if TYPE_CHECKING:
    import torch


class State(Mapping[str, "torch.Tensor"]):
    """The named tensors of a model in any format, as a mapping that reads each when it is asked.

    Each look-up gives a new, contiguous tensor on the CPU. Of an archive at a URL, it fetches only
    the bytes of that tensor.
    """

    __module__ = "gconv"

    def __init__(self, path: files.Readable) -> None:
        self._module = files.open_model(path, whole=False)
        self._positions = {name: i for i, name in enumerate(self._module.entry_names())}

    def __getitem__(self, name: str) -> "torch.Tensor":
        _extras.require("torch", "gconv.State")
        from gconv._storage import tensor_codec

        dtype, shape, data = self._module.read_entry(self._positions[name])
        return tensor_codec.from_row_major(ir.DType(dtype), shape, data)

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)
