"""What an operator supplies, and one call of it. docs/architecture.md shows how to add one."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from onnx import NodeProto, helper

from gqa_references import Bounded, Problem, Solution, codes, engines
from gqa_references.problem import Array, Engine, Lowering

from ..cases.document import At
from ..cases.plan import Plan, unroll
from ..cases.schema import Case
from ..cases.traits import in_domain
from ..judge.expected import Axes, Expectations, Role
from ..models.graph import ATTENTION_NODE, GraphBuilder, positional
from ..models.scope import Scope
from ..tensors.base import StepInputs
from .declared import with_traits

# The settings of a case that not every operator has
OWN_SETTINGS = (
    "heads.value", "cache.scatter", "inputs.dtype", "data.mask",
    "graph.opset", "graph.rank", "graph.outputs", "graph.rotary", "graph.projections",
)  # fmt: skip


@dataclass(frozen=True)
class Output:
    role: Role
    axes: Axes
    continues: str = ""  # for a cache: the input that it becomes in the next step
    in_place: bool = False  # that input is updated, even if the node leaves the output out
    optional: bool = True
    typed_like: str = ""  # the input whose type it has, if it continues none; by default the first


@dataclass(frozen=True)
class Hints:
    """What the user of `import` says of that which a model leaves open."""

    head_size: int | None = None
    block_size: int = 256
    shared: bool = False


class Operator(ABC):
    """The attributes and `lower` are all that is required."""

    name: ClassVar[str]
    domain: ClassVar[str]
    marker: ClassVar[str]  # the pytest marker and the feature that each of its cases has
    inputs: ClassVar[tuple[str, ...]]  # in position; the first has the type of the activations
    outputs: ClassVar[dict[str, Output]]  # in position
    attributes: ClassVar[dict[str, type]]
    step_inputs: ClassVar[type[StepInputs]]  # makes the tensors

    kernels_only: ClassVar[bool] = False  # no ONNX runtime has it, so only kernel providers collect its cases
    host_inputs: ClassVar[frozenset[str]] = frozenset()  # those that belong in host memory on any device
    own_sources: ClassVar[dict[str, str]] = {}  # each `source` that `supply` builds, and its input
    dtypes: ClassVar[tuple[str, ...]] = ("float32", "float16", "bfloat16")  # of the activations
    own_settings: ClassVar[frozenset[str]] = frozenset()  # those of OWN_SETTINGS that its cases may give

    @abstractmethod
    def lower(self, call: "Call") -> Lowering[Expectations]:
        """The call as attention problems. Raises ContractError if it breaks a rule of the operator."""

    def traits_that_matter(self, features: frozenset[str]) -> frozenset[str]:
        """Those that `lower` looks at in a case with these features. Other providers can share its result."""
        return frozenset()

    # From a case to calls

    def plan(self, case: Case) -> Plan:
        """Raises At for settings that contradict each other."""
        return unroll(case)

    def features(self, case: Case, plan: Plan) -> dict[str, object]:
        """Beside `common_features`. A feature is in use if its value is true."""
        return {}

    def needs(self, case: Case, plan: Plan) -> tuple[str, ...]:
        """Traits that the case needs without saying so, as it goes beyond the operator's schema."""
        return ()

    def idle_settings(self, case: Case) -> list[At]:
        """Settings that the case gives, and that do nothing in it. Each draws a warning."""
        return []

    def implied_attributes(self, case: Case) -> dict[str, Any]:
        return {}

    def attributes_of(self, case: Case) -> dict[str, Any]:
        """Those that the case implies and those that it gives. Defaults stay out, for old releases' sake."""
        given = self.implied_attributes(case) | case.attributes
        return {name: self.attributes[name](value) for name, value in given.items() if value is not None}

    def call(self, case: Case, inputs: Mapping[str, Array], traits: frozenset[str]) -> "Call":
        return Call(self, inputs, self.attributes_of(case), traits)

    def cache_rows(self, case: Case, plan: Plan) -> int:
        """Of the largest step, over all sequences. It is for the estimate of memory."""
        return case.batch * max(plan.capacity, plan.longest)

    def query_rows(self, case: Case, plan: Plan) -> int:
        return case.batch * max(at.rows for at in plan.steps)

    # From a call to a model

    def outputs_of(self, call: "Call") -> dict[str, Output]:
        """Those that this call has."""
        return self.outputs

    def changing_axes(self, case: Case, name: str) -> dict[int, str]:
        """The axes of an input whose size can change from step to step, and their symbolic names."""
        return {}

    def supply(
        self, graph: GraphBuilder, call: "Call", name: str, source: str, feed: Callable[[str, Array], str]
    ) -> str:
        """Add the nodes that compute an input from one of `own_sources`."""
        raise NotImplementedError

    def add_node(
        self, graph: GraphBuilder, case: Case, call: "Call", inputs: dict[str, str], outputs: dict[str, str]
    ) -> None:
        """`inputs` and `outputs` give the graph's name for each of the operator's."""
        graph.opsets.setdefault(self.domain, 1)
        wires = positional(self.inputs, inputs), positional(list(self.outputs), outputs)
        graph.nodes.append(
            helper.make_node(self.name, *wires, ATTENTION_NODE, domain=self.domain, **call.attributes)
        )

    @property
    def caches(self) -> dict[str, str]:
        """The input that each cache output continues."""
        return {name: output.continues for name, output in self.outputs.items() if output.continues}

    # For `fuzz`, `import` and `check`

    # Settings that shrinking can only take away together, as dotted keys
    setting_groups: ClassVar[tuple[str, ...]] = ()
    # Features of a case that sets nothing, which say little about a fault
    plain_features: ClassVar[frozenset[str]] = frozenset()
    # Attributes that are sizes, and what each is a multiple of
    size_attributes: ClassVar[dict[str, int]] = {}

    def draw(self, rng: random.Random) -> dict[str, Any] | None:
        """The settings of a random valid case, or None if `fuzz` is to leave the operator out."""
        return None

    def case_of(self, node: NodeProto, scope: Scope, hints: Hints) -> dict[str, Any]:
        """The settings of a case like a model's node. Raises ValueError with what is missing for that."""
        raise ValueError(f"{self.name} cannot be imported")

    def step_of(self, call: "Call") -> dict[str, Any]:
        """What `case_of` must say otherwise for its one step to have the lengths of a valid call."""
        raise ValueError(f"{self.name} cannot be recorded")


