"""How `forward` checks what its trace assumed. torch.compile must be able to trace the checks."""

import contextlib
from typing import Any

import torch

from converters.readable.aten.support.loading import Group
from converters.readable.aten.support.running import is_same, require


def expect_tensor(name: str, given: Any, dtype: Any, sizes: list[int | None] | None) -> None:
    require(isinstance(given, torch.Tensor), f"{name} is a tensor")
    require(dtype is None or given.dtype == dtype, f"{name} is {dtype}, not {given.dtype}")
    if sizes is not None:
        fits = all(x is None or x == y for x, y in zip(sizes, given.shape, strict=False))
        require(fits and given.dim() == len(sizes), f"{name} has sizes {sizes}")


def insist(holds: Any, condition: str) -> None:
    """As `require`, but operators may have run, so no other variant can take over."""
    if not holds:
        raise ValueError(f"this graph holds only if {condition}")


def check_dtype(tensor: torch.Tensor, dtype: torch.dtype) -> None:
    insist(tensor.dtype == dtype, f"a tensor whose dtype the model reads is {dtype}")


def check_requires_grad(tensor: torch.Tensor, flag: bool) -> None:
    insist(tensor.requires_grad == flag, f"a tensor's requires_grad is {flag}")


def check_property(tensor: torch.Tensor, name: str, allowed: list[str]) -> None:
    """`allowed` has values as text. Of a device, only its type counts."""
    known = ("_base", "_is_view", "device", "grad", "layout", "retains_grad", "storage_offset")
    insist(name in known or name.startswith("is_"), f"{name} is a property of a tensor")
    value = tensor.device.type if name == "device" else getattr(tensor, name)
    actual = str(value() if callable(value) else value)
    insist(actual in allowed, f"a tensor's {name} is {' or '.join(allowed)}")


def check_grad_mode(flag: bool) -> None:
    require(torch.is_grad_enabled() == flag, f"torch.is_grad_enabled() is {flag}")


def check_inference_mode(flag: bool) -> None:
    if not torch.compiler.is_dynamo_compiling():  # It cannot ask.
        require(torch.is_inference_mode_enabled() == flag, f"inference mode is {flag}")


def check_no_autocast() -> None:
    for device in ("cpu", "cuda", "mps", "xpu"):
        require(not torch.is_autocast_enabled(device), "autocast is off")


def check_elements(tensor: torch.Tensor, saved: torch.Tensor) -> None:
    condition = "a tensor whose elements the model reads keeps them"
    insist(tensor.shape == saved.shape, condition)
    same = tensor.isclose(saved.to(tensor), rtol=0, atol=0, equal_nan=True).all()
    if torch.compiler.is_compiling():
        torch._assert_async(same, f"this graph holds only if {condition}")
    else:
        insist(tensor.is_meta or same, condition)


def check_dense(tensor: torch.Tensor, order: list[int]) -> None:
    insist(tensor.permute(order).is_contiguous(), "a tensor is laid out as in the example")


def check_strides(tensor: torch.Tensor, strides: list[int]) -> None:
    insist(list(tensor.stride()) == strides, "a tensor has the strides of the example")


def checkpointed(_preserves_rng: bool, _stops_early: bool) -> Any:
    """Marks what the original computes again for a backward pass. `gconv.load` does that too."""
    return contextlib.nullcontext()


def with_backward(results: list[Any], sources: list[Any], saved: list[Any], backward: Any) -> Any:
    """`backward` takes a gradient for each result and then `saved`, and gives the sources'."""
    rest = [each.detach() for each in (*results, *saved)]
    return WithBackward.apply(backward, len(sources), len(results), *sources, *rest)  # type: ignore[no-untyped-call]


class WithBackward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, backward: Any, sources: int, results: int, *tensors: Any) -> Any:
        context.stored = backward
        context.save_for_backward(*tensors[sources + results :])
        return tuple(each.detach() for each in tensors[sources : sources + results])

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        insist(not torch.is_grad_enabled(), "no gradient of a gradient is needed")
        operands = *gradients, *context.saved_tensors
        return None, None, None, *context.stored(*operands), *(None for _ in operands)


def refuse_backward(tensor: torch.Tensor, sources: list[torch.Tensor], reason: str) -> Any:
    """Gives the tensor, whose gradient the graph does not know."""
    if torch.is_grad_enabled() and any(each.requires_grad for each in (tensor, *sources)):
        return WithoutBackward.apply(reason, tensor, *sources)  # type: ignore[no-untyped-call]
    return tensor


class WithoutBackward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, reason: str, tensor: torch.Tensor, *sources: torch.Tensor) -> Any:
        context.reason = reason
        return tensor.detach()

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        raise RuntimeError(f"this graph cannot compute the model's gradient: {context.reason}")


