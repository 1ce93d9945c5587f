"""Write a llama.cpp GGUF file from a hub model's safetensors, with numpy alone."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memdose_distill.llm.settings import MIN_PARAMETERS_FOR_4_BITS
from memdose_dosing.errors import InputError

_NUMPY_TYPES = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}

# SmolLM3's own template puts today's date in every prompt, and thinks at length unless told not to.
_CHATML_WITHOUT_THINKING = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' }}"
    "{% if message.role == 'assistant' %}{{ '<think>\\n\\n</think>\\n' }}{% endif %}"
    "{{ message.content + '<|im_end|>\\n' }}{% endfor %}{% if add_generation_prompt %}"
    "{{ '<|im_start|>assistant\\n<think>\\n\\n</think>\\n' }}{% endif %}"
)


@dataclass(frozen=True, slots=True)
class _Family:
    splitters: list[str]
    pre_tokenizer: str
    """llama.cpp's name for those splitters."""
    template: str = ""
    """Takes the place of the model's own chat template."""


_FAMILIES = {
    "llama": _Family(["Digits", "ByteLevel"], "smollm"),
    "smollm3": _Family(["Split", "ByteLevel"], "smaug-bpe", _CHATML_WITHOUT_THINKING),
}
"""By `model_type`, which is also llama.cpp's name for the architecture."""

Tensor = tuple[str, str, NDArray[Any]]


def check_convertible(folder: Path, name: str) -> None:
    """Raise `InputError` if a model would not convert correctly. It needs no weights."""
    config, tokenizer = _read_json(folder / "config.json"), _read_json(folder / "tokenizer.json")
    splitters = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    family = _FAMILIES.get(config.get("model_type", ""))
    if (
        family is None
        or config.get("rope_scaling")
        or [splitter["type"] for splitter in splitters] != family.splitters
        or not _chat_template(folder, family)
    ):
        raise InputError(
            f"{name} has no GGUF file, and memdose converts only chat models of the SmolLM2 and "
            "SmolLM3 families. Name a GGUF build of it: local/<owner>/<repository>/<file>.gguf"
        )


def convert(folder: Path, target: Path) -> None:
    """Quantize the model in `folder`, and write it to the GGUF file `target`."""
    import gguf

    config = _read_json(folder / "config.json")
    tensors = list(_tensors(folder))
    large = sum(values.size for _, _, values in tensors) >= MIN_PARAMETERS_FOR_4_BITS
    types = gguf.GGMLQuantizationType
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    writer = gguf.GGUFWriter(target, config["model_type"])
    _write_architecture(writer, config)
    _write_tokenizer(writer, folder, config)
    for source_name, stored_as, raw in tensors:
        name = names.get_name(source_name, try_suffixes=(".weight",))
        values = _as_float(raw, stored_as)
        if name.endswith("attn_q.weight"):
            values = _interleave(values, config["num_attention_heads"])
        elif name.endswith("attn_k.weight"):
            values = _interleave(values, config["num_key_value_heads"])
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            kind = types.Q4_0 if large and name.startswith("blk.") else types.Q8_0
            writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def _chat_template(folder: Path, family: _Family) -> str:
    """The chat template to use. It is empty for a model that was not trained to chat."""
    own = _read_json(folder / "tokenizer_config.json").get("chat_template", "")
    chats = own or (folder / "chat_template.jinja").exists()
    return (family.template or own) if chats else ""


def _tensors(folder: Path) -> Iterator[Tensor]:
    """Map each tensor into memory by hand, because safetensors cannot give bfloat16 to numpy."""
    for path in sorted(folder.glob("model*.safetensors")):
        data = np.memmap(path, dtype=np.uint8, mode="r")
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        header = json.loads(data[8:start].tobytes())
        header.pop("__metadata__", None)
        for name, entry in header.items():
            first, last = entry["data_offsets"]
            raw = data[start + first : start + last].view(_NUMPY_TYPES[entry["dtype"]])
            yield name, entry["dtype"], np.asarray(raw).reshape(entry["shape"])


def _as_float(raw: NDArray[Any], stored_as: str) -> NDArray[np.float32]:
    if stored_as == "BF16":
        return (raw.astype(np.uint32) << 16).view(np.float32)
    return raw.astype(np.float32)


def _interleave(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """The hub keeps the two halves of each rotary pair apart; llama.cpp wants them adjacent."""
    rows, columns = weights.shape
    return weights.reshape(heads, 2, -1, columns).swapaxes(1, 2).reshape(rows, columns)


def _write_architecture(writer: Any, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _write_tokenizer(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    import gguf

    tokenizer = _read_json(folder / "tokenizer.json")
    family, merges = _FAMILIES[config["model_type"]], tokenizer["model"]["merges"]
    added, types = tokenizer["added_tokens"], gguf.TokenType
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    kinds = {t["content"]: types.CONTROL if t["special"] else types.USER_DEFINED for t in added}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, types.NORMAL) for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_chat_template(folder, family))