@dataclass(frozen=True)
class Call:
    """One run of an operator, with inputs and attributes under its own names."""

    operator: Operator
    inputs: Mapping[str, Array]
    attributes: Mapping[str, Any]
    traits: frozenset[str] = frozenset()  # of the provider, where right implementations differ
    # For an operator whose rules depend on them: the model's opset, and the outputs that the node has
    opset: int | None = None
    outputs: frozenset[str] = frozenset()

    @property
    def dtype(self) -> np.dtype[Any]:
        return next(iter(self.inputs.values())).dtype

    def lower(self) -> Lowering[Expectations]:
        return with_traits(self.operator.lower(self), in_domain(self.traits, self.operator.domain))

    def expected(self, engine: str | Engine = "numpy") -> Expectations:
        return self.lower().run(engines.resolve(engine))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the outputs. Raises ContractError like `expected`."""
        return shapes_of(self.lower())


def shapes_of(lowering: Lowering[Expectations]) -> dict[str, tuple[int, ...]]:
    """The outputs' shapes, without the cost of their values. The pools stay as they are, for a real run."""
    return {name: expected.shape for name, expected in lowering.run(_Blank()).items()}


class _Blank:
    def run(self, problem: Problem) -> Solution:
        rows = problem.query.shape[:2]
        new = Bounded.zeros(0 if problem.new_key is None else len(problem.new_key), problem.kv_heads, 0)
        return Solution(
            output=Bounded.zeros(*rows, problem.value_size),
            lse=Bounded.zeros(*rows) if problem.lse else None,
            scores=Bounded.zeros(*rows, problem.key_lengths.max(initial=0)) if problem.scores else None,
            new_key=new,
            new_value=new,
            gradients={name: Bounded.zeros(*shape) for name, shape in problem.gradient_shapes.items()},
        )


def exact_outputs(expectations: Expectations) -> dict[str, Array]:
    """What an implementation returns that computes exactly these values, and rounds once."""
    outputs = {}
    for name, expected in expectations.items():
        if expected.stored is not None:
            outputs[name] = expected.stored
            continue
        outputs[name] = np.zeros(expected.shape, expected.dtype)
        with np.errstate(over="ignore"):
            expected.by_row(outputs[name])[expected.address] = codes.pack(
                np.asarray(expected.values), outputs[name].dtype
            )
    return outputs
