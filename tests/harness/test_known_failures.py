"""A known failure excuses one fault, and nothing that stands behind it."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from stand_ins import StandIn, entry_of

from gqa_harness.faults import FAULTS
from gqa_harness.faults.together import together
from gqa_harness.judge.outcome import Ran, Stopped
from gqa_harness.loading import catalogue
from gqa_harness.operators.base import exact_outputs
from gqa_harness.running import known
from gqa_harness.running.runner import Trial
from gqa_harness.worker.runtimes.buffers import FILL, UNWRITTEN

SHIPPED = [
    each for family in {file.stem for file in known.SHIPPED.rglob("*.yaml")} for each in known.shipped(family)
]
SHIPPED.sort(key=lambda listing: (listing.path, listing.line))
SEEDED = {fault.says: fault for fault in FAULTS}


def spoil(role, change, kept=False):
    """A fault in the first computed row, or the first old one, of each output of a role."""

    def fault(job, ran):
        outputs = dict(ran.outputs)
        for name, expected in job.call.expected().items():
            address = np.nonzero(expected.kept) if kept and expected.role == role else expected.address
            if expected.role == role and len(address[0]) and outputs[name].shape == expected.shape:
                outputs[name] = outputs[name].copy()
                row = expected.by_row(outputs[name])[tuple(axis[0] for axis in address)]
                row[...] = change(row)
        return replace(ran, outputs=outputs)

    return fault


def other(row):
    """Far from the right values, in any type."""
    return row ^ 5 if row.dtype.kind in "iu" else np.where(row.astype(float) > 0, -24, 24)


def unwritten(row):
    fill = UNWRITTEN.get(row.dtype.name, np.uint8(FILL))
    return np.full(row.shape, fill).view(row.dtype) if fill.itemsize == row.itemsize else np.nan


def cut_short(job, ran):
    caches = job.call.operator.caches
    return replace(
        ran, outputs={name: x[:, :, 1:] if name in caches else x for name, x in ran.outputs.items()}
    )


def seeded(*says):
    fault = together([SEEDED[each] for each in says])
    return lambda job, ran: replace(
        ran, outputs=exact_outputs(fault.attempt(job.call, None) or job.call.expected())
    )


def beyond_the_bound(times, role="output"):
    def fault(job, ran):
        expectations = job.call.expected()
        moved = {
            n: replace(e, values=e.values + times * e.bound)
            for n, e in expectations.items()
            if e.role == role
        }
        return replace(ran, outputs=ran.outputs | exact_outputs(moved))

    return fault


def damage(clause):
    return lambda job, ran: replace(ran, damaged=(*ran.damaged, clause))


WRONG_OUTPUT, WRONG_CACHE, OLD_ROWS = (
    spoil("output", other),
    spoil("cache", other),
    spoil("cache", other, kept=True),
)
NO_OUTPUT, STRAY_WRITE = spoil("output", unwritten), damage("wrote outside the buffer of output")
CHANGED_INPUT = damage("changed its input query")


def run(entry, listings, *faults, **told):
    def act(job, outputs):
        ran = Ran(outputs, **told)
        for fault in faults:
            ran = fault(job, ran)
        return ran

    return Trial(entry, diagnose=False).run(StandIn(act, TRAITS), listings)


TRAITS = {
    "sanitises",
    "masks_unmapped",
    "ort_checks",
    "checks_values",
    "checks_attributes",
    "takes_query_seqlens",
    "takes_qk_norm",
}


@pytest.fixture
def listed(write):
    return lambda *entries: known.load(
        write(
            "".join(f"- {{cases: mine, verdict: wrong, reason: Known., {each}}}\n" for each in entries),
            "known.yaml",
        )
    )


DECODE = entry_of(
    "past: [5], steps: [{new: [1]}], dtype: float32, attributes: {softcap: 1, local_window_size: 3}"
)


@pytest.mark.parametrize(
    ("keys", "faults", "excused"),
    [
        ("", [WRONG_OUTPUT, WRONG_CACHE], True),
        ("", [WRONG_OUTPUT, STRAY_WRITE], False),
        ("", [CHANGED_INPUT], False),
        ("", [NO_OUTPUT], False),
        ("", [OLD_ROWS], False),
        ("message: 'output: '", [WRONG_OUTPUT], True),
        ("message: 'output: '", [WRONG_OUTPUT, WRONG_CACHE], False),
        ("message: output", [WRONG_OUTPUT, STRAY_WRITE], False),
        ("message: ['output: ', 'present_']", [WRONG_OUTPUT, WRONG_CACHE], True),
        ("message: ['output: ', split the keys]", [WRONG_OUTPUT], False),
        ("message: wrote outside", [STRAY_WRITE], True),
        ("message: wrote outside", [STRAY_WRITE, CHANGED_INPUT], False),
        ("message: wrote outside", [STRAY_WRITE, WRONG_OUTPUT], False),
        ("message: had to stay", [OLD_ROWS], True),
        ("symptoms: ['output: ', unwritten]", [NO_OUTPUT], True),
        ("symptoms: ['output: ', unwritten]", [WRONG_OUTPUT], True),
        ("symptoms: [present_key is, present_value is]", [cut_short], True),
        ("symptoms: [present_key is, present_value is]", [cut_short, WRONG_OUTPUT], False),
        ("max_ratio: 2", [beyond_the_bound(1.5)], True),
        ("max_ratio: 2", [beyond_the_bound(2.5)], False),
        ("fault: softcap ignored", [seeded("softcap ignored")], True),
        ("fault: softcap ignored", [seeded("the window ignored")], False),
        ("fault: softcap ignored", [seeded("softcap ignored", "the window ignored")], False),
        ("fault: softcap ignored", [seeded("softcap ignored"), WRONG_CACHE], False),
        ("message: softcap ignored", [seeded("softcap ignored")], True),
    ],
)
def test_each_symptom_must_be_excused(listed, keys, faults, excused):
    result = run(DECODE, listed(keys), *faults)
    assert (result.verdict, result.known, result.fails_run) == ("wrong", excused, not excused)


@pytest.mark.parametrize(("change", "is_unwritten"), [(lambda row: 0xFF, False), (unwritten, True)])
def test_saturated_codes_are_not_called_unwritten(change, is_unwritten):
    entry = entry_of("past: [5], steps: [{new: [1]}], heads: {size: 32}, cache: {mode: growing, dtype: int4}")
    result = run(entry, [], spoil("cache", change))
    assert (result.verdict, "unwritten" in result.message) == ("wrong", is_unwritten)


def test_entries_excuse_together_and_the_rest_is_named(listed):
    both = listed("fault: softcap ignored", "fault: the window ignored", "message: wrote outside")
    faults = seeded("softcap ignored", "the window ignored"), STRAY_WRITE
    assert run(DECODE, both, *faults).known
    message = run(DECODE, both, *faults, CHANGED_INPUT).message
    assert "known.yaml:1 excuses a part of this, but not: the provider changed its input query" in message


def test_a_misread_input_combines_with_a_fault_of_the_kernel(listed):
    entry = entry_of(
        "past: [5], steps: [{new: [1]}], attributes: {softcap: 1, do_rotary: 1}, inputs: {position_ids: {}}"
    )

    def plainer(job, ran):
        inputs = {name: x for name, x in job.call.inputs.items() if name != "position_ids"}
        return Ran(
            exact_outputs(
                replace(job.call, inputs=inputs, attributes={**job.call.attributes, "softcap": 0}).expected()
            )
        )

    listings = listed("fault: softcap ignored", "fault: position_ids ignored")
    assert run(entry, listings, plainer).known
    assert not run(entry, listings[:1], plainer).known


def test_the_steps_after_a_known_failure_are_judged(listed):
    entry = entry_of("steps: [{new: [4]}, {new: [1]}, {new: [2]}]")

    def in_step(rows, fault):
        return lambda job, ran: fault(job, ran) if job.call.inputs["query"].shape[1] == rows else ran

    listings, first = (
        listed("symptoms: ['output: ', present_]"),
        [in_step(4, WRONG_OUTPUT), in_step(4, WRONG_CACHE)],
    )
    alone, followed = run(entry, listings, *first), run(entry, listings, *first, in_step(2, STRAY_WRITE))
    assert (alone.known, alone.step) == (True, 1)
    assert (followed.known, followed.step) == (False, 3)


def test_an_entry_with_a_fault_is_stale_only_where_the_fault_would_show(listed):
    listings = listed("fault: the window ignored")
    assert run(DECODE, listings).stale_known
    assert not run(entry_of("steps: [{new: [3]}], attributes: {local_window_size: 3}"), listings).stale_known


def test_a_shipped_entry_excuses_only_the_catalogue(write):
    (entry,) = catalogue.load(catalogue.BUNDLED / "regressions/portable.yaml", ["two-keys[softcap]"])
    (copy,) = catalogue.load(write(catalogue.dump(entry.case)))
    listings, fault = known.shipped("ort-webgpu"), seeded("softcap ignored")
    assert run(entry, listings, fault).known
    assert run(entry, listings).stale_known
    mine = run(copy, listings, fault)
    assert mine.fails_run
    assert "resembles the known failure at ort-webgpu.yaml" in mine.message
    assert "softcap is ignored" in mine.message
    assert "resembles" not in run(copy, listings, WRONG_OUTPUT).message
    assert not run(copy, listings).fails_run


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ("providers: [ort_cpu]", "no provider is called 'ort_cpu'; did you mean 'ort-cpu'?"),
        ("providers: [ort-cpu, 'ort-cuda:flsh']", "did you mean 'ort-cuda:flash'?"),
        ("providers: ['ort_*']", "no provider is called"),
        ("providers: [backend]", "no provider is called"),
        ("kernels: [flash]", "no kernel is called 'flash'; did you mean 'FLASH_ATTENTION'?"),
        (
            "providers: ['ort-cuda*', 'backend:mine', 'kernel:m*'], kernels: [XQA, SEEN, function body]",
            None,
        ),
    ],
)
def test_a_name_that_can_match_nothing_is_reported(listed, keys, says):
    notes = known.inert(listed(keys), ["ort-cpu"], ["SEEN"])
    assert [says in note and "known.yaml:1: " in note for note in notes] == ([True] if says else [])


def test_the_shipped_names_can_all_match():
    assert known.inert(SHIPPED, [], []) == []


def imitations(failure, beside):
    """Faults of which one shows as the entry describes."""
    if failure.fault:  # some show only together with another of the same release
        return [seeded(failure.fault)] + [
            seeded(each.failure.fault, failure.fault)
            for each in beside
            if each.failure.releases == failure.releases and together([each.failure.seeded, failure.seeded])
        ]
    return [
        beyond_the_bound(1.3),
        WRONG_OUTPUT,
        spoil("output", lambda row: np.nan),
        spoil("output", lambda row: np.inf),
        spoil("lse", lambda row: np.inf),
        WRONG_CACHE,
        OLD_ROWS,
        cut_short,
        beyond_the_bound(1.3, "scores"),
        spoil("scores", other),
        spoil("scores", lambda row: np.maximum(row, np.finfo(np.float32).min)),
    ]


def stop(verdict, message):
    def fault(job, ran):
        raise Stopped(verdict, message, ran.backend)

    return fault


@pytest.mark.parametrize("listing", SHIPPED, ids=lambda listing: listing.place)
def test_a_second_fault_behind_a_shipped_entry_fails_the_run(bundled, listing):
    failure = listing.failure
    remark = "the backend split the keys 2 ways; OrtValue shape verification failed"
    told = {"backend": next(iter(failure.kernels), None), "remark": remark}
    # Its neighbours in the file must not excuse the second fault either.
    beside = [
        each
        for each in SHIPPED
        if each.path == listing.path and each.failure.fault and each.failure.providers == failure.providers
    ]
    covered = sorted(filter(failure.covers, bundled), key=lambda entry: (len(entry.features), entry.work))
    if "wrong" in failure.verdict:
        assert failure.fault or failure.symptoms or failure.message or failure.max_ratio < 20
        valid = [entry for entry in covered if not entry.case.expect and entry.work < 1e6] or covered
        tries = itertools.product(valid, imitations(failure, beside))
        entry, first = next(pair for pair in tries if run(pair[0], [listing, *beside], pair[1], **told).known)
        seconds, named = [CHANGED_INPUT], " ".join(failure.symptoms + failure.message)
        seconds += [] if "wrote outside" in named else [STRAY_WRITE]
        seconds += [] if "unwritten" in named else [NO_OUTPUT]
        seconds += [WRONG_OUTPUT] if failure.fault or failure.max_ratio < 20 else []
        outputs = Trial(entry).stage(0, None, frozenset()).expected
        if any(
            each.role == "cache" and len(each.values) and name not in named for name, each in outputs.items()
        ):
            seconds += [] if first is cut_short or "(codes)" in named else [WRONG_CACHE]
    elif "accepted" in failure.verdict:
        entry, first, seconds = covered[0], lambda job, ran: ran, [CHANGED_INPUT]
        seconds += [] if "wrote outside" in failure.symptoms else [STRAY_WRITE]
    else:
        entry, verdict = covered[0], failure.verdict[0]
        first, seconds = stop(verdict, " ".join(failure.message)), []
        assert not run(entry, [listing], stop(verdict, "something else"), **told).known
    assert run(entry, [listing, *beside], first, **told).known
    for second in seconds:
        result = run(entry, [listing, *beside], first, second, **told)
        assert not result.known, (entry.case.id, result.message)