def check_module(root: torch.nn.Module, training: bool | None = None) -> None:
    """Raise if the model was changed since `load` in a way that `forward` would ignore.

    `training` is the mode that every module must be in, if not the one that it was saved in.
    """
    owner = torch.nn.modules.module
    hooks = [*owner._global_forward_pre_hooks.values(), *owner._global_forward_hooks.values()]
    hooks += [*owner._global_backward_pre_hooks.values(), *owner._global_backward_hooks.values()]
    # torch's own, such as those of FlopCounterMode, only keep count.
    if not all(str(getattr(hook, "__module__", "")).startswith("torch.") for hook in hooks):
        raise RuntimeError(
            "this graph holds only if there is no global module hook: it calls no child"
        )
    traced = getattr(root, "_gconv_traced", None)
    if traced is not None:
        traced.check(root, training)


def remember_trace(root: Any, *, fixed_mode: bool) -> Any:
    """Note what `check_module` is to find. With `fixed_mode`, the training flags are among it."""
    modules = dict(root.named_modules())
    paths = {module: path for path, module in modules.items()}
    for path, module in modules.items():
        module._gconv_traced = Traced(path, module, fixed_mode)
        for name, child in module._modules.items():
            module._gconv_traced.children[name] = paths[child]
    first_names: dict[int, str] = {}
    for name, parameter in root.named_parameters(remove_duplicate=False):
        if first_names.setdefault(id(parameter), name) != name:
            root._gconv_traced.ties.append((first_names[id(parameter)], name))
    return root


class Traced:
    """One module as the graph has it."""

    def __init__(self, path: str, module: torch.nn.Module, fixed_mode: bool) -> None:
        members = vars(module) | module._parameters | module._buffers
        stored = members.keys() - vars(torch.nn.Module()).keys() - {"_extra_state", "_gconv_reads"}
        # A file that does not say what the trace read may depend on anything.
        read = set(vars(module).pop("_gconv_reads", [*stored, "_modules", "training"]))
        tensors = {name: members[name] for name in stored if torch.is_tensor(members[name])}
        registries = sorted(read & {"_buffers", "_modules", "_parameters"})
        plain = read - {*tensors, *module._modules, *registries, "forward", "training"}
        self.path = path
        self.training = module.training if fixed_mode and "training" in read else None
        self.tensors = {name: (each.dtype, list(each.shape)) for name, each in tensors.items()}
        self.attributes = {name: snapshot(getattr(module, name, None)) for name in sorted(plain)}
        self.registries = {name: list(getattr(module, name)) for name in registries}
        self.children: dict[str, str] = {}  # The path of each, by its name.
        self.ties: list[tuple[str, str]] = []

    def check(self, module: Any, training: bool | None) -> None:
        expected = self.training if training is None else training
        if self.training is not None and module.training != expected:
            self.refuse("training", f"is {expected}")
        for name, value in self.attributes.items():
            if not is_same(getattr(module, name, None), value):
                self.refuse(name, "keeps its value")
        for name, (dtype, sizes) in self.tensors.items():
            tensor = getattr(module, name, None)
            if tensor is None or tensor.dtype != dtype or list(tensor.shape) != sizes:
                self.refuse(name, f"stays {dtype}, with sizes {sizes}")
        for first, second in self.ties:
            if module.get_parameter(first) is not module.get_parameter(second):
                self.refuse(first, f"stays tied to self.{second}")
        for registry, names in self.registries.items():
            # A parametrization is a child that takes effect, since `forward` reads the weight.
            if [name for name in getattr(module, registry) if name != "parametrizations"] != names:
                self.refuse(registry, f"holds just {names}")
        for name, path in self.children.items():
            self.check_child(name, module._modules.get(name), path, training)

    def check_child(self, name: str, child: Any, path: str, training: bool | None) -> None:
        traced: Any = child._gconv_traced if isinstance(child, Group) else None
        if traced is None or traced.path != path:
            self.refuse(name, "is not replaced")
        hooks = [child._forward_pre_hooks, child._forward_hooks]
        hooks += [child._backward_pre_hooks, child._backward_hooks]
        if any(hooks) or "forward" in child.__dict__:
            self.refuse(name, "has no hook and no new forward, since it is never called")
        traced.check(child, training)

    def refuse(self, name: str, condition: str) -> None:
        member = f"self.{self.path}.{name}" if self.path else f"self.{name}"
        remedy = "Change the original model and save it again, or edit `forward`."
        raise RuntimeError(f"this graph holds only if {member} {condition}. {remedy}")


def snapshot(value: Any) -> Any:
    """A copy that a change to the value's containers leaves alone."""
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [snapshot(item) for item in value]
    return set(value) if isinstance(value, set) else value
