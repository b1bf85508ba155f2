"""Running seeded faults against cases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gqa_references import Cache, Conventions, codes
from gqa_references.step import Array

from ..cases.catalogue import Entry
from ..faults import FAULTS, attempt
from ..faults.fault import Fault
from ..models.call import Call, Due
from ..models.job import Job
from ..providers.base import Identity, Ran, Stopped
from ..tensors import MEMORY_LIMIT_GIB
from .oracle import work
from .runner import Trial


def outputs_of(due: Due, job: Job) -> dict[str, Array]:
    """What a kernel returns that computes exactly `due`, and rounds once."""
    dtype = job.inputs["query"].dtype
    return {
        name: part.stored if isinstance(part, Cache) else codes.pack(part.due, dtype)
        for name, part in due.items()
    }


class Seeded:
    """A provider that is the reference with one fault. It is judged like any other."""

    name = family = "seeded"
    traits: frozenset[str] = frozenset()
    pinned_kernel: str | None = None

    def __init__(self, fault: Fault) -> None:
        self.fault = fault
        self.no_kernel: Mapping[str, str] = {}
        self.before: Call | None = None

    def start(self) -> Identity:
        return Identity({}, "", {})

    def run(self, job: Job, features: frozenset[str], first: bool) -> Ran:
        call = Call(job.op, job.inputs, job.attributes, Conventions())
        due, self.before = attempt(self.fault, call, None if first else self.before), call
        if due is None:  # no credit: only a difference in values counts as a catch
            raise Stopped("unsupported", "the fault does not apply")
        return Ran(outputs_of(due, job))

    def close(self) -> None: ...


@dataclass
class Audit:
    enough: int | None  # catches after which a fault is left alone in a dtype
    memory_limit: float = MEMORY_LIMIT_GIB
    # By fault and dtype, for those that apply to some case: the cases that catch it.
    catches: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    # Features that do not move a case's result.
    idle: list[tuple[Entry, str]] = field(default_factory=list)

    def add_all(
        self, entries: list[Entry], seed: int, check_idle: bool, progress: Callable[[str], None] = print
    ) -> None:
        for done, entry in enumerate(_varied_first(entries), 1):
            self._add(entry, seed, check_idle)
            if done % 500 == 0:
                progress(f"{done} of {len(entries)} cases")

    def _add(self, entry: Entry, seed: int, check_idle: bool) -> None:
        case = entry.case
        if "rejection" in entry.features or case.level == "advisory" or case.needs:
            return  # they judge no values, or fail no run
        trial = Trial(entry, seed, "numpy", self.memory_limit, shared=True, diagnose=False)
        for fault in (fault for fault in FAULTS if fault.applies(entry.features)):
            caught = self.catches.setdefault((fault.says, case.dtype), [])
            wanted = self.enough is None or len(caught) < self.enough
            probes = check_idle and fault.ignores and fault.ignores not in case.idle
            if not wanted and not probes:
                continue
            verdict = trial.run(Seeded(fault)).verdict
            if verdict == "wrong" and wanted:
                caught.append(case.id)
            elif verdict == "pass" and probes:
                self.idle.append((entry, fault.ignores))

    @property
    def missed(self) -> list[tuple[str, str]]:
        return [key for key, cases in self.catches.items() if not cases]


def _varied_first(entries: list[Entry]) -> list[Entry]:
    """The largest expansion of each written case, small cases first. They leave few faults for the rest."""
    by_work = sorted(entries, key=work)
    largest = {(entry.path, entry.line, entry.case.dtype): entry for entry in by_work}
    first = {entry.case.id for entry in largest.values()}
    return sorted(by_work, key=lambda entry: ("pairs" in entry.case.tags, entry.case.id not in first))
