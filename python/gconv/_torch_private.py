"""Every use of torch's private API but those in _torch_tracer.py.

Imports are local, since torch's compiler takes seconds.
"""

# mypy: disable-error-code="attr-defined, no-untyped-call"

from __future__ import annotations

import contextlib
import importlib
import inspect
import json
import math
import operator
import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

import torch
from torch import nn

from gconv import _ir as ir
from gconv import _snapshot
from gconv._recorder import Recorder, inner_backend

# Modules

_BARE = vars(nn.Module())
# A recurrent layer derives the last two from its parameters.
MODULE_INTERNALS: set[str] = {*_BARE, "_compiled_call_impl", "_flat_weights", "_flat_weight_refs"}
_MODULE_HOOKS = [name for name in _BARE if name.endswith("_hooks")]
_TENSOR_HOOKS = ["_backward_hooks", "_post_accumulate_grad_hooks"]

# What torch.compile's wrapper calls the module in it, and so adds to the names in a state dict.
COMPILED_CHILD = "_orig_mod"
# The attributes through which a module's code goes over its members.
CHILDREN: Final = "_modules"
PARAMETERS: Final = "_parameters"
BUFFERS: Final = "_buffers"


def state_dict_metadata(state_dict: Any) -> dict[str, Any]:
    return dict(state_dict._metadata)


def set_state_dict_metadata(state_dict: Any, metadata: dict[str, Any]) -> None:
    state_dict._metadata = metadata


def unwrap(module: nn.Module) -> nn.Module:
    """Take off the wrappers that torch.compile and torch.compiler.disable put around a module."""
    frames = sys.modules.get("torch._dynamo.eval_frame")
    while frames and isinstance(module, frames.OptimizedModule):
        module = module._orig_mod
    return module


def children(module: nn.Module) -> dict[str, nn.Module | None]:
    return module._modules


def members(module: nn.Module) -> Any:
    """What pickle keeps of a module."""
    return module.__getstate__()


def empty_children(module: nn.Module) -> list[str]:
    return [name for name, child in module._modules.items() if child is None]


def registered_tensors(
    module: nn.Module,
) -> Iterator[tuple[str, torch.Tensor | None, ir.EntryKind]]:
    for name, parameter in module._parameters.items():
        yield name, parameter, ir.EntryKind.PARAMETER
    for name, buffer in module._buffers.items():
        transient = name in module._non_persistent_buffers_set
        yield name, buffer, ir.EntryKind.NON_PERSISTENT_BUFFER if transient else ir.EntryKind.BUFFER


def hooks(holder: nn.Module | torch.Tensor) -> list[str]:
    """Name each table of hooks that is not empty."""
    tables = _TENSOR_HOOKS if torch.is_tensor(holder) else _MODULE_HOOKS
    return [name for name in tables if getattr(holder, name, None)]


def changes_its_call(module: nn.Module) -> bool:
    """Whether it has hooks, or a `forward` that neither its class nor torch.compile gave it."""
    forward = vars(module).get("forward")
    compiles_own = getattr(forward, "__self__", None) is module or _is_dynamo_code(forward)
    return bool(hooks(module)) or not (forward is None or compiles_own)


def needless_wrappers_off(module: nn.Module) -> nn.Module:
    """As `unwrap`, but stop at a wrapper that does more than compile."""
    while unwrap(module) is not module and not changes_its_call(module):
        module = module.get_submodule(COMPILED_CHILD)
    return module


class Movable(nn.Module):
    """A module that hears of `.to()`, `.cuda()` and the like."""

    def _gconv_moved(self, destination: Callable[[torch.device], torch.device]) -> None:
        raise NotImplementedError

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        super()._apply(fn, recurse)
        self._gconv_moved(lambda device: fn(torch.empty(0, device=device)).device)
        return self


@contextlib.contextmanager
def uncompiled(modules: Sequence[nn.Module]) -> Iterator[None]:
    """Take the compile wrappers off, and afterwards undo that and whatever else was assigned."""
    with _snapshot.undone(modules):
        for module in modules:
            vars(module).pop("_compiled_call_impl", None)
            for name, child in module._modules.items():
                module._modules[name] = None if child is None else needless_wrappers_off(child)
        yield


