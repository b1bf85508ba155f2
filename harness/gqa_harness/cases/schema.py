"""One expanded case. The docstrings of the fields are the descriptions in the JSON Schema."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..features import FEATURES
from .document import At, Closed, word
from .traits import TRAITS

MAX_STEPS = 10_000

Dtype = Literal["float32", "float16", "bfloat16", "float64"]
InputDtype = Literal[
    Dtype, "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"
]  # fmt: skip
CacheDtype = Literal["int8", "int4", "float8", "e5m2", "float4"]
Mode = Literal["none", "growing", "static", "windowed"]
Scales = Literal["per_tensor", "per_channel", "per_sequence", "per_token", "per_block"]
Source = Literal["feed", "initializer", "computed", "mask_sum", "mask_shape", "mask_max"]
Design = Literal["coded", "thin", "dense", "positive"]
Logits = Literal["even", "peaked", "high", "low", "rising", "falling", "deep", "lone"]
Unused = Literal["poison", "nan", "infinity"]
Dims = Literal["auto", "literal", "symbolic"]
Unmapped = Literal["trailing", "evicted"]
Level = Literal["required", "advisory"]
Scatter = Literal["linear", "circular"]
Pattern = Literal["random", "finite", "causal", "padding"]

FLOAT_ALIASES = {
    "fp32": "float32", "float": "float32", "fp16": "float16", "half": "float16", "bf16": "bfloat16",
    "fp64": "float64", "double": "float64",
}  # fmt: skip


def one_of(words: Any, **aliases: str) -> BeforeValidator:
    return word(*get_args(words), **aliases)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _numbers(values: Any) -> Any:
    try:
        if values is None or np.asarray(values).dtype.kind in "iufb":
            return values
    except ValueError:
        pass
    raise ValueError("must be a number, or nested lists of numbers that form a full tensor")


def _name(text: str) -> str:
    if not text.strip() or not text.isprintable() or "::" in text or len(text) > 400:
        raise ValueError("must be one line of at most 400 characters, without '::'")
    return text


def _tag(text: str) -> str:
    # pytest acts on these markers, and a case must not be able to skip itself.
    reserved = ("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "timeout")
    if not text.replace("-", "_").isidentifier() or text.startswith("_") or text in reserved:
        raise ValueError(
            f"{text!r} cannot be a tag: use letters, digits, '-' and '_', and no marker of pytest's"
        )
    return text


Listed = BeforeValidator(_as_list)
Count = Annotated[int, Field(ge=0, lt=2**31)]
Size = Annotated[int, Field(gt=0, lt=2**31)]
Counts = Annotated[tuple[Count, ...], Listed]


class Heads(Closed):
    query: Size = 4
    """Query heads."""
    kv: Size = 2
    """Key and value heads."""
    size: Size = 64
    """Channels in a head."""
    rotary: Size | None = None
    """Channels that `do_rotary` rotates. By default, all from `rotary_offset` on."""
    value: Size | None = None
    """Channels in a head of Attention's V. By default `size`."""


class CacheSettings(Closed):
    mode: Annotated[Mode, one_of(Mode)] = "growing"
    """How the cache is kept. PagedAttention has a pool instead."""
    capacity: Size | None = None
    """Rows of a static or windowed cache. By default a few more than are needed, or the window."""
    shared: bool = False
    """Past and present are one buffer."""
    dtype: Annotated[CacheDtype, one_of(CacheDtype, fp8="float8", float8e4m3fn="float8")] | None = None
    """Quantise the cache. Brings the attributes and the scale inputs. Only Kernel has e5m2 and float4."""
    scales: Annotated[
        tuple[Annotated[Scales, one_of(Scales)], ...], Listed, Field(min_length=1, max_length=2)
    ] = ("per_tensor",)
    """The kind of scale, or one for K and one for V. Only Kernel has those for a sequence, token or block."""
    block_size: Size = 16
    """Tokens in a block of PagedAttention's pool."""
    blocks: Count | None = None
    """Blocks in the pool. By default enough for every column of the table, and one more."""
    columns: Size | None = None
    """Width of the block table. By default one more than the longest sequence needs."""
    prefix: Count = 0
    """Leading blocks that all sequences share."""
    unmapped: Annotated[tuple[Annotated[Unmapped, one_of(Unmapped)], ...], Listed] = ()
    """Columns of the table that hold -1: `trailing` past a sequence's end, `evicted` left of the window."""
    scatter: Annotated[Scatter, one_of(Scatter)] | None = None
    """TensorScatter nodes in this mode write Attention's static cache. Without, it arrives written."""


