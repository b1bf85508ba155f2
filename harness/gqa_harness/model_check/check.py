"""One model on one provider: a pass with taps that is judged, and a pass without them."""

import copy
import functools
import math
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ..case_files.entry import Entry
from ..judge.outcome import FUNCTION_BODY, KERNEL, Executed, Ran, Stopped
from ..operators.base import Call
from ..operators.contrib import Contrib
from ..operators.mha import FOREIGN_TRAITS
from ..providers.hosted import Hosted
from ..worker import messages
from . import holding, recording
from .feeding import Feeder, Feeds, Progress
from .layers import Budget, LayerCheck
from .stepping import take_steps
from .tapping import Trace, effect_of, listed, lost_fusions
from .taps import Reading, Tap

PROGRESS_SECONDS = 5
MOST_KEPT_BYTES = 2**26
MANY_STEPS = 4  # beyond which the pass without taps shows its progress too


@dataclass
class ModelCheck:
    provider: Hosted
    feeder: Feeder
    dues: list[list[holding.Due]]  # of each layer
    reference: str
    tensor_file: Path  # for the first wrong call
    notes: list[str] = field(default_factory=list)
    stopped: bool = False  # the provider did not take every step
    caution: str = ""  # what the taps did, if the verdicts may not hold without them
    doubtful: bool = False  # something is amiss that cannot be put down to a node
    first_wrong: LayerCheck | None = None
    recorded: Entry | None = None  # its call, as a case

    def __post_init__(self) -> None:
        self.model = self.feeder.model
        presents = {cache.present for cache in self.feeder.caches.values()}
        self._plain = Trace(
            [name for name in self.model.outputs if name not in presents] or self.model.outputs
        )
        self._kept: list[tuple[int, Feeds, Ran, Progress | None, str]] = []
        self._begin(self.model.taps)
        self._uses = Counter(
            wire for node in self.model.proto.graph.node for wire in {*node.input, *node.output}
        )

    def _begin(self, taps: list[Tap]) -> None:
        budget, self._tapped, self._executed = Budget(), Trace(self._plain.outputs), dict[str, Executed]()
        self.layers = [
            LayerCheck(tap, self.reference, self.provider.pinned_backend, budget, copy.deepcopy(dues))
            for tap, dues in zip(taps, self.dues, strict=True)
        ]
        for layer in (layer for layer in self.layers if layer.dues):
            stated = holding.in_graph(self.model, layer.tap, self.feeder.hints)
            for due in layer.dues:
                layer.hold(due, stated)

    def progress(self, text: str) -> None:
        print(f"[{self.provider.name}] {text}", file=sys.stderr, flush=True)

    def run(self) -> None:
        which = ""
        try:
            self.progress("loading the model, with taps")
            take_steps(self.provider, self.feeder, self.model.outputs_with(self.model.taps), self._keep_step)
            self.progress("the same steps without taps")
            which = "without taps, "
            take_steps(self.provider, self.feeder, self.model.outputs, self._trace_step, self._judge_kept)
            which = "with its taps further out, "
            self._judge_fused()
        except Stopped as stop:
            self._judge_kept()
            self.stopped = True
            self.notes.append(f"{which}the model stopped {stop}")
            return
        effect = effect_of(self._tapped, self._plain)
        self.notes += filter(None, [effect.says])
        self.doubtful |= effect.grave
        self.caution = effect.says if effect.grave else ""

    def _judge_fused(self) -> None:
        """If the taps kept attention from being fused, takes the verdicts of wider ones."""
        lost, taps = lost_fusions(self._tapped, self._plain), [tap.wider for tap in self.model.taps]
        if not lost or self.first_wrong or all(tap.inputs == tap.wider.inputs for tap in self.model.taps):
            return
        self.progress("the same steps with the taps further out")
        self._begin(taps)
        take_steps(self.provider, self.feeder, self.model.outputs_with(taps), self._keep_step)
        self._judge_kept()
        if fused := lost - lost_fusions(self._tapped, self._plain):
            self.notes.append(
                f"judged as the runtime fuses it ({listed(fused)}), with the projections of Q, K and V"
            )

    def _trace_step(self, index: int, _: Feeds, ran: Ran) -> None:
        self._plain.add(ran)
        if self.feeder.steps > MANY_STEPS:
            self.progress(f"step {index + 1} of {self.feeder.steps}, without taps")

    def _keep_step(self, index: int, feeds: Feeds, ran: Ran) -> None:
        """Small steps wait, and are judged while the worker loads the model a second time."""
        self._tapped.add(ran)
        self._kept.append((index, feeds, ran, self.feeder.progress, self.provider.client.log))
        tensors = (x for _, fed, each, *_ in self._kept for x in (*fed.values(), *each.outputs.values()))
        if sum(x.nbytes for x in tensors) > MOST_KEPT_BYTES:
            self._judge_kept()

    def _judge_kept(self) -> None:
        while self._kept:
            self._judge_step(*self._kept.pop(0))

    def _judge_step(self, index: int, feeds: Feeds, ran: Ran, at: Progress | None, log: str) -> None:
        self._executed = {node.name: node for node in ran.executed} or self._executed
        # An output that shares a buffer has a name of its own, so each feed is here as it went in.
        step, unblamed = ran.outputs | feeds, set(ran.damaged)
        backends, shown = messages.backends_in(log), -math.inf
        for position, layer in enumerate(self.layers):
            if time.monotonic() - shown >= PROGRESS_SECONDS:
                shown = time.monotonic()
                self.progress(
                    f"step {index + 1} of {self.feeder.steps}, layer {position} of {len(self.layers)}"
                )
            tap, node = layer.tap, self._executed.get(layer.tap.alias)
            if tap.obstacle or (node and node.fallback):
                layer.skip(index + 1, tap.obstacle or f"the runtime placed it on {node and node.fallback}")
                continue
            own = [wire for wire in tap.inputs.values() if self._uses[wire] == 1]
            damaged = tuple(text for text in ran.damaged if any(text.endswith(f" {wire}") for wire in own))
            unblamed.difference_update(damaged)
            backend, remark = backends.get(tap.alias) or (self._backend(tap, node, ran), "")
            read = functools.partial(self._read, tap, step)
            call = layer.add(index + 1, read, Ran({}, backend, damaged, remark), at)
            if call and layer.failure and not self.first_wrong:
                self.first_wrong = layer
                self._record(tap, call)
        self.notes += [f"at step {index + 1} the provider {text}" for text in sorted(unblamed)]
        self.doubtful |= bool(unblamed)

    def _read(self, tap: Tap, step: Feeds) -> Reading:
        inputs = {role: self.model.tensor(wire, step) for role, wire in tap.inputs.items()}
        traits = self.provider.traits - (frozenset() if isinstance(tap.operator, Contrib) else FOREIGN_TRAITS)
        return tap.read(inputs, self._outputs(tap, step), traits, self.model.scope.opset)

    def _outputs(self, tap: Tap, step: Feeds) -> Feeds:
        """With the caches that the node updates in place and has no output for."""
        wires = {
            role: cache.present
            for role, past in tap.operator.caches.items()
            if (cache := self.feeder.caches.get(tap.inputs.get(past, ""))) and cache.tap is tap
        }
        return {role: step[wire] for role, wire in (wires | tap.outputs).items()}

    @staticmethod
    def _backend(tap: Tap, node: Executed | None, ran: Ran) -> str | None:
        if tap.operator.domain or not tap.is_operator:
            return None
        if node:
            return {tap.operator.name: KERNEL, FUNCTION_BODY: FUNCTION_BODY}.get(node.op)
        return ran.backend if ran.backend in (KERNEL, FUNCTION_BODY) else None

    def _record(self, tap: Tap, call: Call) -> None:
        if not tap.is_operator:
            self.notes.append(f"{tap.name} cannot be written as a case: no case holds {tap.form}")
            return
        model = self.model
        constants = frozenset(role for role, wire in tap.inputs.items() if wire in model.constants)
        shapes = (model.scope.known(name).shape for name in model.inputs)
        literal = all(shape is not None and all(isinstance(n, int) for n in shape) for shape in shapes)
        try:
            self.recorded = recording.record(
                call, constants, self.feeder.hints.shared, literal, self.tensor_file
            )
        except ValueError as error:
            self.notes.append(f"{tap.name} cannot be written as a case: {error}")
