"""Runs the two sweeps of backward.cuh on each sequence, and hands their sums to gradients.py."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import noise, transfer
from ..engines.cache import Caching
from ..gradients import Gradients, SequenceGradients, Vectors
from ..pairs import KeySums, QuerySums, SideSums
from ..problem import Bounded, Problem
from .launch import DeviceProblem
from .pack import Pack
from .structs import BACKWARD_PRECISION, TYPES, BackwardArguments, DescribeArguments, Items, TensorView

HELD, WIDTH = 64, 128  # of backward.cuh
LEAST_VARIANCE, LEAST_WEIGHT = 1e-31, 1e-14  # below these, terms that count may have left a float's range


def takes(pack: Pack, problem: Problem) -> bool:
    """Whether the sweeps can find its gradients."""
    assert problem.dout is not None
    tensors = (
        problem.query,
        problem.dout,
        problem.key_pool.cells,
        (problem.value_pool or problem.key_pool).cells,
    )
    fits = all(x.itemsize <= 4 and x.shape[-1] <= WIDTH for x in tensors)
    return fits and "dbias" not in problem.gradients and pack.limits.sweep_bytes <= pack.shared_memory


class Described(NamedTuple):
    """What describe.cuh makes of a tensor."""

    rows: Vectors
    words: tuple[Tensor, Tensor]  # for each sweep
    products: Tensor  # with the tensor beside it: each row's sum of them, of their squares and fourth powers


class DeviceGradients:
    """Those of a problem whose forward pass gives the log-sum-exp."""

    def __init__(self, forward: DeviceProblem) -> None:
        self.forward, self.problem, device = forward, (problem := forward.problem), forward.pack.device
        assert problem.dout is not None
        self.dout = transfer.upload(problem.dout, device)
        self.sink = transfer.upload(
            np.full(problem.query.shape[1], -np.inf) if problem.sink is None else problem.sink, device
        )
        types = {x.dtype for x in (self.dout, *forward.inputs)}
        self.dtype = types.pop() if len(types) == 1 else torch.float32
        self.places = {}  # the integers of each `Query` and each `Key`, and the keys' blocks and rows
        for sequence in np.flatnonzero(problem.query_lengths).tolist():
            positions, slots = Caching().locate(problem, sequence)
            own = problem.first_positions[sequence] + np.arange(problem.query_lengths[sequence])
            first, end = (positions.searchsorted(x) for x in problem.limits(own))
            reaching = (x.searchsorted(np.arange(len(positions)), "right") for x in (end, first))
            arrays = [own, first, end], [positions, *reaching], np.divmod(slots, problem.block_size)
            if len(positions):
                self.places[sequence] = [transfer.upload(np.stack(x), device) for x in arrays]

    def run(self) -> None:
        """Enqueue the work on the current stream, after the forward pass."""
        self.whole = Gradients(torch, self.problem, self.forward.inputs[0], self.dout)
        self.doubt = self.sink.new_zeros((), dtype=torch.bool)
        for sequence, places in self.places.items():
            self._run_sequence(sequence, *places)
        self.arrays = dict(self.whole.arrays())
        for name in self.arrays.keys() - {"dsink"}:
            faint = self.whole.sums[name].variance < LEAST_VARIANCE
            self.doubt |= (faint & (self.whole.sizes[name] > 0)).any()

    def collect(self, keep: bool = False) -> dict[str, Bounded] | None:
        """None if floats were too narrow or too coarse for the noise."""
        return None if self.doubt else {name: transfer.bounded(*x, keep) for name, x in self.arrays.items()}

    def _run_sequence(self, sequence: int, of_queries: Tensor, of_keys: Tensor, slots: Tensor) -> None:
        problem, whole, every = self.problem, self.whole, slice(None)
        tokens = slice(*problem.query_starts[sequence : sequence + 2].tolist())
        given = whole.query, self.dout, *map(self.forward.expected, ("output", "lse"))
        q, dout, output, lse = (whole.own(x, tokens, every) for x in given)
        k, v = (pool[slots[0], slots[1]] for pool in self.forward.inputs[1:])
        balance = (k.double().square_().sum(0) + 1e-200) ** 0.25  # as in `bound.balanced`
        beside = balance.repeat_interleave(q.shape[2], 0), output.flatten(1, 2), 1 / balance, None
        described = list(map(self._describe, (q, dout, k, v), beside))
        part = SequenceGradients(whole, sequence, every, of_keys[0], *(x.rows for x in described))
        lse, (delta, delta_size, _) = lse.nan_to_num(neginf=0), described[1].products
        sink = (part.own(self.sink[None], slice(1)) - lse).exp()

        query_error, key_error = (x.products[2] ** 0.25 for x in described[::2])
        of_query = query_error * abs(problem.scale), *part.queries, part.sides["dv"].size
        query_terms = _terms([lse, delta], of_queries, [*of_query, *[0 * lse] * 4])
        key_terms = _terms([], of_keys, [key_error * whole.precision.qk_rounding, *part.keys, 0 * key_error])
        args = self._arguments(sequence)

        def sweep(keys_held: bool) -> tuple[Tensor, ...]:
            """Each kind of sums, as (field, KV head, head of the group, query or key)."""
            fields = [len(x._fields) for x in ((KeySums, SideSums, SideSums) if keys_held else (QuerySums,))]
            words = [x.words[keys_held] for x in described]
            args.queries, args.keys = (
                Items(a.data_ptr(), b.data_ptr(), own.data_ptr(), len(x), a.shape[1])
                for a, b, own, x in ((*words[:2], query_terms, q), (*words[2:], key_terms, k))
            )
            held = args.keys if keys_held else args.queries
            table = lse.new_zeros(sum(fields), *lse.shape[1:], held.padded, dtype=torch.float32)
            args.sums = table.data_ptr()
            self.forward.pack.enqueue("launch_sweep", args, keys_held, _type(self.dtype))
            self.doubt |= ~table.isfinite().all()
            return torch.split(torch.narrow(table, -1, 0, held.count).double(), fields)

        sums = QuerySums(*sweep(False)[0].movedim(-1, 1))
        self.doubt |= (((sums.mass + sink - 1).abs() > 0.01) & (sums.visible > 0)).any()
        errors = part.row_errors(every, sums, delta, delta_size, None)
        dq, dk, dv = (whole.zeros(*described[i].words[0].shape).swapaxes(0, 1) for i in (0, 2, 3))
        args.dq, args.dk, args.dv = (x.data_ptr() for x in (dq, dk, dv))
        found = torch.stack(errors[:4], -1).flatten(1, 2)  # the last fields of `Query`
        query_terms.view(torch.float32)[:, : len(q), -4:] = found.swapaxes(0, 1)
        both, *of_sides = sweep(True)

        part.add_queries(every, sums, errors, dq[: len(q), :, : k.shape[2]].reshape(q.shape))
        part.add_sink(sink, delta, -sink * delta, errors)
        part.key_sums = KeySums(*both)
        for side, table, gradient, x in zip(part.sides.values(), of_sides, (dk, dv), (k, v), strict=True):
            side.sums, side.gradient = SideSums(*table), gradient[: len(x), :, : x.shape[2]]
        part.finish()
        self.doubt |= ((side.sums.numbers.sum(1).T < LEAST_WEIGHT) & (side.gradient.norm(dim=-1) > 0)).any()

    def _describe(self, x: Tensor, beside: Tensor | None) -> Described:
        """x is (item, ..., channel), and `beside` broadcasts to (item, head, channel)."""
        rows = x.flatten(1, -2)
        count, heads, channels = rows.shape
        shape = heads, count + -count % HELD, WIDTH
        sums = x.new_empty(6, *x.shape[:-1], dtype=torch.float64)
        narrow = x.new_empty(shape, dtype=self.dtype)
        wide = narrow if self.dtype == torch.float32 else x.new_empty(shape, dtype=torch.int32)
        views = _view(rows), TensorView() if beside is None else _view(beside.expand(rows.shape))
        markers = noise.markers(torch, WIDTH, x.device)
        pointers = markers.data_ptr(), (narrow.data_ptr(), wide.data_ptr()), sums.data_ptr()
        sizes = count, shape[1], heads, channels, _type(self.dtype)
        self.forward.pack.enqueue("launch_describe", DescribeArguments(*views, *pointers, *sizes))
        mean = x.mean(0, dtype=torch.float32).double()
        return Described(Vectors(x, mean, sums[0], sums[1].sqrt(), sums[2]), (narrow, wide), sums[3:])

    def _arguments(self, sequence: int) -> BackwardArguments:
        problem, forward = self.problem, self.forward.args
        shared = "bias", "mask", "alibi", "heads", "scale", "softcap", *BACKWARD_PRECISION
        return BackwardArguments(
            **{name: getattr(forward, name) for name in shared},
            **self.whole.roundings._asdict(),
            first_token=problem.query_starts[sequence],
            key_length=problem.key_lengths[sequence],
            group=forward.heads // forward.kv_heads,
        )


def _type(dtype: torch.dtype) -> int:
    return TYPES.index(str(dtype).removeprefix("torch."))


def _view(x: Tensor) -> TensorView:
    return TensorView(x.data_ptr(), _type(x.dtype), tuple(stride * x.itemsize for stride in x.stride()))


def _terms(doubles: Sequence[Tensor], integers: Tensor, floats: Sequence[Tensor]) -> Tensor:
    """The structs `Query` or `Key`, as (head, padded item, word)."""
    last = torch.stack(list(floats), -1).flatten(1, -2).float().view(torch.int32)
    words = [integers.T.int()[:, None].expand(-1, last.shape[1], -1), last]
    if doubles:
        words.insert(0, torch.stack(list(doubles), -1).flatten(1, -2).view(torch.int32))
    joined = torch.cat([x.swapaxes(0, 1) for x in words], -1)
    return torch.nn.functional.pad(joined, (0, 0, 0, -len(last) % HELD)).contiguous()
