"""What a tree of modules holds, as pickle would keep it: into the IR's state, and back."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._model import standard_layers, train_overrides
from gconv._model.train_overrides import Overrides
from gconv._storage import plain_data, tensor_codec
from gconv._torch import nn_internals, wrappers

# The attribute under which a loaded module keeps its LoadedInfo.
INFO_ATTRIBUTE = "_gconv"
# These are stored among a module's attributes. docs/internals/gmod-format.md says what each holds.
_SAME_AS, _SHARED, _READS = "_gconv_same_as", "_gconv_shared", "_gconv_reads"
_STANDARD, _TRAIN = "_gconv_standard", "_gconv_train"
# If a call read one of these names, it iterated over all of the module's members of that class.
TABLES = {
    nn_internals.CHILDREN: nn.Module,
    nn_internals.PARAMETERS: nn.Parameter,
    nn_internals.BUFFERS: torch.Tensor,
}

# These keep the model that they wrap under the name `module`.
DATA_PARALLEL = (nn.DataParallel, nn.parallel.DistributedDataParallel)

_RESERVED = {*nn_internals.MODULE_INTERNALS, "forward", "__dict__", *dir(object)}


def _is_reserved(name: str) -> bool:
    return name in _RESERVED or name == INFO_ATTRIBUTE or name.startswith(f"{INFO_ATTRIBUTE}_")


def join(path: str, name: str) -> str:
    return ".".join(filter(None, (path, name)))


def walk(root: nn.Module, path: str = "") -> Iterator[tuple[str, nn.Module]]:
    """Yield each module under each of its paths, with torch.compile's wrappers still on."""
    yield path, root
    for name, child in nn_internals.children(wrappers.unwrap(root)).items():
        if child is not None:
            yield from walk(child, join(path, name))


def modules_by_path(root: nn.Module) -> dict[str, nn.Module]:
    """Return what `walk` yields, without the wrappers."""
    return {path: wrappers.unwrap(module) for path, module in walk(root)}


def without_data_parallel(module: nn.Module) -> nn.Module:
    inner = wrappers.unwrap(module)
    is_wrapper = isinstance(inner, DATA_PARALLEL)
    return without_data_parallel(inner.get_submodule("module")) if is_wrapper else module


def has_extra_state(module: nn.Module) -> bool:
    return type(module).get_extra_state is not nn.Module.get_extra_state


def class_name(module: nn.Module) -> str:
    """Return the name of its class, or for a loaded module that of the original's class."""
    info = vars(module).get(INFO_ATTRIBUTE)
    return str(info.type_name) if info else plain_data.type_name(type(module))


def member_names(module: nn.Module) -> set[str]:
    """Return every name that a call could look up in a module."""
    names = {name for name in dir(module) if not name.startswith("__")}
    return names.union(nn_internals.children(module))


def tensors_and_attributes(module: nn.Module) -> dict[str, Any]:
    return vars(module) | {name: x for name, x, _ in nn_internals.registered_tensors(module)}


def collect(root: nn.Module, writer: tensor_codec.Writer) -> list[str]:
    """Add the tree to the writer's state, and return a phrase for each thing left out."""
    collector = _Collector(writer)
    for path, module in walk(root):
        collector.add(path, module)
    return collector.omitted


def record_reads(state: ir.State, reads: Sequence[Mapping[str, set[str]]]) -> None:
    """Store with each module the names that any trace looked up in it, if every trace says."""
    ignored = machinery()
    for record in state.submodules:
        if reads and all(record.path in each for each in reads):
            names = {name for each in reads for name in each[record.path]}
            _put(record, _READS, sorted(names - ignored))


def machinery() -> set[str]:
    """The names that every module has. Libraries add methods to nn.Module as they run."""
    names = {*nn_internals.MODULE_INTERNALS, *dir(nn.Module), INFO_ATTRIBUTE}
    return names - {"forward", "training", *TABLES}


def record_classes(root: nn.Module, state: ir.State) -> dict[str, Overrides]:
    """Mark the children that torch.nn's classes make whole again, and note each other `train`."""
    modules, found = modules_by_path(root), {}
    for record in state.submodules:
        module = modules[record.path]
        info = vars(module).get(INFO_ATTRIBUTE)
        if overrides := info.train_overrides if info else train_overrides.find(module):
            _put(record, _TRAIN, overrides)
            found[record.path] = overrides
        stored = {*record.attributes.keys, *nn_internals.MODULE_INTERNALS}
        is_whole = all(torch.is_tensor(x) or name in stored for name, x in vars(module).items())
        is_listed = record.path and standard_layers.is_listed(type(module))
        if is_listed and is_whole and not nn_internals.hooks(module):
            _put(record, _STANDARD, True)
    return found


def standard_paths(state: ir.State) -> set[str]:
    return {record.path for record in state.submodules if _STANDARD in record.attributes.keys}


def signature_of(module: nn.Module) -> inspect.Signature:
    """A compile wrapper's `forward`, and most that replace it, only pass their arguments on."""
    try:
        signature = inspect.signature(module.forward)
    except ValueError:  # A built-in, such as torch.relu, has none.
        return inspect.signature(lambda *args, **kwargs: None)
    kinds = {each.kind for each in signature.parameters.values()}
    if not kinds <= {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}:
        return signature
    if info := vars(module).get(INFO_ATTRIBUTE):
        return info.signature() or signature
    inner = wrappers.unwrap(module)
    return signature_of(inner) if inner is not module else signature


def _put(record: ir.Submodule, key: str, value: object) -> None:
    record.attributes.keys.append(key)
    record.attributes.items.append(plain_data.encode(value, plain_data.refuse))


