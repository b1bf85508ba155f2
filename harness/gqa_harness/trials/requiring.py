"""A run must have proved something, and not only have found nothing wrong. `--require` says what."""

from collections.abc import Collection, Iterable, Sequence

from ..cases.document import nearest
from ..errors import UserError
from ..features import FEATURES
from ..operators import OPERATORS
from .results import CaseResult, ProviderInfo, Run

ANY = "any"
UNPROVEN = 5  # the exit status; pytest gives it to a run without tests


def unproven(provider: ProviderInfo, results: Collection[CaseResult]) -> str:
    """A note if the provider's results neither fail the run nor prove anything."""
    if any(result.proves or result.fails_run for result in results):
        return ""
    passes = [result for result in results if result.verdict == "pass"]
    if not passes and any(result.known for result in results):  # it has shown that the faults are as listed
        return ""
    example = next(iter(passes or results or provider.unsupported().values()), None)
    why = f"for example, {example.case} {_doubt(example, ANY, [])}" if example else "no case was run"
    return f"nothing was proved on {provider.name}; {why}"


def parse(options: Iterable[str]) -> list[str]:
    valid = [ANY, *FEATURES, *(operator.marker for operator in OPERATORS.values())]
    names = [name.strip().lower() for option in options for name in option.split(",")]
    for name in names:
        if name not in valid:
            raise UserError(f"--require: no feature is called {name!r}; {nearest(name, valid)}")
    return list(dict.fromkeys(names))


def unmet(run: Run, providers: Sequence[str], required: Sequence[str]) -> list[str]:
    """A note for each provider and required feature that no judged case has."""
    notes = []
    for provider in providers:
        results = [result for result in run.results if result.provider == provider]
        info = next((info for info in run.providers if info.name == provider), ProviderInfo(name=provider))
        for name in required:
            if name in info.supplied:
                notes.append(f"--require: {provider} judged no case with {name}; the harness computes it")
                continue
            having = [result for result in results if name in (ANY, *run.cases[result.case].features)]
            doubts = [_doubt(result, name, run.cases[result.case].features) for result in having]
            if all(doubts):
                examples = [f"{result.case} {doubt}" for result, doubt in zip(having, doubts, strict=True)]
                examples += [
                    f"such a case is unsupported: {x.why}"
                    for x in info.left_out
                    if name in (ANY, *x.features)
                ]
                why = f"for example, {examples[0]}" if examples else "no such case was run"
                what = "no case" if name == ANY else f"no case with {name}"
                notes.append(f"--require: {provider} judged {what}; {why}")
    return notes


def _doubt(result: CaseResult, name: str, features: list[str]) -> str:
    """Why the result is no proof that the feature was tested."""
    if result.verdict == "unsupported":
        return f"is unsupported: {result.message.partition(chr(10))[0]}"
    if result.by_body:
        return "ran the function body, and no kernel"
    if result.verdict == "pass" and result.warning:
        return f"is weak: {result.warning}"
    if result.advisory:
        return "is advisory, so it cannot fail"
    if "rejection" in features and name not in (ANY, "rejection"):
        return "only has to be refused"
    return ""
