"""`cases_for`: the catalogue in a user's own pytest suite."""

from dataclasses import dataclass, field

import pytest

from ..case_files import catalogue
from ..case_files.entry import Entry
from ..case_files.markers import by_markers
from ..kernel import Kernel
from ..providers.kernels.provider import KernelProvider, in_this_process
from ..trials.results import FAILING
from ..trials.runner import Trial, declined


@dataclass(frozen=True)
class KernelCase:
    """One case of the catalogue, for one kernel. `str` gives its id."""

    id: str
    features: frozenset[str] = field(repr=False)
    _entry: Entry = field(repr=False, compare=False)
    _provider: KernelProvider = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.id

    def check(self, seed: int = 0) -> None:
        """Run the kernel in this process. Raises AssertionError, or what the kernel itself raised.

        The test is skipped if the kernel raises NotImplementedError.
        """
        __tracebackhide__ = True
        self._provider.start()
        result = Trial(self._entry, seed, spare_core=False).run(self._provider)
        if result.verdict == "unsupported":
            pytest.skip(f"unsupported: {result.message}")
        if result.fails_run:
            told = f"{self.id}: {result.told()}\nwhy this case: {self._entry.case.why}".removesuffix(
                "\nwhy this case: "
            )
            raise self._provider.client.error_behind(result.verdict, told) or AssertionError(told)
        if result.verdict in FAILING:
            pytest.xfail(f"{result.verdict}, advisory: {result.message}")


def cases_for(kernel: Kernel, markers: str = "") -> list[KernelCase]:
    """The cases that a `@kernel` function takes, to give to `pytest.mark.parametrize` with `ids=str`.

    `markers` is an expression as for `-m`, such as "smoke". By default they are the default tier.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError("kernel must be a function that carries @gqa_harness.kernel.kernel(...)")
    provider, selects = in_this_process(kernel), by_markers(markers)
    files = [file for file in catalogue.files_in(catalogue.BUNDLED) if not catalogue.is_retired(file)]
    entries = (
        each for file in files for each in catalogue.from_catalogue(file, (), provider.abilities, selects)
    )
    cases = [KernelCase(e.case.id, e.features, e, provider) for e in entries if not declined(e, provider)]
    if not cases:  # pytest would skip the test, and stay green
        raise ValueError(f"markers={markers!r} selects no case that the kernel takes")
    return cases