def wrap_call(module: nn.Module, wrap: Callable[[Any], Any]) -> None:
    """Do as `module.compile()` does, with any decorator, and for torch's own layers too."""
    from torch._dynamo import external_utils, trace_rules

    skipped = trace_rules.check(module.forward)
    call = external_utils.wrap_inline(module._call_impl) if skipped else module._call_impl
    module._compiled_call_impl = wrap(call)


# Compile settings


@dataclass
class Compilation:
    """How something was given to torch.compile. Without a compiler, it was disabled."""

    compiler: Any = None
    wrappers: list[type] = field(default_factory=list)  # torch's own, outermost first.
    mode: str = ""
    options: dict[str, Any] | None = None
    fullgraph: bool = False
    dynamic: bool | None = None
    unrecorded: list[str] = field(default_factory=list)  # Other arguments that were given.


def original_function(function: Any) -> Any:
    """Take off what torch's compiler has put around a function, but no decorator of the user's."""
    while _is_dynamo_wrapper(function):
        function = function._torchdynamo_orig_callable
    return inspect.unwrap(function, stop=lambda wrapper: not _is_dynamo_code(wrapper))


def _is_dynamo_code(function: Any) -> bool:
    return "_dynamo" in getattr(getattr(function, "__code__", None), "co_filename", "")


def _is_dynamo_wrapper(function: Any) -> bool:
    # functools.wraps copies the attributes, so only the code tells a wrapper from its wrapper.
    return _is_dynamo_code(function) and hasattr(function, "_torchdynamo_orig_callable")


def compilation_of(target: Any) -> Compilation | None:
    """Return the outermost compilation of a module or a function, if it has one."""
    if isinstance(target, nn.Module):
        if unwrap(target) is not target:
            return _read_context(target.dynamo_ctx)
        return compilation_of(target._compiled_call_impl) or compilation_of(target.forward)
    if not _is_dynamo_wrapper(target):
        return None
    if getattr(target, "_torchdynamo_disable", False):
        recursive = getattr(target, "_torchdynamo_disable_recursive", True)
        return Compilation(options=None if recursive else {"recursive": False})
    return _read_context(inspect.getclosurevars(target).nonlocals["self"])


def _read_context(context: Any) -> Compilation:
    from torch._dynamo import convert_frame
    from torch._dynamo.repro.after_dynamo import WrapBackendDebug

    if not context.callback:
        return Compilation()
    layers = (
        convert_frame.CatchErrorsWrapper,
        convert_frame.ConvertFrame,
        convert_frame.ConvertFrameAssert,
        WrapBackendDebug,
    )
    found, compiler = Compilation(dynamic=context._dynamic), context.callback
    others = {
        "guard_filter_fn": getattr(getattr(compiler, "hooks", None), "guard_filter_fn", None),
        "recompile_limit": getattr(compiler._torchdynamo_orig_backend, "_recompile_limit", None),
        "shapes_spec": getattr(context, "_shapes_spec", None),
    }
    found.unrecorded = [name for name, value in others.items() if value is not None]
    while isinstance(compiler, layers):
        found.wrappers.append(type(compiler))
        compiler = compiler._torchdynamo_orig_backend
    # The context's own flags do not survive pickling.
    found.fullgraph = found.wrappers[1] is convert_frame.ConvertFrameAssert
    while isinstance(recorder := getattr(compiler, "compiler_fn", None), Recorder):
        dynamic = compiler.dynamic
        compiler = bind_backend(inner_backend(recorder), **compiler.kwargs)
        compiler.dynamic = dynamic
    found.compiler = compiler
    if type(compiler) is torch._TorchCompileWrapper:
        found.compiler = compiler.compiler_fn
        found.mode, found.options = compiler.kwargs.get("mode", ""), compiler.kwargs.get("options")
    elif type(compiler) is torch._TorchCompileInductorWrapper:
        found.compiler = find_backend("inductor")
        found.mode = _inductor_mode(compiler)
        found.options = None if found.mode else compiler.config or None
    else:
        return found
    found.wrappers.append(type(compiler))
    found.dynamic = compiler.dynamic
    return found


