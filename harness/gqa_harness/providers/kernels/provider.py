"""`kernel:MODULE:FUNCTION`, and the shipped kernels that are built on it."""

import functools
from collections.abc import Iterable
from dataclasses import replace

from gqa_references import ContractError

from ... import oracle
from ...case_files.abilities import Abilities
from ...cases.traits import WAIVED
from ...errors import DeclarationError, UserError
from ...features import DECLARATIONS, FEATURES
from ...judge.compare import compare, exactly
from ...judge.expected import Expectations
from ...judge.outcome import SUPPLIED, Ran, Stopped
from ...kernel import Kernel
from ...operators.base import exact_outputs
from ...worker.protocol import Request
from ...worker.runtimes.kernel import MISDECLARED
from ..base import Identity, Task
from ..choice import Choice, Settings
from ..hosted import Hosted
from . import scope
from .adapter import Adapter
from .shipped import LIBRARIES

# The traits that declarations bring
TRAITS = {"unmapped_blocks": "masks_unmapped", "lse": "returns_lse", "merge": "merges"}


class KernelProvider(Hosted):
    takes_models = False

    def start(self) -> Identity:
        asked = self.choice.settings.options.get("repeat_steps", "1")
        if not asked.isdecimal() or not int(asked):
            raise UserError(f"{self.name}: repeat_steps takes a whole number from 1, not {asked!r}")
        identity = super().start()
        declared = self.declare(self.description["declared"], self.description["arithmetic"])
        self.repeats = max(int(asked), 2 if "deterministic" in declared else 1)
        details = {
            "declared": ", ".join(name for name in DECLARATIONS if name in declared),
            "computed by the harness": ", ".join(
                name for name in FEATURES if name in self.abilities.supplied
            ),
            **({"runs of each step": str(self.repeats)} if self.repeats > 1 else {}),
        }
        return replace(identity, details=details | identity.details)

    def declare(self, features: Iterable[str], arithmetic: Iterable[str]) -> scope.Declared:
        self.declared = frozenset(features)
        # The harness reads the operator's inputs, so a kernel has no such ground for a refusal.
        self.traits = frozenset(
            {*WAIVED, *arithmetic, *(TRAITS[name] for name in TRAITS.keys() & self.declared)}
        )
        return self.declared

    @functools.cached_property
    def abilities(self) -> Abilities:
        if not self.description:
            self.start()
        limits = {
            name: range(*sizes["range"])
            if isinstance(sizes, dict)
            else tuple(tuple(size) if isinstance(size, list) else size for size in sizes)
            for name, sizes in self.description["limits"].items()
        }
        return scope.abilities_of(self.declared, limits, self.description["without"])

    def adapter(self, task: Task) -> Adapter:
        def call(request: Request) -> Ran:
            try:
                return self.client.run(request, self.gap_patterns(task.features))
            except Stopped as stopped:
                if str(stopped).startswith(MISDECLARED):
                    raise DeclarationError(f"{self.name}: {stopped}") from None
                raise

        dense = task.features.isdisjoint(("paged", "kernel"))
        padding = float(task.case.data.unused) if "nan_padding" in task.features else None
        return Adapter(self.declared, self.description["block_size"] if dense else None, padding, call)

    def run(self, task: Task) -> Ran:
        if not self.description:
            self.start()
        ran = self._once(task)
        return ran if self.repeats == 1 else self._worst_repeat(task, ran)

    def _once(self, task: Task) -> Ran:
        adapter = self.adapter(task)
        try:
            outputs = exact_outputs(task.call.expected(adapter))
        except ContractError as error:
            raise Stopped("unsupported", f"the inputs have no meaning for a kernel: {error}") from None
        gathered = "paged" not in self.declared and not task.features.isdisjoint(("paged", "kernel"))
        supplied = sorted(adapter.supplied | ({"paging"} if gathered else set()))
        label = self.config["function"] + (f"{SUPPLIED}{', '.join(supplied)}" if supplied else "")
        remarks = [f"the tensors were views, in the layout {adapter.layout}"] * (
            adapter.layout != "contiguous"
        )
        if adapter.padding is not None and "nan_padding" not in self.abilities.supplied:
            remarks += [f"unused rows held {adapter.padding}, which declaring finite_padding prevents"]
        ran = Ran(outputs, label, tuple(sorted(adapter.damaged)), "\n".join(remarks))
        return _wrong_despite(adapter.stopped, task, ran) if adapter.stopped else ran

    def _worst_repeat(self, task: Task, first: Ran) -> Ran:
        """A right kernel may sum in another order each time, so each run is held to the bound by itself."""
        worst, worst_ratio, expected, differing, damaged = first, 0.0, None, 0, set(first.damaged)
        for _ in range(self.repeats - 1):
            try:
                ran = self._once(task)
            except Stopped as stopped:
                return _wrong_despite(stopped, task, replace(worst, damaged=tuple(sorted(damaged))))
            damaged.update(ran.damaged)
            if all(ran.outputs[name].tobytes() == x.tobytes() for name, x in first.outputs.items()):
                continue
            if expected is None:
                expected = _expected(task)
                worst_ratio = compare(expected, first.outputs).ratio
            differing += compare(exactly(expected, first.outputs), ran.outputs).ratio > 1
            if (ratio := compare(expected, ran.outputs).ratio) > worst_ratio:
                worst, worst_ratio = ran, ratio
        remark = f"{differing} of {self.repeats - 1} repeats differed from the first run" * (differing > 0)
        if differing and "deterministic" in self.declared:
            damaged.add("changed its results from run to run, though it declares deterministic")
        remarks = "\n".join(filter(None, (worst.remark, remark)))
        return replace(worst, damaged=tuple(sorted(damaged)), remark=remarks)