class Input(Closed):
    source: Annotated[Source, one_of(Source)] = "feed"
    """How the tensor reaches the node. The mask_ forms derive a length from an attention mask."""
    shape: Annotated[tuple[Count | None, ...], Field(max_length=32)] | None = None
    """Another shape. A null keeps that dimension."""
    values: Annotated[Any, AfterValidator(_numbers)] = None
    """The whole tensor, as nested lists."""
    file: str | None = None
    """An .npz file beside the case file, with an array of the input's name. Its leading part is taken."""
    fill: float | None = None
    """One value for every element."""
    std: float = 1
    """A factor on the generated numbers."""
    mean: float = 0
    """A shift of the generated numbers."""
    dtype: Annotated[InputDtype, one_of(InputDtype, boolean="bool", **FLOAT_ALIASES)] | None = None
    """Another type, for an input of Attention."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.values is not None and self.fill is not None:
            raise At("give `values` or `fill`, not both", "fill")
        if self.file is not None and (self.values is not None or self.fill is not None):
            raise At("a `file` gives the values, so leave out `values` and `fill`", "file")
        sizes = [size for size in self.shape or () if size is not None]
        if self.values is not None and self.shape is not None and np.size(self.values) != np.prod(sizes):
            raise At(f"{np.size(self.values)} values do not fill the shape {list(self.shape)}", "values")
        return self


class Step(Closed):
    new: Annotated[Counts, Field(min_length=1)]
    """New tokens of each batch entry."""
    repeat: Size = 1
    """How often the step is taken."""
    undo: Counts | None = None
    """Tokens that each entry takes back first, by lowering its length."""
    rows: Count | None = None
    """Query rows, padding included. By default the largest of `new`."""
    total: Count | None = None
    """`total_sequence_length`, with the bias and scores sized to match. By default the least valid one."""
    append: bool = True
    """False gives K and V a length of 0: the queries are the last `new` tokens of the past."""
    inputs: dict[str, Input] = Field(default_factory=dict)
    """Overrides for this step alone."""


class Graph(Closed):
    packed_qkv: bool = False
    """Q, K and V arrive in `query`."""
    dims: Annotated[Dims, one_of(Dims)] = "auto"
    """Declared dimensions. `auto` makes those symbolic that can change from step to step."""
    omit: Annotated[tuple[str, ...], Listed] = ()
    """Outputs that the node leaves out."""
    producers: bool = False
    """The caches are inner tensors, with nodes before and after the attention node."""
    consumer: bool = False
    """The output goes through a MatMul."""
    capture: bool = False
    """The first step is captured as a CUDA graph, and the others replay it."""
    same_as_plain: bool = False
    """The steps are taken again with every input fed and no capture, and must give exactly the same."""
    opset: Annotated[int, Field(ge=23, le=25)] | None = None
    """The model's opset. By default the oldest that has all that the case uses."""
    rank: Literal[3, 4] = 4
    """Of Attention's Q, K and V: (batch, token, head * channel) or (batch, head, token, channel)."""
    outputs: Annotated[tuple[str, ...], Listed] = ()
    """Optional outputs of Attention that nothing else in the case calls for."""
    rotary: bool = False
    """RotaryEmbedding nodes rotate Q and K. For GroupQueryAttention they stand in for `do_rotary`."""
    projections: bool = False
    """Q, K and V come from three MatMuls on one input, as in a decoder layer."""
    optimise: bool = True
    """False turns the runtime's graph optimisations off."""


class MaskDesign(Closed):
    pattern: Annotated[Pattern, one_of(Pattern)] = "random"
    """Which keys are hidden: some at random, none, those after the query, or each entry's first ones."""
    empty_rows: bool = False
    """Some queries see no key. Otherwise the mask leaves each query one."""
    lowest: bool = False
    """An additive mask hides a key with the type's lowest number, and not with minus infinity."""
    short: bool = False
    """The mask has fewer columns than there are keys."""


class Data(Closed):
    values: Annotated[Design, one_of(Design)] = "coded"
    """The design of V. docs/numerics.md says what each one shows."""
    logits: Annotated[Logits, one_of(Logits)] = "even"
    """The shape of the logits, under the default scale. docs/numerics.md says what each one shows."""
    unused: Annotated[Unused, one_of(Unused)] = "poison"
    """What cache rows hold that were never written."""
    mask: MaskDesign = MaskDesign()
    """The design of Attention's `attn_mask`."""


class Expect(Closed):
    error: (
        Literal[True]
        | Annotated[tuple[Annotated[str, Field(min_length=1)], ...], Listed, Field(min_length=1)]
    )
    """Text that the refusal must contain, or a list of which one will do. `true` takes any clean refusal."""
    optional: bool = False
    """The contract allows the refusal, and also the reference's result."""


