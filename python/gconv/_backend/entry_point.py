"""The backend that torch.compile finds under the name "gconv", and its fallback."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from gconv._backend import decompositions
from gconv._backend.dynamo_graph import DynamoGraph
from gconv._backend.runner import Runner
from gconv._error import Code, Error
from gconv._torch import backends, symbolic

_CAPTURING_MODE = "reduce-overhead"
_REMEDY = 'To run such graphs in another way, pass options={"fallback": "inductor"} or the like.'


class _Backend:
    __name__ = "gconv"

    def __init__(self) -> None:
        # Each call of torch.compile has one dict of options, which is kept here once it has warned.
        self._warned: dict[int, Mapping[str, Any]] = {}

    def __reduce__(self) -> str:
        return "backend"

    def reset(self) -> None:
        """torch.compiler.reset calls this."""
        self._warned.clear()

    def __call__(
        self,
        module: fx.GraphModule,
        example_inputs: Sequence[Any],
        *,
        mode: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Callable[..., Any]:
        given = options or {}
        if mode not in (None, _CAPTURING_MODE) or given.keys() - {"fallback", "capture"}:
            known = f'one mode, "{_CAPTURING_MODE}", and the options "fallback" and "capture"'
            raise Error(Code.INVALID_INPUT, f"gconv has {known}")
        fallback = given.get("fallback")
        compiler = None if fallback is None else backends.bind_backend(fallback)
        try:
            runner = Runner(
                DynamoGraph(module, decompositions.BY_NAME),
                [symbolic.concrete(v) for v in example_inputs],
                capture=mode == _CAPTURING_MODE or bool(given.get("capture")),
            )
        except Error as error:
            self._refuse(error, given)
            assert compiler is not None
            compiled: Callable[..., Any] = compiler(module, example_inputs)
            return compiled

        # Some refusals depend on a call: on its sizes, its branches, or which inputs overlap.
        def run(*inputs: Any) -> Any:
            try:
                return runner(inputs)
            except Error as error:
                self._refuse(error, given)
            return torch.compile(module, backend=given["fallback"])(*inputs)

        return run

    def _refuse(self, error: Error, options: Mapping[str, Any]) -> None:
        """Raise the error, or return if the fallback is to run the graph instead."""
        if error.code != Code.UNSUPPORTED:
            raise error
        message = f"gconv cannot run this graph: {str(error).rstrip('.')}."
        if options.get("fallback") is None:
            raise Error(Code.UNSUPPORTED, f"{message}\n{_REMEDY}") from error.__cause__
        if id(options) not in self._warned:
            self._warned[id(options)] = options
            sequel = f"{options['fallback']!r} runs it, and any other such graph of this model."
            warnings.warn(f"{message}\nThe fallback {sequel}", stacklevel=1)


backend = _Backend()