def _expected(task: Task) -> Expectations:
    work = sum(oracle.work_of(problem) for problem in task.call.lower().problems)
    return task.call.expected(oracle.choose("auto", work))


def _wrong_despite(stopped: Stopped, task: Task, ran: Ran) -> Ran:
    """What the other calls of the step gave, if that is wrong. Otherwise the stop stands."""
    if not ran.damaged and compare(_expected(task), ran.outputs).ratio <= 1:
        raise stopped
    return replace(ran, remark=f"{ran.remark}\nanother call ended as {stopped.verdict}: {stopped}".strip())


def in_this_process(kernel: Kernel) -> KernelProvider:
    """It knows its abilities before it is started, which may need a GPU."""
    module, function = (str(getattr(kernel.function, name, "kernel")) for name in ("__module__", "__name__"))
    choice = Choice(f"kernel:{module}:{function}", "kernel", "", None, Settings(in_process=True))
    config = {"module": module, "function": function, "kernel": kernel}
    provider = KernelProvider(choice, family="kernel", runtime="kernel", remedy="", config=config)
    declared = provider.declare(kernel.features, kernel.arithmetic)
    provider.abilities = scope.abilities_of(declared, kernel.limits, kernel.without)
    return provider


def create(choice: Choice) -> Hosted:
    if library := LIBRARIES.get(choice.name.partition("@")[0]):
        module, _, function = library.function.partition(":")
        settings = replace(
            choice.settings,
            options={**choice.settings.options, **library.options},
            timeout=choice.settings.timeout + library.compile_seconds,
        )
        function = backend if (backend := settings.options.get("backend")) in library.backends else function
        return KernelProvider(
            replace(choice, settings=settings),
            family=choice.kind,
            runtime="kernel",
            remedy=library.remedy,
            config={"module": f".libraries.{module}", "function": function},
            package=library.package,
            companions=library.companions,
            oldest=library.oldest,
            gaps=library.gaps,
            environment=library.environment,
        )
    module, _, function = choice.variant.partition(":")
    if not (module and function):
        raise UserError(
            f"{choice.name}: name the module and the function, as in kernel:my_kernels:attention."
        )
    remedy = (
        "The module must be in the current folder or on PYTHONPATH, "
        "and the function must carry @gqa_harness.kernel.kernel(...)."
    )
    config = {"module": module, "function": function}
    return KernelProvider(choice, family=choice.kind, runtime="kernel", remedy=remedy, config=config)
