"""Writes into a traced module what PyTorch's autograd knows about it.

dlc differentiates the ops in `_PLAIN` itself, since the tests hold their gradients to PyTorch's.
For any other op, PyTorch's own formula is traced into the graph.
"""

import operator
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch
from torch.utils import _pytree

from ._errors import Error
from ._torch_trace import describe, is_float, node, stopped, with_gradients

aten = torch.ops.aten

#: Composite ops that stay whole. PyTorch differentiates the others by their parts.
_KEPT = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d conv1d conv2d conv3d
    dropout group_norm layer_norm linear log_softmax matmul max_pool1d max_pool2d max_pool3d
    scaled_dot_product_attention softmax upsample_bicubic2d upsample_bilinear2d upsample_linear1d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
"""
_MOVING = """
    _to_copy _unsafe_index _unsafe_view alias as_strided cat clone constant_pad_nd copy diagonal
    embedding expand flip gather im2col index index_select masked_fill permute pixel_shuffle
    pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d repeat replication_pad1d
    replication_pad2d replication_pad3d roll select select_scatter slice slice_scatter sort split
    split_with_sizes squeeze stack t topk transpose tril triu unbind unfold unsqueeze view where
"""
_COMPUTING = """
    _adaptive_avg_pool2d _adaptive_avg_pool3d _log_softmax _native_batch_norm_legit_no_training
    _softmax add addmm amax amin avg_pool2d avg_pool3d baddbmm bmm col2im convolution cos cumprod
    cumsum dot erf exp gelu grid_sampler_2d log max_pool2d_with_indices max_pool3d_with_indices
    mean mm mul mv native_dropout native_group_norm native_layer_norm neg nll_loss2d_forward
    nll_loss_forward prod relu rsqrt rsub scatter_add sigmoid silu sin sqrt sub sum tanh
"""
_PLAIN = {f"aten::{name}" for name in (_KEPT + _MOVING + _COMPUTING).split()}
_READS_NO_VALUE = re.compile(r"_like$|::new_|::bernoulli$")


def _name_of(op: Any) -> str:
    return op._schema.name if hasattr(op, "_schema") else ""


def source_of(call: Any) -> str:
    """The module that made this call, and the line."""
    name, kind = [("", "Module"), *(call.meta.get("nn_module_stack") or {}).values()][-1]
    lines = re.findall(r'File "(.*)", line (\d+)', call.meta.get("stack_trace") or "")
    line = f" at {lines[-1][0]}:{lines[-1][1]}" if lines else ""
    return describe(name, str(kind).rpartition(".")[2]) + line


def _calls(traced: Any, has_gradients: bool = True) -> Iterator[tuple[Any, bool]]:
    """Each node in the order of a run, and whether autograd is on there."""
    for call in list(traced.graph.nodes):
        is_switch = call.target is torch.ops.higher_order.wrap_with_set_grad_enabled
        for part in call.all_input_nodes:
            inner = getattr(traced, part.target) if part.op == "get_attr" else None
            if isinstance(inner, torch.fx.GraphModule):
                yield from _calls(inner, call.args[0] if is_switch else has_gradients)
        yield call, has_gradients


def _requires_grad(call: Any) -> bool:
    return bool(getattr(call.meta.get("tensor_meta"), "requires_grad", False))


def _storage(call: Any) -> int | None:
    value = call.meta.get("val")
    return value.untyped_storage()._cdata if isinstance(value, torch.Tensor) else None


def _overwritten_by(call: Any) -> Any:
    if not _name_of(call.target) or call.target is aten.detach_.default:
        return None
    parameters = call.target._schema.arguments
    given = dict(zip((each.name for each in parameters), call.args, strict=False)) | call.kwargs
    written = (given.get(x.name) for x in parameters if x.alias_info and x.alias_info.is_write)
    return next((x for x in written if isinstance(x, torch.fx.Node)), None)


def _cuts_gradient(call: Any) -> bool:
    """Whether its result has no gradient, though an operand has."""
    if call.op != "call_function" or call.target is operator.getitem:
        return False
    results = [call] if "tensor_meta" in call.meta else call.users
    floats = [each for each in results if is_float(each.meta.get("val"))]
    return bool(_name_of(call.target) and floats and not any(map(_requires_grad, floats)))


def _stop_gradients(traced: Any, parameters: Collection[str]) -> None:
    """Puts a StopGradient where `detach`, `no_grad` and their like have cut the tape."""
    calls = list(_calls(traced))
    weights = {_storage(call) for call, _ in calls if call.name in parameters}
    # By storage, its detached views. A StopGradient is a copy, so a write would not reach them.
    detached: dict[int | None, set[Any]] = {}
    stale: set[Any] = set()
    for call, has_gradients in calls:
        target = _overwritten_by(call)
        if target and (
            _storage(target) in weights
            or target in detached.get(_storage(target), ())
            or (_requires_grad(target) and not has_gradients)
        ):
            raise Error(
                f"{source_of(call)} changes a parameter, or a tensor behind autograd's back, "
                f"in place ({call.target})"
            )
        if stale.intersection(call.all_input_nodes):
            raise Error(f"{source_of(call)} reads a detached tensor whose source changed in place")
        stale |= detached.get(_storage(target), set()) if target else set()
        is_cut = _cuts_gradient(call) or (not has_gradients and _name_of(call.target))
        cut = [
            x
            for x in call.all_input_nodes
            if is_cut and x is not target and is_float(x.meta.get("val"))
            if _requires_grad(x) or call.target is aten.detach_.default
        ]
        views = detached.setdefault(_storage(call), set())
        if _storage(call) and any(
            _storage(x) == _storage(call) and (x in cut or x in views) for x in call.all_input_nodes
        ):
            views.add(call)
        with call.graph.inserting_before(call):
            for x in cut:
                call.replace_input_with(x, call.graph.call_function(stopped, (x,)))
        if call.target is aten.detach_.default:
            call.target = aten.detach.default
    _recompile(traced)


def _recompile(traced: Any) -> None:
    for each in traced.modules():
        each.recompile()


def _embedding(table: Any, ids: Any, padding: int = -1, by_count: bool = False, *_: Any) -> Any:
    rows = aten.embedding.default(table, ids)
    return rows if padding < 0 else torch.where((ids == padding)[..., None], stopped(rows), rows)


def _by_autograd(op: Any, trained: list[int], source: str) -> Callable[..., Any]:
    """`op`, with PyTorch's gradients for those of its flattened arguments."""

    def traced(*arguments: Any, **named: Any) -> Any:
        leaves, form = _pytree.tree_flatten((arguments, named))
        inputs = [leaves[place] for place in trained]
        with torch.enable_grad():
            for place in trained:
                leaves[place] = leaves[place].detach().requires_grad_()
            arguments, named = _pytree.tree_unflatten(leaves, form)
            outputs, form = _pytree.tree_flatten(op(*arguments, **named))
        places = [i for i, y in enumerate(outputs) if is_float(y) and y.requires_grad]
        ends, starts = [outputs[i] for i in places], [leaves[i] for i in trained]

        def backward(seeds: list[Any]) -> Any:
            gradients = torch.autograd.grad(ends, starts, seeds, allow_unused=True)
            if all(each is None for each in gradients):
                raise Error(f"{source} needs the gradient of {op}, which a trace does not give")
            return gradients

        results = with_gradients([y.detach() for y in ends], inputs, backward) if ends else []
        for place, y in zip(places, results, strict=True):
            outputs[place] = y
        return _pytree.tree_unflatten(outputs, form)

    return traced


