"""Seeded steps with any mix of features, and the check that an engine agrees with NumPy on one."""

from dataclasses import replace

import ml_dtypes
import numpy as np

from gqa_references import codes
from gqa_references.engines.numpy_engine import NumpyEngine
from gqa_references.step import Norm, Pool, Rotary, Step

FLOATS = ["float64", "float32", "float16", "bfloat16"]
CODES = {"int8": np.dtype(np.int8), "int4": codes.INT4, "fp8": codes.FLOAT8}


def make_step(
    seed=0,
    *,
    dtype="float16",
    caches=(None, None),
    past=(37, 0),
    new=(3, 21),
    heads=(2, 3),  # KV heads, and query heads for each
    size=64,
    latent=0,  # the value size, if the values are the keys' first channels
    block=0,  # 0 for a dense cache
    holes=False,
    appends=True,
    norm=False,
    rotary=None,  # (pairs, offset, interleaved)
    bias=None,  # "shared" or "per head"
    sink=False,
    gain=1.0,
    **fields,
):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(getattr(ml_dtypes, dtype, dtype))
    kv_heads, group = heads
    past, new = np.array(past), np.array(new)
    lengths, tokens, batch = past + new, int(new.sum()), len(new)
    starts = np.concatenate([[0], np.cumsum(new)])
    sequence = np.repeat(np.arange(batch), new)
    position = past[sequence] + np.arange(tokens) - starts[sequence]

    def floats(*shape, gain=1.0):
        return (gain * rng.standard_normal(shape)).astype(dtype)

    rows = block or int(lengths.max()) + 3
    columns = int(lengths.max()) // rows + 1
    table = rng.permutation(batch * columns).reshape(batch, columns)
    if holes:
        table[rng.random(table.shape) < 0.3] = -1
    slots = np.maximum(table[sequence, position // rows] * rows + position % rows, -1)

    readable = np.zeros((batch * columns, rows), bool)
    for b in np.flatnonzero(new):
        window = fields.get("window")
        keys = np.arange(max(0, past[b] - window + 1) if window else 0, past[b] if appends else lengths[b])
        keys = keys[table[b, keys // rows] >= 0]
        readable[table[b, keys // rows], keys % rows] = True

    def pool(kind):
        numbers, scale = rng.standard_normal((*readable.shape, kv_heads, size)), None
        if kind:
            scale = rng.uniform(2, 4, (kv_heads, size)) / codes.CODE_RANGE[CODES[kind]][1]
            scale[:, ::3] = 2 ** np.round(np.log2(scale[:, ::3]))
            scale = (scale * rng.choice([-1, 1, 1], scale.shape)).astype(np.float32)
            numbers = codes.quantise(numbers, scale, CODES[kind])
        if kind in (None, "fp8"):
            numbers[~readable] = np.nan
        cells = codes.pack(numbers, CODES.get(kind, dtype))
        return Pool(cells if block else cells.swapaxes(1, 2).copy().swapaxes(1, 2), scale)

    if bias:
        table_of_bias = floats(kv_heads * group if bias == "per head" else 1, tokens, lengths.max() + 2)
        table_of_bias[rng.random(table_of_bias.shape) < 0.1] = -np.inf
        table_of_bias[:, 1::7] = -np.inf  # tokens that see nothing
        fields["bias"] = table_of_bias.swapaxes(0, 1)
    if rotary:
        angles = rng.uniform(0, 7, (50, rotary[0]))
        cos, sin = np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)
        fields["rotary"] = Rotary(cos, sin, rng.integers(0, 50, tokens), rotary[2], rotary[1])
    if norm:
        fields |= {"query_norm": Norm(floats(size), 1e-6), "key_norm": Norm(floats(size), 1e-2)}
    # Q, K and V are views of one array, as they are when the operator's query is packed.
    packed = floats(tokens, kv_heads * (group + 2), size)
    packed[:, 2 * kv_heads :] *= dtype.type(gain)
    stored = tokens if appends else 0
    return Step(
        query=packed[:, 2 * kv_heads :],
        key=packed[:stored, :kv_heads],
        value=None if latent else packed[:stored, kv_heads : 2 * kv_heads],
        key_pool=pool(caches[0]),
        value_pool=None if latent else pool(caches[1]),
        value_size=latent or size,
        starts=starts,
        lengths=lengths,
        block_table=table,
        slots=slots[:stored],
        scale=fields.pop("scale", size**-0.5),
        sink=2 * rng.standard_normal(kv_heads * group) if sink else None,
        **fields,
    )


def random_features(seed):
    """Arguments for make_step."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    size, batch = pick(8, 16, 24, 40, 64, 80, 96, 128, 136, 256), pick(1, 2, 4)
    cache, latent = pick(None, None, None, *CODES), pick(0, 0, 0, 0, size, size - 4)
    return {
        "dtype": pick(*FLOATS),
        "caches": (cache, pick(cache, cache, cache, None, *CODES)),
        "past": [pick(0, 1, 15, 16, 31, 32, 33, 100, 400) for _ in range(batch)],
        "new": [pick(0, 1, 1, 2, 8, 17, 45) for _ in range(batch)],
        "heads": (pick(1, 2, 3), pick(1, 2, 3, 4, 7, 8, 19)),
        "size": size,
        "latent": latent,
        "block": pick(0, 0, 16, 64),
        "holes": pick(False, False, True),
        "appends": pick(True, True, True, False),
        "norm": pick(False, True),
        "rotary": pick(None, (size // 2, 0, pick(False, True)), (size // 4, size // 4, pick(False, True))),
        "bias": pick(None, None, "shared", "per head"),
        "sink": pick(False, True),
        "gain": pick(1, 1, 8),
        "scale": pick(size**-0.5, 0.3, -0.1),
        "causal": pick(True, True, False),
        "window": pick(0, 0, 1, 16, 37, 300),
        "softcap": pick(0.0, 0.0, 1.5),
        "scores": pick(0, 0, 1, 2),
    }


def assert_agrees_with_numpy(engine, step, bound_tolerance):
    def own_copy():
        pools = {"key_pool": step.key_pool, "value_pool": step.value_pool}
        return replace(step, **{name: p and replace(p, cells=p.cells.copy("K")) for name, p in pools.items()})

    ours, theirs = own_copy(), own_copy()
    due, seen = NumpyEngine().run(ours), engine.run(theirs)
    assert np.isfinite(due.output.due).all()
    for name in ("key", "value", "output", "scores"):
        a, b = getattr(seen, name), getattr(due, name)
        assert (a is None) == (b is None), name
        if b:
            np.testing.assert_allclose(a.due, b.due, rtol=0, atol=1e-10, err_msg=name, strict=True)
            np.testing.assert_allclose(
                a.bound, b.bound, bound_tolerance, err_msg=f"{name} bound", strict=True
            )
    for a, b in (theirs.key_pool, ours.key_pool), (theirs.value_pool, ours.value_pool):
        if b and b.cells.dtype == np.float64 and step.key_norm:
            # The order of the norm's sum shows in float64's last bit.
            np.testing.assert_allclose(a.cells, b.cells, rtol=0, atol=1e-13)
        elif b:
            np.testing.assert_array_equal(a.cells.view(np.uint8), b.cells.view(np.uint8))
