"""Judge every attention layer of a real model on the inputs that it really gets."""

import argparse
import contextlib
import re
import shlex
import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from .. import providers, signals
from ..case_files import saving
from ..errors import UserError
from ..model_check import holding, prompts, summary
from ..model_check.check import ModelCheck
from ..model_check.feeding import Feeder, Feeds
from ..model_check.model import TappedModel
from ..model_check.stepping import hosting
from ..models import folder
from ..operators.base import Hints
from ..plugin.options import REPEAT_DIR, add_trial_options, seed, settings_of
from ..providers import ranges
from ..report import files
from ..report.table import tabulate
from ..trials import requiring
from ..trials.results import ProviderInfo, Run
from ..worker import messages

WRONG, INTERRUPTED, STOPPED = 1, 2, 4


def count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**24:
        raise argparse.ArgumentTypeError("must be a whole number from 1")
    return int(text)


def ids(text: str) -> list[int]:
    return [int(word) for word in text.replace(",", " ").split()]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, prompt = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("model", type=Path, metavar="MODEL", help="an .onnx file, or a folder such as genai's builder writes")
    add(
        "--config",
        type=Path,
        metavar="FILE",
        help="the source model's config.json (default: that in the folder)",
    )
    add("--provider", action="append", default=[], metavar="NAME", help="repeats (default: ort-cpu)")
    add(
        "--report-dir", type=Path, default=Path("reports/check"), metavar="DIR", help="default: reports/check"
    )
    prompt(
        "--length",
        type=count,
        metavar="N",
        help="of a prompt of random tokens (default: 37, or past the window)",
    )
    prompt("--tokens", type=ids, metavar="ID,ID,...", help="the prompt, as token ids")
    prompt("--prompt", metavar="TEXT", help="the prompt, as text")
    prompt("--inputs", type=Path, action="append", metavar="FILE.npz", help="the inputs of a step; repeats")
    add("--tokenizer", type=Path, metavar="FILE", help="default: the tokenizer.json beside the model")
    add("--decodes", type=seed, metavar="N", help="steps after the prompt (default: 3, or 0 with --inputs)")
    add("--shared", action="store_true", help="bind one buffer as past and present")
    add("--head-size", type=count, metavar="N", help="if the model leaves it open")
    add(
        "--block-size",
        type=count,
        default=256,
        metavar="N",
        help="if the model leaves it open (default: 256)",
    )
    add("--save-case", type=Path, metavar="FILE.yaml", help="write the first wrong call as a case")
    add_trial_options(add)
    for action in parser._actions:
        if action.dest == "step_timeout":  # the first step also loads the weights
            action.default, action.help = 600, "for each step (default: 600)"


@dataclass
class ExportPart:
    """One model of an export."""

    feeder: Feeder
    dues: list[list[holding.Due]]
    unheld: str | None  # why its layers are not held to the source; None if it is not the one that would be
    by_default: bool  # we chose its prompt
    checks: list[ModelCheck] = field(default_factory=list)


def main(args: argparse.Namespace) -> int:
    if args.save_case:
        saving.claim(args.save_case, "--save-case", tensors=1)
    if args.tokenizer and args.prompt is None:
        raise UserError("--tokenizer is for --prompt")
    files.set_aside(args.report_dir)
    parts, unjudged = _parts(args)
    if not parts:
        print(*unjudged, sep="\n")
        return requiring.UNPROVEN
    with contextlib.ExitStack() as stack:
        scratch, checks = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            list[tuple[ModelCheck, ProviderInfo]](),
        )
        started = datetime.now(UTC).isoformat(timespec="seconds")
        run = Run(started=started, seed=args.seed, providers=[], results=[])
        for name in ranges.expand(args.provider or ["ort-cpu"]):
            provider = hosting(
                stack.enter_context(contextlib.closing(providers.create(name, settings_of(args))))
            )
            run.providers.append(ProviderInfo(name=name, **vars(provider.start())))
            for part in parts:
                check = ModelCheck(
                    provider, part.feeder, part.dues, args.reference, scratch / f"{len(checks)}.npz"
                )
                part.checks.append(check)
                checks.append((check, run.providers[-1]))
        interrupted = False
        for check, info in checks:
            try:
                check.run()
            except KeyboardInterrupt:
                interrupted = True
            try:
                print(f"{check.model.path.name} on " * (len(parts) > 1), end="")
                _add(run, check, info, args, hurry=interrupted)
            except KeyboardInterrupt:
                interrupted = True
                _add(run, check, info, args, hurry=True)
            check.provider.close()  # frees the weights
            if interrupted:
                break
        signals.ending()
        run.complete = not interrupted and not any(check.stopped for check, _ in checks)
        # Each node must be proved. One that ran as a function body is, as long as a kernel ran somewhere.
        gaps = any(result.verdict == "unsupported" or result.warning for result in run.results)
        run.unproven = gaps or bool(unjudged) or any(check.doubtful for check, _ in checks)
        run.unproven |= not tabulate(run).proven
        run.unproven |= any(part.by_default and any(summary.unreached(part.checks)) for part in parts)
        if run.results or interrupted:
            _report(run, parts, unjudged, args.report_dir)
        if args.save_case:
            _save_case([check for check, _ in checks], args.save_case)
    if any(result.fails_run for result in run.results):
        return WRONG
    if not run.complete:
        return INTERRUPTED if interrupted else STOPPED
    return requiring.UNPROVEN if run.unproven else 0