def _inductor_mode(wrapper: Any) -> str:
    """A mode survives only as the options that it stands for."""
    from torch._inductor import list_mode_options

    modes = list_mode_options(dynamic=wrapper.dynamic).items()
    return next((mode for mode, options in modes if options and options == wrapper.config), "")


def find_backend(name: str) -> Any:
    """Return the compiler that torch's registry has under this name, or None."""
    from torch._dynamo.backends.registry import lookup_backend

    return lookup_backend(name) if name in torch.compiler.list_backends(()) else None


def backend_name(compiler: object) -> str | None:
    from torch._dynamo.backends.registry import _COMPILER_FNS

    return next((name for name, known in _COMPILER_FNS.items() if known is compiler), None)


def inductor_options(compiler: Any) -> dict[str, Any] | None:
    """Return the options of torch's wrapper around Inductor, or None for any other compiler."""
    return compiler.config if type(compiler) is torch._TorchCompileInductorWrapper else None


def aot_autograd_arguments(compiler: object) -> dict[str, Any] | None:
    """Return what `aot_autograd` was called with, or None for any other compiler."""
    from torch._dynamo.backends.common import AotAutograd

    if type(compiler) is not AotAutograd:
        return None
    arguments = {"fw_compiler": None, **compiler.kwargs}
    # Its first call puts the backward compiler in a closure.
    while "<locals>._wrapped_bw_compiler" in getattr(
        arguments.get("bw_compiler"), "__qualname__", ""
    ):
        closure = inspect.getclosurevars(arguments["bw_compiler"])
        arguments["bw_compiler"] = closure.nonlocals["bw_compiler_fn"]
    return arguments


def boxed_compiler_inside(compiler: object) -> Any:
    """Return what `make_boxed_compiler` was called with, or None for any other compiler."""
    code = make_boxed_compiler(boxed_compiler_inside).__code__
    return compiler.__wrapped__ if getattr(compiler, "__code__", None) is code else None


def make_boxed_compiler(compiler: Any) -> Any:
    from torch._functorch._aot_autograd import utils

    return utils.make_boxed_compiler(compiler)


def aot_autograd(arguments: dict[str, Any]) -> Any:
    from torch._dynamo.backends import common

    return common.aot_autograd(**arguments)


# Backends

ENTER_AUTOCAST = torch.amp.autocast_mode._enter_autocast
EXIT_AUTOCAST = torch.amp.autocast_mode._exit_autocast
SET_GRAD_ENABLED = torch._C._set_grad_enabled


def bind_backend(backend: Any, mode: str | None = None, options: Any = None) -> Any:
    """Return a compiler that takes a graph and its inputs, as torch.compile would make it."""
    if backend == "inductor":
        return torch._TorchCompileInductorWrapper(mode, options, None)
    return torch._TorchCompileWrapper(backend, mode, options, None)


def requests_to_dynamo() -> tuple[type[Exception], ...]:
    """What a backend raises to have Dynamo trace again, break the graph or skip the frame."""
    from torch._dynamo import exc

    return exc.RestartAnalysis, exc.SkipFrame, *exc.exceptions_allowed_to_be_fallback


@contextlib.contextmanager
def outside_compilation() -> Iterator[None]:
    """Keep an export that a backend makes from sharing Dynamo's symbols and guards."""
    with torch._guards.tracing(None), torch._guards.compile_context(None):
        yield


def autocast_as_written(
    device: str, dtype: torch.dtype | None = None, enabled: bool = True, cache: bool | None = None
) -> torch.autocast:
    """torch's own disables itself for "cuda" where there is no GPU."""
    if device != "cuda":
        return torch.autocast(device, dtype, enabled, cache)
    context = torch.autocast(device, dtype, False, cache)
    context._enabled = enabled
    return context


def example_of(node: Any) -> Any:
    """Return the fake tensor or symbolic number that stood for a node while Dynamo traced."""
    return node.meta.get("example_value") if isinstance(node, torch.fx.Node) else node