def _is_plain(call: Any) -> bool:
    op = call.target
    if op in (aten.div.Tensor, aten.div.Scalar, aten.pow.Tensor_Scalar):
        return True
    name = _name_of(op)
    return not name or name in _PLAIN or name.startswith("onnx_symbolic::")


def _spell_out(traced: Any, trained: set[Any]) -> None:
    """Follows the gradients from the nodes in `trained`, which grows."""
    for call in list(traced.graph.nodes):
        leaves = _pytree.tree_leaves((call.args, call.kwargs))
        sources = [i for i, x in enumerate(leaves) if isinstance(x, torch.fx.Node) and x in trained]
        is_stop = "StopGradient" in call.args[1:2] or _READS_NO_VALUE.search(_name_of(call.target))
        if (
            not sources
            or is_stop
            or not any(map(is_float, _pytree.tree_leaves(call.meta.get("val"))))
        ):
            continue
        trained.add(call)
        for part in call.all_input_nodes:
            inner = getattr(traced, part.target) if part.op == "get_attr" else None
            if isinstance(inner, torch.fx.GraphModule):
                arguments = inner.graph.find_nodes(op="placeholder")
                _spell_out(inner, {x for x in arguments if is_float(x.meta.get("val"))})
        if call.target is aten.embedding.default:
            if call.args[3:4] == (True,):
                raise Error(f"{source_of(call)} has scale_grad_by_freq, which is not supported")
            call.target = _embedding
        elif not _is_plain(call):
            call.target = _by_autograd(call.target, sources, source_of(call))


def _mark_updates(program: Any) -> None:
    """The exporter drops the new values of buffers, unless an output seems to need them."""
    (output,) = program.graph.find_nodes(op="output")
    values, specs = list(output.args[0]), program.graph_signature.output_specs
    updates = {
        spec.target: value
        for spec, value in zip(specs, values, strict=True)
        if spec.kind.name == "BUFFER_MUTATION"
    }
    if not updates:
        return
    first = [spec.kind.name for spec in specs].index("USER_OUTPUT")
    with program.graph.inserting_before(output):
        marked = program.graph.call_function(_with_updates, (values[first], updates))
    marked.meta, specs[first].arg.name = dict(values[first].meta), marked.name
    output.args = ((*values[:first], marked, *values[first + 1 :]),)


def _with_updates(y: Any, updates: dict[str, Any]) -> Any:
    return node("Updates", [y, *updates.values()], [y], buffers=list(updates))[0]


def _decompositions() -> dict[Any, Any]:
    """Those of the composite ops, and of batch-norm where no layer of the module stands for it."""
    composites = torch.export.default_decompositions().materialize()
    norms = [aten._native_batch_norm_legit, aten._native_batch_norm_legit_functional]
    return {
        op: decomposition
        for op, decomposition in composites.items()
        if _name_of(op).startswith("aten::")
        and _name_of(op) not in _PLAIN
        and op.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)
    } | dict[Any, Any](torch._decomp.get_decompositions(norms))


def with_autograd(program: Any, frozen: Collection[str]) -> Any:
    """A program like this traced one, whose ONNX form has the gradients that PyTorch gives it."""
    _stop_gradients(program.graph_module, program.graph_signature.inputs_to_parameters)
    program = program.run_decompositions(_decompositions())
    parameters = program.graph_signature.inputs_to_parameters
    trained = {
        x
        for x in program.graph.find_nodes(op="placeholder")
        if x.name in parameters and parameters[x.name] not in frozen
    }
    _spell_out(program.graph_module, trained)
    _mark_updates(program)
    _recompile(program.graph_module)
    return program
