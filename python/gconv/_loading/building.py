"""Builds the tree of modules that `load` returns, and tells each what its graphs depend on."""

import collections
import copy
from collections.abc import Iterable, Iterator, Mapping

import torch
from torch import nn

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._loading import call_checks, loaded
from gconv._loading.loaded import LoadedInfo, LoadedModule
from gconv._loading.program import Program, weight_paths
from gconv._model import module_calls, module_state, snapshots, standard_layers
from gconv._model.compile_settings import Compiler
from gconv._model.module_state import ModuleState
from gconv._storage import tensor_codec
from gconv._torch import nn_internals


def build(
    tree: dict[str, ModuleState],
    functions: list[ir.Function],
    state: ir.State,
    compilers: dict[str, Compiler],
    device: torch.device | None,
    *,
    compiles: bool,
) -> nn.Module:
    members = {*tree, *tree[""].tensors, *tree[""].attributes}
    for name in (each.name.name for each in functions if each.name.name):
        if name in members or not loaded.is_free_for_method(name):
            raise Error(Code.BAD_FILE, f"{name!r} cannot name a method, since it names a member")
    program = Program(
        functions,
        [weight_paths(function, state) for function in functions],
        compilers,
        {path: contents.training for path, contents in tree.items()},
        {path: _flat_reads(path, x) for path, x in tree.items() if x.same_as is None},
        {path: x.train_overrides for path, x in tree.items() if x.train_overrides},
        checks_dtypes=tree[""].reads is not None,
        compiles=compiles,
    )
    devices = [device or tensor_codec.decode_device(each) for each in program.devices]
    modules: dict[str, nn.Module] = {}
    for path, contents in tree.items():
        try:
            same = modules.get(contents.same_as or path)
            modules[path] = _make(path, contents, program, devices) if same is None else same
            if path:
                parent, _, name = path.rpartition(".")
                modules[parent].add_module(name, modules[path])
        except (AttributeError, KeyError, TypeError) as error:
            raise Error(Code.BAD_FILE, f"module {path!r} cannot be rebuilt: {error}") from None
    _Freezer(modules, program).run(_ties(tree))
    return modules[""]


def _flat_reads(path: str, contents: ModuleState) -> set[str]:
    """A file that does not say what the trace read may depend on anything."""
    everything = {*contents.attributes, ir.FORWARD, "training", nn_internals.CHILDREN}
    reads = everything if contents.reads is None else contents.reads
    inlined = {module_calls.INLINED} if path and ir.FORWARD in reads else set()
    return reads - {ir.FORWARD} | inlined


def _make(
    path: str, contents: ModuleState, program: Program, devices: list[torch.device]
) -> nn.Module:
    module: nn.Module
    if path and contents.is_standard:
        module = object.__new__(standard_layers.BY_NAME[str(contents.type_name)])
        nn.Module.__init__(module)
    else:
        name = contents.type_name or "Module"
        module = loaded.allocate(None if path else program, contents.extra_state is not ir.ABSENT)
        info = LoadedInfo(path, name, program, devices, contents.extra_state)
        info.train_overrides = contents.train_overrides
        LoadedModule.__init__(module, info)
    vars(module).update(contents.attributes, training=contents.training)
    for name, (tensor, kind) in contents.tensors.items():
        module_state.put_tensor(module, name, tensor, kind)
    if not isinstance(module, LoadedModule):
        nn_internals.finish_standard_layer(module)
    return module


def _ties(tree: dict[str, ModuleState]) -> list[list[call_checks.Route]]:
    places = collections.defaultdict(list)
    for path, contents in tree.items():
        for name, (tensor, kind) in contents.tensors.items() if contents.same_as is None else ():
            if kind != ir.EntryKind.ATTRIBUTE:
                places[tensor].append((*call_checks.route(path), name))
    return [routes for routes in places.values() if len(routes) > 1]


class _Freezer:
    """A graph looks its weights up in each call, so those may be replaced. The rest is checked."""

    def __init__(self, modules: dict[str, nn.Module], program: Program) -> None:
        self._modules, self._program = modules, program

    def run(self, ties: list[list[call_checks.Route]]) -> None:
        program, root = self._program, self._info("")
        reads: dict[str, dict[str, set[str]]] = collections.defaultdict(dict)
        modes: dict[str, set[bool]] = collections.defaultdict(set)
        for function, table in zip(program.functions, program.tables, strict=True):
            for call in program.graph_calls(table):
                weights = {route for routes in call.weights.values() for route in routes}
                for route, read in call.reads.items():
                    rest = (x for x in read if module_state.join(route, x) not in weights)
                    reads[call.path].setdefault(route, set()).update(rest)
                for names, flag in program.flags(function, call):
                    modes[module_state.join(call.path, ".".join(names))].add(flag)
        root.flat_members, root.ties = list(self._members("", program.reads)), ties
        for path, own in reads.items():
            self._info(path).members = members = list(self._members(path, own))
            for names, name, _, _ in members:
                self._freeze(path, names, name)
        for path, flags in modes.items():
            if len(flags) == 1:
                self._freeze(path, (), "training")

    def _info(self, path: str) -> LoadedInfo:
        module = self._modules.get(path)
        if not isinstance(module, LoadedModule):
            raise module_calls.damaged()
        return module._gconv

    def _members(
        self, path: str, reads: Mapping[str, Iterable[str]]
    ) -> Iterator[call_checks.Member]:
        for route, read in reads.items():
            names, place = call_checks.route(route), module_state.join(path, route)
            module = self._modules.get(place)
            wanted = set(read) - {"training"}
            values = {name: call_checks.member(module, name) for name in sorted(wanted)}
            # What the file lacks, such as a method, is the same only in this very module.
            if route and any(value is ir.ABSENT for value in values.values()):
                values[module_calls.CLASS] = call_checks.member(module, module_calls.CLASS)
            for name, value in values.items():
                is_whole = name in (module_calls.CLASS, module_calls.INLINED)
                yield (
                    names,
                    name,
                    place if is_whole else module_state.join(place, name),
                    _kept(name, value),
                )

    def _freeze(self, path: str, names: call_checks.Route, name: str) -> None:
        """Have a change refused when it is made, if the module is one of gconv's own."""
        places = [(module_state.join(path, ".".join(names)), name)]
        if name == module_calls.INLINED:
            places.append((places[0][0], ir.FORWARD))
            places += (
                (module_state.join(path, ".".join(names[:i])), x) for i, x in enumerate(names)
            )
        for place, member in places:
            module = self._modules.get(place)
            is_child = (
                member == name and module is not None and member in nn_internals.children(module)
            )
            if isinstance(module, LoadedModule) and not is_child:
                module._gconv.frozen.add(member)


def _kept(name: str, value: object) -> object:
    """A container is copied, since it can change in place."""
    if name == ir.FORWARD or not isinstance(value, dict | list | set | tuple):
        return value
    kept = (x for x in snapshots.contained([value]) if not isinstance(x, dict | list | set | tuple))
    return copy.deepcopy(value, {id(x): x for x in kept})