def stands_for_plain_tensor(example: torch.Tensor) -> bool:
    plain = type(example) is torch._subclasses.FakeTensor and example.pytype is None
    return plain and example.layout == torch.strided and not example.is_nested


def was_written(example: torch.Tensor) -> bool:
    return example._version > 0


def concrete(value: Any) -> Any:
    """Return what a backend's example input was in the call, without adding a guard."""
    symbolic = isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool)
    return value.node.pytype(value.node.hint) if symbolic else value


def symbols_in(size: Any) -> set[str]:
    return set(map(str, size.node.expr.free_symbols)) if hasattr(size, "node") else set()


def evaluate(size: Any, sizes: dict[str, int]) -> int:
    if not hasattr(size, "node"):
        return int(size)
    expression = size.node.expr
    return int(expression.xreplace({s: sizes[s.name] for s in expression.free_symbols}))


# Operators

FLEX_ATTENTION = ir.OpName("higher_order", "flex_attention")
# The places of flex_attention's mask and of while_loop's carried values among their arguments.
_BLOCK_MASK, _CARRIED = 4, 2

_VMAP_CALLS = (
    "lazy_load_decompositions",
    "_vmap_increment_nesting",
    "_vmap_decrement_nesting",
    "_add_batch_dim",
    "_remove_batch_dim",
)


def find_operator(op: ir.OpName) -> Any:
    """Return an operator of the dispatcher, or None. TorchScript's builtins are not among them."""
    name = f"{op.domain}::{op.name}" + (f".{op.overload}" if op.overload else "")
    parts = (op.domain, op.name, op.overload or "default")
    if not all(map(str.isidentifier, parts)) or not torch._C._dispatch_has_kernel(name):
        return None
    return getattr(getattr(getattr(torch.ops, parts[0]), parts[1]), parts[2])


def returns_several(function: Any) -> bool:
    returns = function._schema.returns
    return len(returns) != 1 or isinstance(returns[0].type, torch.ListType)


def training_flag(node: ir.Node) -> bool | None:
    """Return the mode that an operator such as dropout was traced in, or None if it has none."""
    if node.op.name.endswith("_no_training"):
        return False
    found = find_operator(node.op)
    names = [argument.name for argument in found._schema.arguments] if found else []
    given = dict(zip(names, node.inputs, strict=False)) | {a.name: a.value for a in node.attributes}
    flag = given.get("train", given.get("training"))
    return flag if isinstance(flag, bool) else None


def find_vmap_call(name: str) -> Any:
    from torch._functorch import predispatch

    return getattr(predispatch, name) if name in _VMAP_CALLS else None


def find_flex_attention() -> Callable[..., Any]:
    importlib.import_module("torch._higher_order_ops.flex_attention")  # This registers it.
    return _flex_attention


def _flex_attention(*arguments: Any) -> Any:
    """Takes lists where the operator takes tuples, and graphs that return a tuple of one."""
    query, key, value, score, (*blocks, mask), scale, options, for_score, for_mask = arguments
    return torch.ops.higher_order.flex_attention(
        query,
        key,
        value,
        lambda *inputs: score(*inputs)[0],
        (*blocks, lambda *inputs: mask(*inputs)[0]),
        scale,
        options,
        tuple(for_score),
        tuple(for_mask),
    )


def while_loop(condition: Any, body: Any, carried: tuple[Any, ...]) -> Any:
    return torch._higher_order_ops.while_loop(condition, body, carried)


# Export

# Calls that open and close regions are serialised as operators of this domain.
MARKER_DOMAIN = "marker"
VMAP_DOMAIN = "functorch"
_VMAP_MODULE = "torch._functorch.predispatch"