class Case(Closed):
    id: Annotated[str, AfterValidator(_name)]
    """The name of the case in pytest, the report and known-failure files."""
    why: str = ""
    """What the case guards against."""
    links: Annotated[tuple[str, ...], Listed] = ()
    """Issues or pull requests."""
    tags: Annotated[tuple[Annotated[str, AfterValidator(_tag)], ...], Listed] = ()
    """pytest markers. `long` cases run only with `-m long`."""
    level: Annotated[Level, one_of(Level)] = "required"
    """`advisory` is for behaviour on which the contract is silent: it is reported and never fails a run."""
    needs: Annotated[tuple[Annotated[str, word(*TRAITS)], ...], Listed] = ()
    """Traits without which the case says nothing about a provider."""
    idle: Annotated[tuple[Annotated[str, word(*FEATURES)], ...], Listed] = ()
    """Features that are on and must change nothing, so that `audit` does not warn of them."""
    op: str = "GroupQueryAttention"
    """The operator."""
    dtype: Annotated[Dtype, one_of(Dtype, **FLOAT_ALIASES)] = "float16"
    """The type of the activations."""
    heads: Heads = Heads()
    """The head layout."""
    attributes: dict[str, Any] = Field(default_factory=dict)
    """The node's attributes, under ONNX's names. A null omits one that would be derived."""
    cache: CacheSettings = CacheSettings()
    """The KV cache."""
    past: Counts | None = None
    """Tokens that each batch entry has cached before the first step."""
    steps: Annotated[tuple[Step, ...], Field(min_length=1)]
    """Runs of the node. Each continues from the cache of the one before."""
    cycles: Size = 1
    """How often the whole list of steps is taken."""
    inputs: dict[str, Input | None] = Field(default_factory=dict)
    """Inputs under ONNX's names. Naming an optional one turns it on, and a null omits one."""
    graph: Graph = Graph()
    """What surrounds the node."""
    data: Data = Data()
    """How the numbers are generated."""
    expect: Expect | None = None
    """The case breaks the contract, and must be refused."""

    @property
    def batch(self) -> int:
        return len(self.steps[0].new)

    @property
    def step_count(self) -> int:
        return self.cycles * sum(step.repeat for step in self.steps)

    def names(self, name: str) -> bool:
        """Whether the case turns an optional input on."""
        return self.inputs.get(name) is not None or any(name in step.inputs for step in self.steps)

    def source_of(self, name: str) -> str:
        given = self.inputs.get(name)
        return given.source if given else "feed"

    def spelled_out(self, name: str) -> list[float]:
        """The numbers that the case gives for an input, in any step."""
        overrides = [self.inputs.get(name), *(step.inputs.get(name) for step in self.steps)]
        given = [each.fill if each.values is None else each.values for each in overrides if each]
        return [number for numbers in given if numbers is not None for number in np.ravel(numbers).tolist()]

    def with_files(self, move: Callable[[str], str]) -> "Case":
        """The same case, with another path for each file of tensors."""

        def moved(holder: Any) -> Any:
            changed = {
                name: given.model_copy(update={"file": move(given.file)})
                for name, given in holder.inputs.items()
                if given and given.file is not None
            }
            return holder.model_copy(update={"inputs": holder.inputs | changed}) if changed else holder

        case: Case = moved(self)
        if any(step.inputs for step in self.steps):
            return case.model_copy(update={"steps": tuple(map(moved, self.steps))})
        return case

    def plain(self) -> "Case":
        """The same case with every input fed, and no capture."""
        inputs = {
            name: given and given.model_copy(update={"source": "feed"}) for name, given in self.inputs.items()
        }
        return self.model_copy(
            update={"inputs": inputs, "graph": self.graph.model_copy(update={"capture": False})}
        )

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        lists: list[tuple[tuple[int, ...] | None, tuple[str | int, ...]]] = [(self.past, ("past",))]
        for index, step in enumerate(self.steps):
            lists += [(step.new, ("steps", index, "new")), (step.undo, ("steps", index, "undo"))]
        for counts, place in lists:
            if counts is not None and len(counts) != self.batch:
                raise At(f"the batch size is {len(counts)} here, but {self.batch} in the first step", *place)
        if self.graph.same_as_plain and self.expect:
            raise At("a refusal has no values to repeat; leave out `expect`", "graph", "same_as_plain")
        if self.step_count > MAX_STEPS:
            raise At(f"the case passes the limit of {MAX_STEPS:,} steps", "steps")
        return self
