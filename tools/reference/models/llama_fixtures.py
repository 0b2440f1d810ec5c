"""Tiny models of the Llama family, with what transformers makes of them."""

import json
from pathlib import Path
from typing import Any

import tokenizer_fixtures
import torch
from llama_reference import Reference
from safetensors.torch import save_file
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, LlamaConfig, MistralConfig, PreTrainedTokenizerFast, Qwen2Config

PROMPT = "In the morning she walked to the"
LINES = ["The keeper of the", "The ships that"]


def write_model(folder: Path, kind: Any, tokenizer: Tokenizer, story: str, **options: Any) -> None:
    """It has half learnt the story, so that it writes something. Its weights are bf16, in shards."""
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = kind(
        vocab_size=tokenizer.get_vocab_size(), max_position_embeddings=128, bos_token_id=0, **sizes, **options
    )
    model = AutoModelForCausalLM.from_config(config)
    windows = torch.tensor(tokenizer.encode(story).ids).unfold(0, 32, 1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for _ in range(150):
        batch = windows[torch.randint(len(windows), (8,))]
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
    model.bfloat16().save_pretrained(folder, max_shard_size="12KB" if folder.name == "tiny_llama" else "1GB")
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")
    wrapped.chat_template = tokenizer_fixtures.TEMPLATES[0]
    wrapped.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)


def write_in_older_form(file: Path) -> None:
    """As before version 5 of transformers."""
    config = json.loads(file.read_text())
    rope = config.pop("rope_parameters")
    config |= {"rope_theta": rope["rope_theta"], "rope_scaling": {"type": rope["rope_type"], "factor": rope["factor"]}}
    file.write_text(json.dumps(config, indent=2) + "\n")


def write_adapters(folder: Path, model: Any) -> None:
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 6, "target_modules": ["q_proj", "v_proj", "down_proj"]}
    weights = {}
    for name, layer in model.named_modules():
        if name.endswith(("q_proj", "v_proj", "down_proj")):
            weights[f"base_model.model.{name}.lora_A.weight"] = torch.randn(2, layer.in_features) / 10
            weights[f"base_model.model.{name}.lora_B.weight"] = torch.randn(layer.out_features, 2) / 10
    folder.mkdir()
    (folder / "adapter_config.json").write_text(json.dumps(config) + "\n")
    save_file(weights, folder / "adapter_model.safetensors")


def write_llamas(root: Path, story: str) -> None:
    torch.manual_seed(0)
    tokenizer_fixtures.write_tokenizers(story, root / "tokenizers.safetensors")
    styles = tokenizer_fixtures.all_styles(story)
    # With these settings, one pair of features keeps its speed, one gets a blend, and two are slowed.
    llama3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 64}
    llama3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    linear = {"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0}
    kinds: dict[str, tuple[Any, str, dict[str, Any]]] = {
        "llama": (LlamaConfig, "llama3", {"head_dim": 8, "num_key_value_heads": 2, "rope_parameters": llama3}),
        "biased": (LlamaConfig, "smollm", {"attention_bias": True, "mlp_bias": True, "rope_parameters": linear}),
        "mistral": (MistralConfig, "mistral", {"num_key_value_heads": 1, "sliding_window": 5}),
        "qwen": (Qwen2Config, "qwen", {"num_key_value_heads": 2}),
    }
    tensors = {}
    texts = {"story": story, "prompt": PROMPT, "lines": "\n".join(LINES)}
    for name, (kind, style, options) in kinds.items():
        folder = root / f"tiny_{name}"
        write_model(
            folder, kind, styles[style], story, eos_token_id=[1, 2], tie_word_embeddings=name != "mistral", **options
        )
        if name == "biased":
            write_in_older_form(folder / "config.json")
        reference = Reference(folder)
        tensors[f"{name}.logits"] = reference.logits(reference.tokens(PROMPT))[-3:].clone()
        tensors[f"{name}.perplexity"] = torch.tensor(reference.perplexity(story, 24))
        texts[f"{name}.greedy"] = PROMPT + reference.greedy(reference.tokens(PROMPT), 14)

    reference = Reference(root / "tiny_llama")
    texts["chat"] = reference.chat(LINES, 8)
    tokens = reference.tokens(story)
    tensors["first_loss"] = reference.loss(tokens[:48].view(2, 24), tokens[1:49].view(2, 24))
    write_adapters(root / "tiny_adapters", reference.model)
    reference.load_adapters(root / "tiny_adapters")
    tensors["adapted.logits"] = reference.logits(reference.tokens(PROMPT))[-3:].clone()
    tensors["adapted.losses"] = reference.finetune(story, steps=4, batch_size=1, length=24, rate=0.01).float()
    save_file(tensors, root / "llama.safetensors", texts)
