"""Gives a loaded module methods that run its stored code, or its graphs if that does not fit."""

import functools
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv import _native
from gconv._codegen import variants
from gconv._error import Error
from gconv._loading import call_checks, loaded
from gconv._loading.precompiled import parts
from gconv._loading.precompiled.part_runner import PartRunner
from gconv._loading.precompiled.watch import Watch
from gconv._loading.program import Program
from gconv._model import machine_code, module_calls, module_state
from gconv._model.machine_code import Package, Piece
from gconv._storage import tensor_codec
from gconv._torch import aot_inductor, nn_internals

_PLAIN = torch.Tensor, nn.Parameter
_TRAINING = "it is for eval mode"
_GRADIENTS = "it gives no gradients. For inference, use torch.no_grad()"


class _MisfitError(Exception):
    """Says why stored code would not give the right result."""


def install(root: nn.Module, stored: _native.Module) -> None:
    """Read the pieces that suit this machine. A library is loaded when it is first called."""
    program: Program = vars(root)[module_state.INFO_ATTRIBUTE].program
    explain = _Explainer(compiles=program.compiles)
    for name, positions in variants.positions_by_method(program.functions).items():
        found, obstacle = [], None
        for position in (i for i in positions if program.functions[i].mode != ir.Mode.TRAIN):
            graph = stored.function_hash(position)
            try:
                pieces = [each for each in program.pieces if each.graph == graph]
                found += [_Variant(program, position, pieces, explain)] if pieces else []
            except _MisfitError as misfit:
                obstacle = str(misfit)
        absent = obstacle or "it was built for another graph"
        program.methods[name] = _Method(program.methods[name], found, absent, explain).function()
        setattr(type(root), name, program.methods[name])


class _Explainer:
    def __init__(self, *, compiles: bool) -> None:
        self._outcome = "is compiled again" if compiles else "runs without compiling"
        self._given: set[str] = set()

    def __call__(self, reason: str) -> None:
        if reason not in self._given:
            self._given.add(reason)
            problem = f"the stored code does not fit, so the model {self._outcome}"
            warnings.warn(f"{problem}: {reason}.", stacklevel=2)


class _Variant:
    """One function, with the piece that suits this machine."""

    def __init__(
        self, program: Program, position: int, pieces: Sequence[Piece], explain: _Explainer
    ) -> None:
        self._program, self._explain = program, explain
        self._function = function = program.functions[position]
        self._device = parts.device_of(function)
        obstacles = {each: each.obstacle(self._device) for each in pieces}
        suitable = [each for each in pieces if obstacles[each] is None]
        if not suitable:
            raise _MisfitError(obstacles[pieces[-1]])
        best = max(suitable, key=lambda each: len(each.features))
        package = machine_code.unpack(best.code)
        if package is None:
            raise _MisfitError("it needs a later gconv")
        self._package: Package = package
        self.flags = program.flags(function, program.flat_call(position))
        weights = [each.value for each in function.body.weights]
        self.routes = [call_checks.route(program.weights[position][each]) for each in weights]
        self._weight_types = list(map(self._declared, weights))
        self._input_types = [self._declared(value)[:2] for value in function.body.inputs]
        self._enables_grad = any(
            node.op == module_calls.GRAD_MODE and node.inputs == [True]
            for node in module_calls.preorder(function)
        )

    def _declared(self, value: ir.ValueId) -> tuple[Any, ...]:
        declared = self._function.values[value].type
        if declared.kind in ir.NUMBERS:
            return None, None
        dtype, device = tensor_codec.decode_dtype(declared.dtype), declared.device
        return dtype, tensor_codec.decode_device(device), tuple(declared.shape or ())

    @functools.cached_property
    def functions(self) -> tuple[Any, Any]:
        split = parts.Split(self._function, self._program.compilers)
        runner = functools.partial(
            PartRunner,
            open_library=functools.cache(self._open_library),
            explain=self._explain,
            compiles=self._program.compiles,
        )
        builds = self._package.parts
        return split.generate(
            {part: runner(part, builds.get(part.key, [])) for part in split.parts}
        )

    def _open_library(self, name: str) -> aot_inductor.Library:
        return aot_inductor.Library(self._package.libraries[name], self._device)

    def require_fit(self, weights: list[torch.Tensor], inputs: Sequence[Any]) -> None:
        tensors = [each for each in inputs if torch.is_tensor(each)]
        if torch.is_grad_enabled() or self._enables_grad:  # noqa: SIM102 (one line would be long)
            if any(each.requires_grad for each in (*weights, *tensors)):
                raise _MisfitError(_GRADIENTS)
        if [(x.dtype, x.device, x.shape) for x in weights] != self._weight_types:
            raise _MisfitError("a weight has another dtype, device or shape")
        types = [(x.dtype, x.device) if torch.is_tensor(x) else (None, None) for x in inputs]
        if types != self._input_types:
            raise _MisfitError("an input has another dtype or device")
        if not all(map(_is_plain, tensors)):
            raise _MisfitError("an input is not a plain tensor")
        if aot_inductor.is_autocast_on() and not self._sets_own_autocast():
            raise _MisfitError("autocast is on")
        if machine_code.global_settings() != self._package.settings:
            raise _MisfitError(f"it is for {self._package.settings}")

    def _sets_own_autocast(self) -> bool:
        """Whether it was saved under autocast, and so overrides its caller's."""
        nodes = [node for node in self._function.body.nodes if node.outputs]
        is_region = len(nodes) == 1 and nodes[0].op == module_calls.AUTOCAST
        devices = {each.type.device.kind for each in self._function.values if each.type.device}
        return is_region and devices <= {nodes[0].inputs[0]}


