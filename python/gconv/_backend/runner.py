"""Runs a graph from torch.compile on gconv's runtime, as eager PyTorch would run it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx

from gconv import _ir as ir
from gconv import _native
from gconv._backend.dynamo_graph import DynamoGraph
from gconv._backend.layout import Layout, extent
from gconv._error import Code, Error
from gconv._runtime import arrays, forks, gpu
from gconv._torch import fx_nodes

_MAX_CACHED_PROGRAMS = 32

# A call's results, and the new values of the inputs that it writes, by position.
_Outcome = tuple[list[Any], dict[int, torch.Tensor]]


class Runner:
    """One graph on gconv's runtime. Weights are inputs, which are read where they lie."""

    def __init__(self, graph: DynamoGraph, examples: Sequence[Any], *, capture: bool) -> None:
        self._capture = capture
        self._graph, self._grad_enabled = graph, graph.grad_enabled_afterwards()
        self._result_devices = [
            getattr(fx_nodes.example_of(n), "device", None) for n in graph.outputs
        ]
        # An LRU cache, by the sizes and numbers that each program is specialised to.
        self._programs: dict[tuple[Any, ...], _Program] = {}
        self._lock = forks.Lock()
        self._is_dynamic = bool(graph.numbers) or not all(map(torch.is_tensor, examples))
        self._stays_dynamic = self._is_dynamic
        self._device = _choose_device(graph)
        reasons = _training_reasons(graph)
        try:
            self._layout = Layout(graph)
            self._prepare(examples)
        except Error as error:
            if error.code != Code.UNSUPPORTED:
                raise
            raise Error(error.code, "\nAlso, ".join([*reasons, str(error)])) from error.__cause__
        if reasons:
            raise Error(Code.UNSUPPORTED, "\nAlso, ".join(reasons))

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        with self._lock.held():
            results, writes = self._compute(inputs)
        _refuse_overlaps(writes, inputs)
        for position, value in writes.items():
            inputs[position].detach().copy_(value)
        for i, device in enumerate(self._result_devices):
            results[i] = results[i] if device is None else results[i].to(device)
        self._layout.restore(results, inputs)
        torch.set_grad_enabled(self._grad_enabled)
        return results

    def _prepare(self, examples: Sequence[Any]) -> None:
        """Run once, since a rule may refuse a node only when it is planned."""
        try:
            self._compute(examples)
        except Error as error:
            if error.code != Code.INVALID_INPUT:  # The call itself reports that.
                raise

    def _compute(self, inputs: Sequence[Any]) -> _Outcome:
        """Run with dynamic sizes, or specialise if export or lowering cannot keep them so."""
        graph = self._graph
        key = tuple(repr(inputs[i].item()) for i in sorted(graph.fixed_numbers))
        if self._stays_dynamic:
            try:
                return self._program(key, inputs, dynamic=True)(inputs)
            except Error as error:
                self._stays_dynamic = error.code == Code.INVALID_INPUT  # As for a failed guard.
        numbers = (repr(inputs[i].item()) for i in sorted(graph.numbers))
        sizes = (getattr(value, "shape", value) for value in inputs if self._is_dynamic)
        return self._program((*numbers, *sizes, "fixed"), inputs, dynamic=False)(inputs)

    def _program(self, key: tuple[Any, ...], inputs: Sequence[Any], *, dynamic: bool) -> "_Program":
        options = {} if self._device == "cpu" else {**_tf32_options(), "capture": self._capture}
        key += tuple(options.values())
        cached = self._programs.pop(key, None)
        program = cached or _Program(self._graph, inputs, self._device, options, dynamic=dynamic)
        self._programs[key] = program
        if len(self._programs) > _MAX_CACHED_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return program


class _Program:
    """A session, called as Dynamo calls the graph."""

    def __init__(
        self,
        graph: DynamoGraph,
        inputs: Sequence[Any],
        device: str,
        options: Mapping[str, Any],
        *,
        dynamic: bool,
    ) -> None:
        record, self._positions = graph.capture(inputs, dynamic=dynamic)
        function = record.functions[0]
        assert function.signature is not None
        self._results = [result.value for result in function.body.results]
        self._numbers = {v for v in self._results if function.values[v].type.kind in ir.NUMBERS}
        self._tree = function.signature.result.items
        module, threads = _native.Module.of(record), torch.get_num_threads()
        self._session = _native.Session(module, gpu.prepare(device), threads, **options)

    def __call__(self, inputs: Sequence[Any]) -> _Outcome:
        flat: Any = [
            (name, arrays.to_native(name, inputs[at])) for name, at in self._positions.items()
        ]
        outputs = [
            (name, arrays.from_native(output, True)) for name, output in self._session.run(flat)
        ]
        values = {
            value: tensor.item() if value in self._numbers else tensor
            for value, (_, tensor) in zip(self._results, outputs, strict=False)
        }
        results = [values[item] if isinstance(item, ir.ValueId) else item for item in self._tree]
        return results, {self._positions[name]: v for name, v in outputs[len(self._results) :]}


def _tf32_options() -> dict[str, bool]:
    """Dynamo does not guard the flag for convolutions, so each call reads both."""
    flags: Any = torch.backends
    return {
        "tf32": flags.cuda.matmul.fp32_precision == "tf32",
        "tf32_convolutions": flags.cudnn.conv.fp32_precision == "tf32",
    }


def _tensors_of(nodes: Sequence[fx.Node]) -> list[torch.Tensor]:
    return list(filter(torch.is_tensor, map(fx_nodes.example_of, nodes)))


def _choose_device(graph: DynamoGraph) -> str:
    tensors = _tensors_of([*graph.inputs, *graph.outputs])
    for tensor in tensors:
        if not fx_nodes.stands_for_plain_tensor(tensor):
            raise Error(Code.UNSUPPORTED, "it has a sparse or nested tensor, or one of a subclass")
    devices = sorted({str(tensor.device) for tensor in tensors} - {"cpu"})
    if len(devices) > 1 or not all(device.startswith("cuda") for device in devices):
        raise Error(Code.UNSUPPORTED, f"it has tensors on {' and '.join(devices)}")
    return devices[0] if devices else "cpu"


def _training_reasons(graph: DynamoGraph) -> list[str]:
    inputs = _tensors_of(graph.inputs)
    written = [tensor for tensor in inputs if graph.grad_enabled and fx_nodes.was_written(tensor)]
    # A view of a parameter says that it requires gradients even under no_grad.
    storages = {tensor.untyped_storage() for tensor in inputs}
    if not any(
        tensor.grad_fn or (tensor.requires_grad and tensor.untyped_storage() not in storages)
        for tensor in (*_tensors_of(graph.outputs), *written)
    ):
        return []
    remedy = "For inference, call the model under torch.no_grad()."
    return [f"its results require gradients, and gconv does no training. {remedy}"]


def _refuse_overlaps(writes: Mapping[int, torch.Tensor], inputs: Sequence[Any]) -> None:
    """Lowering assumes that the inputs do not overlap, which Dynamo does not guard."""
    spans = {i: _span(value) for i, value in enumerate(inputs) if writes and torch.is_tensor(value)}
    for written in writes:
        start, end = spans[written]
        if any(i != written and max(start, s) < min(end, e) for i, (s, e) in spans.items()):
            raise Error(Code.UNSUPPORTED, "it writes to an input that shares memory with another")


def _span(tensor: torch.Tensor) -> tuple[int, int]:
    start = tensor.data_ptr()
    return start, start + extent(tensor.shape, tensor.stride(), 0) * tensor.element_size()
