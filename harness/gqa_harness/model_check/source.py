"""What the `config.json` of a transformers model settles about each of its attention layers."""

from typing import Any

from pydantic import AliasChoices, BaseModel, Field, PositiveFloat, PositiveInt

from .rotary import Rope

Settings = dict[str, Any]  # by the name that a message gives each. One that is not settled is absent

# Much is settled by a model's code, and not by its file. These decoders' code has no cap, sink, window or
# scale but those that are read below, and rotates the two halves of a head.
DECODERS = {
    "gemma", "gemma2", "gemma3_text", "gpt_oss", "granite", "lfm2", "llama", "mistral", "mixtral", "phi",
    "phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3",
}  # fmt: skip
ALL_SLIDING = {"mistral", "mixtral", "phi3", "qwen3_moe"}
NEVER_SLIDING = {"gemma", "granite", "lfm2", "llama", "phi"}
OWN_HEAD_SIZE = {
    "gemma",
    "gemma2",
    "gemma3_text",
    "gpt_oss",
    "qwen3",
}  # it does not follow from the hidden size
PLAIN = {"bert", "gpt2", "roberta", "vit", "xlm-roberta"}  # of these, only the heads are settled
UNEVEN = {
    "global_head_dim",
    "qk_nope_head_dim",
    "per_layer_config",
}  # with these, head_dim is not the whole story
FULL, SLIDING = "full_attention", "sliding_attention"
STATE = ("conv", "linear_attention", "mamba")  # layers without attention


def _either(*names: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


class Source(BaseModel, extra="allow"):
    model_type: str = ""
    text_config: "Source | None" = None
    is_encoder_decoder: bool = False
    layers: PositiveInt | None = _either("num_hidden_layers", "n_layer")
    hidden_size: PositiveInt | None = _either("hidden_size", "n_embd")
    heads: PositiveInt | None = _either("num_attention_heads", "n_head")
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    max_position_embeddings: int | None = None
    layer_types: list[str] | None = None
    full_attn_idxs: list[int] | None = None
    sliding_window: int | None = None
    sliding_window_pattern: int | str | None = None
    use_sliding_window: bool | None = None
    max_window_layers: int | None = None
    use_bidirectional_attention: bool | str | None = None
    query_pre_attn_scalar: PositiveFloat | None = None
    attention_multiplier: float | None = None
    attn_logit_softcapping: float | None = None
    no_rope_layers: list[int] | None = None
    partial_rotary_factor: PositiveFloat | None = None
    rope_theta: PositiveFloat | None = None
    rope_local_base_freq: PositiveFloat | None = None
    rope_scaling: dict[str, Any] | None = None
    rope_parameters: dict[str, Any] | None = None

    @property
    def is_known(self) -> bool:
        return self.model_type in DECODERS | PLAIN

    def attention_layers(self) -> list[Settings]:
        """Empty if the file does not tell which layers there are."""
        count = 0 if self.is_encoder_decoder else self.layers or len(self.layer_types or ())
        kinds = ((index, self._kind(index)) for index in range(min(count, 10_000)))
        return [self._settings(index, kind) for index, kind in kinds if kind not in STATE]

    def _kind(self, index: int) -> str | None:
        if self.layer_types:
            return self.layer_types[index] if index < len(self.layer_types) else None
        if self.full_attn_idxs is not None:
            return FULL if index in self.full_attn_idxs else "conv"
        if self.model_type in NEVER_SLIDING or self.use_sliding_window is False:
            return FULL
        if self.model_type in ALL_SLIDING:
            return SLIDING
        if (
            self.model_type in ("qwen2", "qwen3")
            and self.use_sliding_window
            and self.max_window_layers is not None
        ):
            return SLIDING if index >= self.max_window_layers else FULL
        period = {"gemma2": 2, "gpt_oss": 2, "gemma3_text": self.sliding_window_pattern}.get(self.model_type)
        return (SLIDING if (index + 1) % period else FULL) if period and isinstance(period, int) else None

    def _settings(self, index: int, kind: str | None) -> Settings:
        stated, family = self.model_fields_set, self.model_type in DECODERS
        size, kv_heads = self.head_dim, self.num_key_value_heads
        if (
            not size
            and self.is_known
            and self.model_type not in OWN_HEAD_SIZE
            and self.hidden_size
            and self.heads
        ):
            size = self.hidden_size // self.heads
        if UNEVEN & (self.model_extra or {}).keys():
            size = kv_heads = None
        numbers = {"heads": self.heads, "KV heads": kv_heads, "head size": size, "scale": self._scale(size)}
        settings: Settings = {name: value for name, value in numbers.items() if value}
        if (
            kind == FULL or (kind == SLIDING and "sliding_window" in stated)
        ) and not self.use_bidirectional_attention:
            settings["window"] = max(self.sliding_window or 0, 0) or None if kind == SLIDING else None
        if self.model_type == "gemma2" and "attn_logit_softcapping" in stated:
            settings["cap"] = self.attn_logit_softcapping
        elif family and self.model_type != "gemma2" and not self.attn_logit_softcapping:
            settings["cap"] = None
        return settings | (
            {"sinks": self.model_type == "gpt_oss", **self._rotary(index, kind, size)} if family else {}
        )

    def _scale(self, size: int | None) -> float | None:
        if self.model_type in ("gemma2", "gemma3_text"):
            return self.query_pre_attn_scalar and self.query_pre_attn_scalar**-0.5
        if self.model_type == "granite":
            return self.attention_multiplier
        return size**-0.5 if size and self.model_type in DECODERS else None

    def _rotary(self, index: int, kind: str | None, size: int | None) -> Settings:
        if self.model_type == "smollm3" and index >= len(self.no_rope_layers or ()):
            return {}
        if self.model_type == "smollm3" and self.no_rope_layers and not self.no_rope_layers[index]:
            return {"rotary": False}
        given = {"rope_theta": self.rope_theta, "partial_rotary_factor": self.partial_rotary_factor}
        stated = self.rope_parameters or self.rope_scaling or {}
        if FULL in stated:
            given |= stated.get(kind or "") or {"rope_theta": None}
        elif self.model_type == "gemma3_text" and kind != FULL:
            given["rope_theta"] = self.rope_local_base_freq if kind else None
        else:
            given |= stated
        settings: Settings = {"rotary": True, "interleaved rotary": False}
        # Only the Phi models read the share. The first has a default of its own.
        share = (
            (given["partial_rotary_factor"] or (self.model_type == "phi3")) if "phi" in self.model_type else 1
        )
        if size and share:
            settings["rotated channels"] = channels = int(size * share)
            if rope := Rope.model_validate(given).turning(channels):
                settings["rotary frequencies"] = rope
        return settings