def _parts(args: argparse.Namespace) -> tuple[list[ExportPart], list[str]]:
    """Those that can be judged, and a note on each piece of attention that cannot."""
    export, parts = folder.locate(args.model), []
    model = TappedModel(export.model, export.genai)
    unjudged = [*summary.unjudged(model)]
    if model.judged:
        hints = Hints(args.head_size or export.genai.model.decoder.head_size, args.block_size, args.shared)
        dues, unheld = holding.dues_of(model, args.config or export.source, named=bool(args.config))
        given = _given_steps(model, args)
        masked = [due.settings.get("window") for own in dues for due in own if due.causal]
        steps = given or prompts.reaching(model, hints, masked, args.seed)
        decodes = 0 if args.inputs and args.decodes is None else args.decodes
        parts.append(ExportPart(Feeder(model, steps, decodes, hints, args.seed), dues, unheld, not given))
    for path in export.others:  # the options are not meant for these
        other = TappedModel(path, prefix=f"{path.name}: ")
        unjudged += summary.unjudged(other)
        try:
            if other.judged:
                feeder = Feeder(
                    other, prompts.reaching(other, Hints(), [], args.seed), None, Hints(), args.seed
                )
                feeder.feeds(0)
                parts.append(ExportPart(feeder, [[] for _ in other.taps], None, True))
        except UserError as error:
            unjudged.append(f"not judged: {path.name}, which needs a check of its own: {error}")
    if not (parts or unjudged):
        raise UserError(
            f"{export.model} has no attention: no node of it, and no Softmax between two products"
        )
    return parts, unjudged


def _given_steps(model: TappedModel, args: argparse.Namespace) -> list[Feeds]:
    if args.inputs:
        return [prompts.from_file(path) for path in args.inputs]
    if args.prompt is not None:
        return [prompts.from_text(model, args.prompt, args.tokenizer)]
    if args.tokens is not None:
        return [prompts.from_tokens(model, args.tokens)]
    return [prompts.made_up(model, args.length, args.seed)] if args.length else []


def _add(run: Run, check: ModelCheck, info: ProviderInfo, args: argparse.Namespace, hurry: bool) -> None:
    results = summary.results_of(check, info, None if hurry else args.memory_limit)
    for result in results:
        result.command = _command(args, info.name)
        result.next = [
            ("Write the first wrong call as a case", f"{result.command} --save-case bug.yaml")
        ] * bool(result.fails_run and result.step)
    print(*summary.lines_of(check, info, results), sep="\n", flush=True)
    if doubt := results and requiring.unproven(info, results):
        print(f"  {doubt}")
    run.results += results
    run.notes += [f"{info.name}: {note}" for note in check.notes]


def _report(run: Run, parts: list[ExportPart], unjudged: list[str], report_dir: Path) -> None:
    notes = list(unjudged)
    for part in parts:
        advice = (
            "No prompt that we could choose reaches it"
            if part.by_default
            else "A longer prompt would test it"
        )
        notes += [f"{what}. {advice}" for what in summary.unreached(part.checks)]
        if part.unheld is not None:
            notes += [part.unheld] if part.unheld else summary.held(part.checks)
        run.cases |= summary.cases_of(part.checks)
    print(*notes, sep="\n", end="\n" * bool(notes))
    run.notes += notes
    files.write(run, report_dir)
    print(f"report{'' if run.complete else ' (incomplete)'}: {report_dir / files.PAGE}")


def _command(args: argparse.Namespace, provider: str) -> str:
    """Every option that bears on the result."""
    add_arguments(parser := argparse.ArgumentParser())
    model = f"./{args.model}" if str(args.model).startswith("-") else str(args.model)
    words = ["gqa-harness", "check", model, "--provider", provider]
    for name, value in vars(args).items():
        if name in ("command", "model", "provider", "report_dir", "save_case"):
            continue
        flag, values = f"--{name.replace('_', '-')}", value if isinstance(value, list) else [value]
        if name == "tokens" and value:
            values = [",".join(map(str, value))]
        if value != parser.get_default(name):
            words += [flag if each is True else f"{flag}={each}" for each in values]
    return messages.encodable(shlex.join([*words, "--report-dir", REPEAT_DIR]))


def _save_case(checks: list[ModelCheck], path: Path) -> None:
    check = next((check for check in checks if check.recorded), None)
    if not (check and check.recorded and check.first_wrong and check.first_wrong.failure):
        print(f"{path} was not written, as no wrong call was recorded")
        return
    name = re.sub(r"[^\w.]+", "-", path.stem).strip("-")[:100] or "recorded"
    node, step = check.first_wrong.tap.name, check.first_wrong.failure.step
    why = f"{node} at step {step}, wrong on {check.provider.name}."
    saving.save([check.recorded.case.model_copy(update={"id": name, "why": why})], path, "--save-case")
    print(f"case: {path}")
