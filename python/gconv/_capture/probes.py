"""Traces a model again under other conditions, to learn which of them its graph depends on."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from gconv import _ir as ir
from gconv._capture import eager_run
from gconv._capture.tracing import ModelTracer, Trace
from gconv._error import Code, Error
from gconv._model import snapshots

_WITHOUT_GRAPH = "save without examples and load with into=."
# This is added to a counter that a call changes, to find a schedule that depends on it.
_MANY_CALLS = 10**9


def follow_eager(tracer: ModelTracer, trace: Trace, *, compiled: bool) -> Trace:
    """Return a trace that takes the branches that the original does, or refuse the model."""
    if trace.assumptions.told_user_compiling and not compiled:
        trace = tracer.attempt(replace(trace.config, compiling=False)) or trace
    if trace.assumptions.new_objects:
        other = tracer.attempt(replace(trace.config, same_object=True))
        if other and other.fingerprint(casts=False) != trace.fingerprint(casts=False):
            trace = tracer.export(replace(other.config, checks_identity=True))
    if name := trace.assumptions.uncheckable:
        problem = f"the call reads a tensor's {name}, and a graph would keep one answer for ever"
        raise Error(Code.UNSUPPORTED, f"{problem}. Do without that, or {_WITHOUT_GRAPH}")
    if trace.assumptions.told_compiling and not eager_run.agrees(tracer, trace):
        problem = "the call asks torch.compiler.is_compiling() or is_exporting()"
        cause = "its results for the example depend on the answer"
        remedy = f"Make both branches compute the same, or {_WITHOUT_GRAPH}"
        raise Error(Code.UNSUPPORTED, f"{problem}, and {cause}. {remedy}")
    return trace


def probe(tracer: ModelTracer, trace: Trace) -> tuple[Trace, bool]:
    """Return the trace with only the assumptions that matter, and whether `training` does."""
    prober = _Prober(tracer, trace)
    prober.try_other_grad_mode()
    prober.try_other_caller_modes()
    prober.try_other_devices()
    prober.try_later_calls()
    prober.try_other_requires_grad()
    return prober.trace, prober.depends_on_training()


def probe_for_inference(tracer: ModelTracer, trace: Trace) -> Trace:
    """Keep each assumption about a mode as a check, without asking whether it matters."""
    prober = _Prober(tracer, trace)
    prober.try_other_devices()
    prober.try_later_calls()
    trace.assumptions.grad_enabled = trace.config.grad_enabled
    return trace


class _Prober:
    def __init__(self, tracer: ModelTracer, trace: Trace) -> None:
        self.trace, self._tracer = trace, tracer
        self._fingerprint = trace.fingerprint()

    def try_other_grad_mode(self) -> None:
        enabled = self.trace.config.grad_enabled
        other = self._same(grad_enabled=not enabled)
        if other is None and self._same() is None:
            problem = "two traces of the same call differ, so it reads something that changes"
            cause = "such as a clock, a counter or Python's random numbers"
            raise Error(Code.UNSUPPORTED, f"{problem}, {cause}. Pass that in, or {_WITHOUT_GRAPH}")
        if other is None and self.trace.assumptions.is_reentrant:
            problem = "the call depends on the grad mode, which a reentrant checkpoint changes"
            raise Error(
                Code.UNSUPPORTED, f"{problem}. Pass use_reentrant=False, or {_WITHOUT_GRAPH}"
            )
        if other is None:
            self.trace.assumptions.grad_enabled = enabled
        elif not enabled:
            # Only a trace with gradients shows the hooks on them.
            self.trace = replace(other, guards=self.trace.guards, ranges=self.trace.ranges)

    def try_other_caller_modes(self) -> None:
        """Drop the checks of the modes that the model asked about to no effect."""
        assumed = self.trace.assumptions
        if assumed.no_autocast and self._same(autocast=True):
            assumed.no_autocast = False
        told = assumed.inference_mode
        if told is not None and self._same(inference_mode=not told):
            assumed.inference_mode = None

    def try_other_devices(self) -> None:
        """Check the devices that were read if any type makes a difference, and allow the rest."""
        assumed = self.trace.assumptions
        others = sorted(assumed.device_types - set(assumed.devices.values()))
        same = [other for other in others if self._same(device=other)]
        for node, actual in assumed.devices.items() if same != others else ():
            assumed.properties.setdefault((node, "device"), [actual, *same])

    def try_later_calls(self) -> None:
        """Refuse a graph that differs once the call has changed the model's plain attributes."""
        changed = {k: v for k, v in self.trace.effects.changed.items() if v is not ir.ABSENT}
        ahead = {k: v + _MANY_CALLS if type(v) in (int, float) else v for k, v in changed.items()}
        for values in filter(None, [changed] if ahead == changed else [changed, ahead]):
            with _assigned(self._tracer.module, values):
                other = self._tracer.attempt(self.trace.config)
            # A trace may fail only because it lacks the tensors that went with these values.
            if other and other.fingerprint() != self._fingerprint:
                problem = f"the call changes {', '.join(values)}, and later calls differ for that"
                remedy = "Keep it in a buffer, call the model once first if that settles it, or"
                raise Error(Code.UNSUPPORTED, f"{problem}. {remedy} {_WITHOUT_GRAPH}")

    def try_other_requires_grad(self) -> None:
        """Drop the checks of `requires_grad` that make no difference."""
        assumed = self.trace.assumptions
        for flag in set(assumed.requires_grad.values()):
            sources = [*self.trace.config.leaves, *self._tracer.module.parameters()]
            with _requiring_grad(sources, not flag):
                other = self._same()
            if other and other.assumptions.gradient_count() <= assumed.gradient_count():
                kept = assumed.requires_grad.items()
                assumed.requires_grad = {node: value for node, value in kept if value != flag}

    def depends_on_training(self) -> bool:
        modules = dict(self._tracer.module.named_modules())
        # The commonest case needs no trace.
        asked = [each for each in modules.values() if "training" in self._tracer.names_read(each)]
        if any(map(_has_two_modes, asked)):
            return True
        flags = {f"{path}.training": not each.training for path, each in modules.items()}
        enabled = self.trace.assumptions.grad_enabled
        count = self.trace.assumptions.gradient_count()
        with _assigned(self._tracer.module, flags):
            others = (self._same(grad_enabled=x) for x in (True, False) if enabled in (None, x))
            return not all(each and each.assumptions.gradient_count() <= count for each in others)

    def _same(self, **changes: Any) -> Trace | None:
        """Trace with these changes to the config, and return that if it has the same graph."""
        other = self._tracer.attempt(replace(self.trace.config, **changes))
        return other if other and other.fingerprint() == self._fingerprint else None


def _has_two_modes(layer: nn.Module) -> bool:
    if type(layer) is nn.Dropout:
        return layer.p > 0
    return type(layer) in (nn.BatchNorm1d, nn.BatchNorm2d) and bool(layer.track_running_stats)


@contextlib.contextmanager
def _assigned(root: nn.Module, values: Mapping[str, Any]) -> Iterator[None]:
    with snapshots.undone(root.modules()):
        for path, value in values.items():
            owner, _, name = path.rpartition(".")
            vars(root.get_submodule(owner))[name] = value
        yield


@contextlib.contextmanager
def _requiring_grad(values: list[Any], flag: bool) -> Iterator[None]:
    tensors = [value for value in values if torch.is_tensor(value) and not value.is_inference()]
    changed = [x for x in tensors if x.is_floating_point() and x.requires_grad != flag]
    try:
        for tensor in changed:
            tensor.requires_grad = flag
        yield
    finally:
        for tensor in changed:
            tensor.requires_grad = not flag