class _Collector:
    def __init__(self, writer: tensor_codec.Writer) -> None:
        self.omitted: list[str] = []
        self._writer = writer
        self._first_paths: dict[int, str] = {}  # Of modules and of containers, by id.

    def add(self, path: str, wrapped: nn.Module) -> None:
        module, state = wrappers.unwrap(wrapped), self._writer.state
        attributes = ir.Collection(ir.CollectionKind.DICT, [])
        record = ir.Submodule(path, class_name(module), module.training, attributes)
        shared = {}
        for name, value, kind in _members(module):
            place = join(path, name)
            datum = self._encode(place, value)
            if isinstance(datum, ir.TensorId):
                state.entries.append(ir.Entry(place, datum, kind))
                self._name_hooks(place, value)
            elif datum is not ir.ABSENT:
                attributes.keys.append(name)
                attributes.items.append(datum)
                if isinstance(value, dict | list | set) and self._first(value, place) != place:
                    shared[name] = self._first(value, place)
        if self._first(module, path) != path:
            _put(record, _SAME_AS, self._first(module, path))
        elif shared:
            _put(record, _SHARED, shared)
        if has_extra_state(module):
            place = join(path, "get_extra_state()")
            record.extra_state = self._encode(place, module.get_extra_state())
        self._name_hooks(path, module)
        self._name_hooks(path, wrapped)
        state.submodules.append(record)

    def _first(self, value: object, path: str) -> str:
        return self._first_paths.setdefault(id(value), path)

    def _encode(self, place: str, value: object) -> ir.Datum:
        try:
            return self._writer.encode(value)
        except plain_data.NotPlainError as error:
            self.omitted.append(f"{place} ({error})")
            return ir.ABSENT
        except Error as error:
            raise Error(error.code, f"{place}: {error}") from None

    def _name_hooks(self, path: str, holder: nn.Module | torch.Tensor) -> None:
        self.omitted += (f"{join(path, hooks)} (hooks)" for hooks in nn_internals.hooks(holder))


def _members(module: nn.Module) -> Iterator[tuple[str, Any, ir.EntryKind]]:
    yield from nn_internals.registered_tensors(module)
    plain = vars(module) | {k: v for k, v in nn_internals.children(module).items() if v is None}
    yield from ((k, v, ir.EntryKind.ATTRIBUTE) for k, v in plain.items() if not _is_reserved(k))


@dataclass
class ModuleState:
    """The stored state of one module, without its children."""

    type_name: str | None = None  # A .pt2 file has none.
    training: bool = False
    tensors: dict[str, tuple[torch.Tensor, ir.EntryKind]] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    extra_state: Any = ir.ABSENT
    same_as: str | None = None  # An earlier path of this very module.
    reads: set[str] | None = None  # What the graph's trace looked up in it, if that is known.
    is_standard: bool = False  # Whether its class, from torch.nn, is all the code that it needs.
    train_overrides: Overrides = field(default_factory=dict)


def put_tensor(module: nn.Module, name: str, tensor: torch.Tensor, kind: ir.EntryKind) -> None:
    if kind == ir.EntryKind.ATTRIBUTE:
        vars(module)[name] = tensor
    elif kind != ir.EntryKind.PARAMETER:
        module.register_buffer(name, tensor, kind == ir.EntryKind.BUFFER)
    elif any(name == each for each, _, _ in nn_internals.registered_tensors(module)):
        setattr(module, name, tensor)  # A recurrent layer watches for this.
    else:
        assert isinstance(tensor, nn.Parameter)
        module.register_parameter(name, tensor)


def read(state: ir.State, reader: tensor_codec.Reader) -> dict[str, ModuleState]:
    """Return each module's contents by its path, parents before their children."""
    tree = {"": ModuleState()}

    def at(path: str) -> ModuleState:
        prefix = ""
        for name in path.split(".") if path else ():
            prefix = join(prefix, _checked(name))
            tree.setdefault(prefix, ModuleState())
        return tree[prefix]

    for record in state.submodules:
        contents = at(record.path)
        contents.type_name, contents.training = record.type_name, record.training
        if isinstance(record.attributes, ir.Collection):
            for name, datum in zip(record.attributes.keys, record.attributes.items, strict=False):
                _read_attribute(tree, contents, name, reader.decode(datum))
        if record.extra_state is not ir.ABSENT:
            contents.extra_state = reader.decode(record.extra_state)
    for entry in state.entries:
        path, _, name = entry.name.rpartition(".")
        at(path).tensors[_checked(name)] = reader.tensor(entry.tensor), entry.kind
    return tree


def _read_attribute(
    tree: dict[str, ModuleState], contents: ModuleState, name: Any, value: Any
) -> None:
    if name == _SAME_AS and isinstance(value, str):
        contents.same_as = value
    elif name == _READS and isinstance(value, list):
        contents.reads = set(map(str, value))
    elif name == _TRAIN and isinstance(value, dict):
        contents.train_overrides = {
            bool(mode): list(map(str, paths)) if isinstance(paths, list) else None
            for mode, paths in value.items()
        }
    elif name == _STANDARD:
        contents.is_standard = value is True
    elif name == _SHARED and isinstance(value, dict):
        for member, first in value.items():
            path, _, original = str(first).rpartition(".")
            # Edited readable code may no longer have the first.
            if (
                member in contents.attributes
                and original in tree.get(path, ModuleState()).attributes
            ):
                contents.attributes[member] = tree[path].attributes[original]
    else:
        contents.attributes[_checked(name)] = value


def _checked(name: ir.Datum) -> str:
    if not isinstance(name, str) or not name or _is_reserved(name):
        raise Error(Code.BAD_FILE, f"{name!r} cannot name a member of a module")
    return name