# The importer's numbers for the dtypes that some versions of torch have none for.
_DTYPE_NUMBERS: dict[torch.dtype, Any] = {
    torch.float8_e8m0fnu: 33,
    torch.uint32: 34,
    torch.uint64: 35,
    torch.float4_e2m1fn_x2: 1000,
}
_RECURRENT = ("gru", "lstm", "rnn_relu", "rnn_tanh")
_CLOSES = "gconv_closes"
# What export records of arithmetic on sizes, but torch's serialiser refuses.
_UNSERIALISED = (math.ceil, math.floor, operator.abs, operator.not_, round)
# How many times each of these sets the grad mode on the way in.
_GRAD_CONTEXTS = {torch.no_grad: 1, torch.enable_grad: 1, torch.set_grad_enabled: 2}


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _annotated(leave: Any, count: int) -> Any:
    """Make an `__exit__` mark its node, which otherwise looks just like that of an `__enter__`."""
    from torch.fx.experimental.proxy_tensor import PreDispatchTorchFunctionMode

    def annotated(*arguments: Any) -> None:
        modes = torch.overrides._get_current_function_mode_stack()
        graphs = [m.tracer.graph for m in modes if isinstance(m, PreDispatchTorchFunctionMode)]
        lengths = [len(graph.nodes) for graph in graphs]
        leave(*arguments)
        for graph, length in zip(graphs, lengths, strict=True):
            if len(graph.nodes) > length:
                next(iter(reversed(graph.nodes))).meta[_CLOSES] = count

    return annotated


@contextlib.contextmanager
def _any_length(recurrent: Any) -> Iterator[None]:
    """torch finds a recurrent layer's results by a loop that fixes the length. One step will do."""
    keys = torch._C.DispatchKey.CompositeImplicitAutograd, torch._C.DispatchKey.Autograd
    unrolled = recurrent.py_kernels[keys[0]]

    def by_one_step(x: torch.Tensor, *arguments: Any) -> tuple[torch.Tensor, ...]:
        batch_first = arguments[-1]
        step = x.sum(1 if batch_first else 0, keepdim=True, dtype=x.dtype)
        output, *states = unrolled(step, *arguments)
        # It lies in memory step by step, which decides whether a later `contiguous()` is kept.
        order = (1, 0, 2) if batch_first else (0, 1, 2)
        whole = output.expand(*x.shape[:2], -1).permute(order)
        return whole.clone(memory_format=torch.contiguous_format).permute(order), *states

    kernels = recurrent.py_kernels | dict.fromkeys(keys, by_one_step)
    try:
        with replaced(recurrent, "py_kernels", kernels):
            recurrent._dispatch_cache.clear()
            yield
    finally:
        recurrent._dispatch_cache.clear()


@contextlib.contextmanager
def _inner_compiles_skipped() -> Iterator[None]:
    """Do for an older torch what a newer does itself: compile only for `cond` and its kin."""
    from torch._dynamo import config, eval_frame
    from torch._higher_order_ops import utils

    usual = eval_frame._callback_from_stance

    def callback(given: Any) -> Any:
        # Those operators turn this on around their own calls of torch.compile.
        wanted = hasattr(utils, "_in_hop_compile") or config.allow_empty_graphs
        return usual(given) if wanted else None

    with replaced(eval_frame, "_callback_from_stance", callback):
        yield


def export(
    module: nn.Module, inputs: tuple[Any, ...], dynamic_shapes: Any, any_size: bool
) -> torch.export.ExportedProgram:
    """Export, leaving the calls that enter and leave autocast and grad modes in the graph.

    torch's own passes for these drop a no_grad that is inside an autocast. With `any_size`, sizes
    of 0 and 1 are not special.
    """
    from torch.fx.experimental import _config

    with contextlib.ExitStack() as stack:
        for name in ("replace_autocast_with_hop_pass", "replace_set_grad_with_hop_pass"):
            owner = importlib.import_module(f"torch._export.passes.{name}")
            stack.enter_context(replaced(owner, name, lambda *unchanged: unchanged))
        for context, count in _GRAD_CONTEXTS.items():
            stack.enter_context(replaced(context, "__exit__", _annotated(context.__exit__, count)))
        for name in _RECURRENT:
            stack.enter_context(_any_length(getattr(torch.ops.aten, name).input))
        stack.enter_context(_config.patch(backed_size_oblivious=any_size))
        stack.enter_context(_inner_compiles_skipped())
        stack.enter_context(warnings.catch_warnings())
        # The first is for our caller to say, and the second is about torch's own call.
        warnings.filterwarnings("ignore", "The tensor attribute|You are calling torch.compile")
        return torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes, strict=False)


