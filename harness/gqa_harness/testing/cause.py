"""The diagnosis of a user's wrong output."""

import contextlib
from collections.abc import Mapping

from gqa_references import Problem
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.problem import Array

from ..diagnosing.diagnosis import diagnose
from ..faults.fault import NONSENSE, Fault, Sample
from ..features import features_of
from ..judge.expected import Expectations
from .expecting import expectations_of


def cause_of(
    problem: Problem, right: Expectations, outputs: Mapping[str, Array], unjudged: Mapping[str, Array]
) -> str:
    def attempt(fault: Fault, sample: Sample) -> Expectations | None:
        with contextlib.suppress(*NONSENSE):
            if isinstance(fault.how, NumpyEngine):  # the others misread an operator's inputs
                return expectations_of(problem, fault.engine(sample).run(problem), outputs, unjudged)
        return None

    return diagnose(features_for_faults(problem), problem, attempt, right, outputs)


def features_for_faults(problem: Problem) -> frozenset[str]:
    """Scales of unequal width cannot be swapped, just as `mixed_scales` cannot."""
    features = features_of(problem) | {problem.query.dtype.name}
    return features | {"mixed_scales"} if "value_size" in features else features