def _is_plain(tensor: Any) -> bool:
    return type(tensor) in _PLAIN and tensor.layout == torch.strided and not tensor.is_nested


def _held(module: nn.Module, route: call_checks.Route) -> Any:
    """Give None for a tensor that is computed in each call, as by a parametrisation."""
    owner = call_checks.follow(module, route[:-1])
    return None if hasattr(type(owner), route[-1]) else getattr(owner, route[-1], None)


@dataclass
class _Binding:
    """What holds of one module, for as long as its watch sees no change."""

    watch: Watch
    weights: Mapping[_Variant, list[torch.Tensor]]  # Of each variant that fits the module.
    obstacle: str


class _Method:
    def __init__(
        self,
        ordinary: Callable[..., Any],
        found: list[_Variant],
        absent: str,
        explain: _Explainer,
    ) -> None:
        """`absent` says why, if no variant was found."""
        self._ordinary, self._variants = ordinary, found
        self._absent, self._explain = absent, explain
        self._bindings = weakref.WeakKeyDictionary[nn.Module, _Binding]()

    def function(self) -> Callable[..., Any]:
        ordinary = self._ordinary

        def method(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or aot_inductor.is_forced_eager():
                return ordinary(module, *args, **kwargs)
            return self._call(module, args, kwargs)

        # torch.compile keeps only a few graphs for each code object.
        method.__code__ = method.__code__.replace(co_name=ordinary.__name__)
        return functools.wraps(ordinary)(method)

    def _call(self, module: nn.Module, args: Any, kwargs: Any) -> Any:
        try:
            run = self._choose(module, args, kwargs)
        except _MisfitError as misfit:
            self._explain(str(misfit))
            run = functools.partial(self._ordinary, module)
        if run is not None:
            return run(*args, **kwargs)
        # Most such calls fit no graph either, and their error needs no warning before it.
        result = self._ordinary(module, *args, **kwargs)
        self._explain("the call takes a graph that has none")
        return result

    def _choose(self, module: nn.Module, args: Any, kwargs: Any) -> Callable[..., Any] | None:
        if not self._variants:
            raise _MisfitError(self._absent)
        if aot_inductor.are_operators_observed() or nn_internals.has_global_hooks():
            raise _MisfitError("a transform, a mode or a global hook must see each step")
        binding = self._bindings.get(module)
        if binding is None or binding.watch.saw_change():
            binding = self._bindings[module] = self._bind(module)
        if not binding.weights:
            raise _MisfitError(binding.obstacle)
        misfit = None
        for variant, weights in binding.weights.items():
            check, run = variant.functions
            try:
                variant.require_fit(weights, check(weights, *args, **kwargs))
                return functools.partial(run, weights)
            except _MisfitError as error:
                misfit = misfit or error
            except (Error, TypeError):
                continue
        if misfit:
            raise misfit
        return None

    def _bind(self, module: nn.Module) -> _Binding:
        info = vars(module)[module_state.INFO_ATTRIBUTE]
        read = (call_checks.follow(module, (*names, name)) for names, name, *_ in info.flat_members)
        watch = Watch(module, read)
        fitting = [each for each in self._variants if call_checks.flags_hold(module, each.flags)]
        if not fitting:
            return _Binding(watch, {}, _TRAINING)
        try:
            loaded.require_unchanged(module)
        except Error:
            return _Binding(watch, {}, "a child, a hook or an attribute has changed")
        weights = {x: [_held(module, route) for route in x.routes] for x in fitting}
        if not all(_is_plain(each) for listed in weights.values() for each in listed):
            return _Binding(watch, {}, "a weight has changed into what is not a plain tensor")
        if info.devices != list(map(tensor_codec.decode_device, info.program.devices)):
            return _Binding(watch, {}, "the model is on another device")
        return _Binding(watch, weights, "")
