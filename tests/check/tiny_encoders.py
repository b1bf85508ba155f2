"""Encoders of two layers: attention written out as exporters do, or as an optimiser leaves it."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from gqa_harness.models.graph import GraphBuilder

LAYERS, HEADS, SIZE, VOCABULARY = 2, 4, 16, 50
WIDTH = HEADS * SIZE


class Encoder(GraphBuilder):
    """`style` names the method that makes a layer's attention."""

    def __init__(self, style, dtype="float32", opset=17, **attributes):
        super().__init__()
        self.rng, self.dtype, self.attributes = np.random.default_rng(0), np.dtype(dtype), attributes
        self.opsets = {"": opset, "com.microsoft": 1}
        ids = self.feed("input_ids", np.zeros(0, np.int64), ["batch", "sequence"])
        self.mask = self.feed("attention_mask", np.zeros(0, np.int64), ["batch", "sequence"])
        wide = self.mask
        for axis in 1, 2:
            wide = (
                self.op("Unsqueeze", wide, self.ints(axis))
                if opset > 12
                else self.op("Unsqueeze", wide, axes=[axis])
            )
        self.padding = self.op("Cast", wide, to=helper.np_dtype_to_tensor_dtype(self.dtype))
        self.added = self.op("Mul", self.op("Sub", self.number(1), self.padding), self.number(-10000))
        x = self.op("Gather", self.weight(VOCABULARY, WIDTH), ids)
        for _ in range(LAYERS):
            x = self.op("LayerNormalization", x, self.number(np.ones(WIDTH)), self.weight(WIDTH))
            x = self.op("Add", self.linear(getattr(self, style)(x)), x)
        # A classifier's softmax is no attention.
        self.output(
            self.node("Softmax", [self.linear(x)], "classes"), self.dtype, ["batch", "sequence", WIDTH]
        )

    @property
    def model(self):
        return onnx.load_model_from_string(self.serialise())

    def op(self, kind, *inputs, **attributes):
        return self.node(kind, inputs, f"{kind}_{len(self.nodes)}", **attributes)

    def number(self, value):
        return self.constant(f"c{len(self.initializers)}", np.asarray(value, self.dtype))

    def ints(self, *values):
        return self.constant(f"c{len(self.initializers)}", np.array(values, np.int64))

    def weight(self, *shape):
        return self.number(self.rng.normal(size=shape) / shape[0] ** 0.5)

    def linear(self, x):
        return self.op("Add", self.op("MatMul", x, self.weight(WIDTH, WIDTH)), self.weight(WIDTH))

    def qkv(self, x, orders=((0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3))):
        split = (self.op("Reshape", self.linear(x), self.ints(0, 0, HEADS, SIZE)) for _ in orders)
        return [self.op("Transpose", each, perm=order) for each, order in zip(split, orders, strict=True)]

    def merged(self, weights, value):
        mixed = self.op("Transpose", self.op("MatMul", weights, value), perm=(0, 2, 1, 3))
        return self.op("Reshape", mixed, self.ints(0, 0, WIDTH))

    def bert(self, x):
        """The form that ONNX Runtime fuses as it loads a model, up to opset 12."""
        q, k, v = self.qkv(x)
        logits = self.op("Add", self.op("Div", self.op("MatMul", q, k), self.number(SIZE**0.5)), self.added)
        return self.merged(self.op("Softmax", logits, axis=3), v)

    def sdpa(self, x):
        """What torch.onnx.export makes of scaled_dot_product_attention."""
        q, k, v = self.qkv(x)
        product = self.op("MatMul", *(self.op("Mul", each, self.number(SIZE**-0.25)) for each in (q, k)))
        mask = self.op(
            "Where", self.op("Cast", self.padding, to=TensorProto.BOOL), *map(self.number, (0, -np.inf))
        )
        weights = self.op("Softmax", self.op("Add", product, mask))
        return self.merged(self.op("Where", self.op("IsNaN", weights), self.number(0), weights), v)

    def capped(self, x):
        """Gemma 2's cap, a mask that replaces logits, and a softmax in float32."""
        q, k, v = self.qkv(x)
        inner = self.op("Div", self.op("Mul", self.number(0.25), self.op("MatMul", q, k)), self.number(2))
        logits = self.op("Mul", self.op("Tanh", inner), self.number(2))
        hidden = self.op("Not", self.op("Cast", self.padding, to=TensorProto.BOOL))
        logits = self.op("Where", hidden, self.number(np.finfo(self.dtype).min), logits)
        weights = self.op("Softmax", self.op("Cast", logits, to=TensorProto.FLOAT))
        return self.merged(self.op("Cast", weights, to=helper.np_dtype_to_tensor_dtype(self.dtype)), v)

    def bart(self, x):
        """Entries and heads share an axis, except where the mask is added."""
        tokens = self.op("Shape", x, start=1, end=2)

        def shaped(tensor, *sizes):
            sizes = [tokens if size is None else self.ints(size) for size in sizes]
            return self.op("Reshape", tensor, self.op("Concat", *sizes, axis=0))

        q, k, v = (shaped(each, -1, None, SIZE) for each in self.qkv(x, [(0, 2, 1, 3)] * 3))
        product = self.op(
            "MatMul", self.op("Mul", q, self.number(0.25)), self.op("Transpose", k, perm=(0, 2, 1))
        )
        logits = shaped(self.op("Add", shaped(product, -1, HEADS, None, None), self.added), -1, None, None)
        mixed = shaped(self.op("MatMul", self.op("Softmax", logits), v), -1, HEADS, None, SIZE)
        return shaped(self.op("Transpose", mixed, perm=(0, 2, 1, 3)), -1, None, WIDTH)

    def einsum(self, x):
        q, k, v = self.qkv(x)
        return self.merged(self.op("Softmax", self.op("Einsum", q, k, equation="bhqc,bhck->bhqk")), v)

    def across(self, x):
        q, k, v = self.qkv(x)
        return self.merged(self.op("Softmax", self.op("MatMul", q, k), axis=2), v)

    def contrib(self, op, *inputs):
        return self.op(op, *inputs, domain="com.microsoft", num_heads=HEADS, **self.attributes)

    def attention(self, x):
        lengths = self.op(
            "ReduceSum", self.op("Cast", self.mask, to=TensorProto.INT32), self.ints(1), keepdims=0
        )
        return self.contrib("Attention", x, self.weight(WIDTH, 3 * WIDTH), self.weight(3 * WIDTH), lengths)

    def mha(self, x):
        qkv = [self.op("MatMul", x, self.weight(WIDTH, WIDTH)) for _ in range(3)]
        mask = self.op("Cast", self.mask, to=TensorProto.INT32)
        return self.contrib("MultiHeadAttention", *qkv, self.weight(3 * WIDTH), mask)