def restores_grad_mode(node: torch.fx.Node) -> bool:
    """Whether the node ends a block such as `no_grad`, and so names the mode around that."""
    return _CLOSES in node.meta


def is_traced(value: object) -> bool:
    """Whether it is a fake tensor or a symbolic number."""
    kinds = torch._subclasses.FakeTensor, torch.SymInt, torch.SymFloat, torch.SymBool
    return issubclass(type(value), kinds)


def writes_operand(node: torch.fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def may_alias_operand(node: torch.fx.Node) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload):
        return node.target is operator.getitem
    return any(result.alias_info is not None for result in node.target._schema.returns)


def calls_python_function(node: torch.fx.Node) -> bool:
    """Whether it hands tensors to a function of the user's, as `cond` and `vmap` do."""
    higher_order = isinstance(node.target, torch._ops.HigherOrderOperator)
    return higher_order or getattr(node.target, "__module__", "") == _VMAP_MODULE


def provenance(node: torch.fx.Node) -> dict[str, Any]:
    return {key: node.meta[key] for key in ("nn_module_stack", "stack_trace") if key in node.meta}


def follows_from_shapes(value: object) -> bool:
    """Whether it is a symbolic size that depends on no tensor's elements."""
    return isinstance(value, torch.SymInt) and value.node.has_hint()


def size_text(size: Any) -> str:
    """Return a symbolic or plain number as a Python expression."""
    return _print(size.node.expr) if hasattr(size, "node") else repr(size)


def size_where(size: Any, ones: Collection[str]) -> int | str:
    """Return a size as a number or as text, given the symbols that are 1."""
    if not hasattr(size, "node"):
        return int(size)
    expression = size.node.expr
    expression = expression.subs({each: 1 for each in expression.free_symbols if each.name in ones})
    return int(expression) if expression.is_Integer else _print(expression)


def _print(expression: Any) -> str:
    from torch.utils._sympy.printers import PythonPrinter

    return str(PythonPrinter().doprint(expression)).replace("torch.sym_", "")


def size_complexity(size: Any) -> int:
    """Count the terms of a size's formula."""
    import sympy

    return sum(1 for _ in sympy.preorder_traversal(size.node.expr)) if hasattr(size, "node") else 1


def size_hint(size: Any) -> int:
    """Return what a size was in the example."""
    return int(size.node.hint if hasattr(size, "node") else size)


def guards(program: torch.export.ExportedProgram) -> list[str]:
    """Return the conditions on the inputs' sizes under which the graph was traced."""
    from torch._export.utils import _get_shape_env_from_gm

    shapes = _get_shape_env_from_gm(program.graph_module)
    if shapes is None:
        return []
    asserted = (check.expr for check in shapes.deferred_runtime_asserts.get(None, ()))
    conditions = map(shapes.replace, (*(guard.expr for guard in shapes.guards), *asserted))
    return list(dict.fromkeys(_print(each) for each in conditions if each.free_symbols))


def ranges(program: torch.export.ExportedProgram) -> dict[str, tuple[float, float]]:
    """Return the least and the greatest value of each symbol, which may be infinite."""
    bounds = program.range_constraints.items()
    return {str(symbol): (float(each.lower), float(each.upper)) for symbol, each in bounds}


def to_json(program: torch.export.ExportedProgram) -> str:
    """Serialise the graph as a .pt2 file has it, but for guards. This uses the program up."""
    from torch._export.serde import schema, serialize

    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                _rename_call(node)
                _unwrap_index(node)
                _number_mixed_tuples(node)
    serializer = serialize.GraphModuleSerializer(program.graph_signature, program.module_call_graph)
    serializer.handle_call_function = _with_plain_calls(serializer)  # type: ignore[method-assign]
    dtypes = _DTYPE_NUMBERS | serialize._TORCH_TO_SERIALIZE_DTYPE
    with (
        replaced(serialize, "_TORCH_TO_SERIALIZE_DTYPE", dtypes),
        replaced(serialize.log, "disabled", True),  # It warns of each empty list of operands.
    ):
        graph_module = serializer.serialize(program.graph_module)
    record = schema.ExportedProgram(
        graph_module=graph_module,
        opset_version={"aten": torch._C._get_max_operator_version()},
        range_constraints=serialize.serialize_range_constraints(program.range_constraints),
        schema_version=schema.SchemaVersion(*schema.SCHEMA_VERSION),
        torch_version=torch.__version__,
    )
    return json.dumps(serialize._dataclass_to_dict(record), cls=serialize.EnumEncoder)


def _with_plain_calls(serializer: Any) -> Any:
    """Have a serialiser take our markers and vmap's calls, which an older torch's refuses."""
    from torch._export.serde import schema

    usual = serializer.handle_call_function

    def handle(node: torch.fx.Node) -> None:
        if not isinstance(node.target, PlainOperator) and node.target.__module__ != _VMAP_MODULE:
            usual(node)
            return
        value = node.meta["val"]
        record = schema.Node(
            target=serializer.serialize_operator(node.target),
            inputs=serializer.serialize_hoo_inputs(node.args, node.kwargs),
            outputs=[serializer.serialize_output(node.name, value)]
            if is_traced(value)
            else serializer.serialize_hoo_outputs(node),
            metadata=serializer.serialize_metadata(node),
        )
        serializer.graph_state.nodes.append(record)

    return handle


def restore_arguments(node: ir.Node) -> None:
    """Undo, in an imported node, what `to_json` did to get its arguments through."""
    if node.op == FLEX_ATTENTION:
        mask = node.inputs[_BLOCK_MASK]
        parts = [part for _, part in sorted(zip(map(int, mask.keys), mask.items, strict=True))]
        node.inputs[_BLOCK_MASK] = ir.Collection(ir.CollectionKind.TUPLE, parts)


def _rename_call(node: torch.fx.Node) -> None:
    """Dress as an operator a call that the serialiser would refuse, such as one into a mode."""
    autocast = torch.amp.autocast_mode
    closes = node.meta.get(_CLOSES)
    if node.target is autocast._enter_autocast:
        node.target = PlainOperator(MARKER_DOMAIN, "autocast")
    elif node.target is autocast._exit_autocast:
        node.target, node.args = PlainOperator(MARKER_DOMAIN, "leave"), ("autocast", 1)
    elif node.target is torch._C._set_grad_enabled and closes:
        node.target, node.args = PlainOperator(MARKER_DOMAIN, "leave"), ("grad_mode", closes)
    elif node.target is torch._C._set_grad_enabled:
        node.target = PlainOperator(MARKER_DOMAIN, "grad_mode")
    elif node.target in _UNSERIALISED:
        node.target = PlainOperator(ir.PYTHON_DOMAIN, node.target.__name__)
    if node.op == "call_function":
        node.meta.setdefault("val", None)


def _number_mixed_tuples(node: torch.fx.Node) -> None:
    """The serialiser takes a dict of anything, but no tuple of mixed kinds."""
    places = {"flex_attention": _BLOCK_MASK, "while_loop": _CARRIED}
    if isinstance(node.target, torch._ops.HigherOrderOperator) and node.target.name() in places:
        place = places[node.target.name()]
        parts: Any = node.args[place]
        node.update_arg(place, {f"{i:06}": part for i, part in enumerate(parts)})


def _unwrap_index(node: torch.fx.Node) -> None:
    """An older torch records indexing inside flex_attention as a call of a Python class."""
    if getattr(node.target, "__name__", "") == "flat_apply" and str(node.args[2]).endswith(
        ".ModIndex"
    ):
        specifications, (tensor, *indices) = node.all_input_nodes[:2], node.args[3:]
        node.target, node.args = torch.ops.aten.index.Tensor, (tensor, indices)
        for specification in specifications:
            if not specification.users:
                node.graph.erase_node(specification)


class PlainOperator:
    """A node's target that the dispatcher lacks. It is there only to be serialised by name."""

    def __init__(self, domain: str, name: str) -> None:
        on_numbers = domain == ir.PYTHON_DOMAIN
        self.__module__ = "_operator" if on_numbers else f"torch.ops.{domain}"
        self.__name__ = name if on_numbers else f"{name}.default"

    def __call__(self) -> None:
        raise NotImplementedError
