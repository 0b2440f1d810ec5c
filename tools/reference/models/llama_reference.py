"""What the llama example should give, from the transformers library."""

import json
import math
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast


def compute_all_in_f64(model: Any) -> None:
    """The library computes norms and angles in f32 whatever the dtype, which is too coarse for an exact reference."""
    for name, module in model.named_modules():
        if name.endswith("norm"):
            module.forward = lambda x, norm=module: F.rms_norm(x, x.shape[-1:], norm.weight, norm.variance_epsilon)
    rotary = model.model.rotary_emb
    frequencies = rotary.inv_freq.double()
    if rotary.rope_type == "default":
        pairs = torch.arange(len(frequencies), dtype=torch.float64)
        frequencies = model.config.rope_parameters["rope_theta"] ** (-pairs / len(pairs))

    def turns(_: torch.Tensor, position_ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        angles = position_ids[..., None] * frequencies.repeat(2)
        return angles.cos(), angles.sin()

    rotary.forward = turns


class Reference:
    def __init__(self, folder: Path | str, dtype: torch.dtype = torch.float32) -> None:
        # This class follows tokenizer.json. A model's own class may replace some of the file's stages.
        self.tokenizer = PreTrainedTokenizerFast.from_pretrained(folder, model_max_length=10**9)
        self.model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).eval().requires_grad_(False)
        if dtype == torch.float64:
            compute_all_in_f64(self.model)
        self.adapters: dict[str, torch.Tensor] = {}

    def tokens(self, text: str) -> torch.Tensor:
        return torch.tensor(self.tokenizer.encode(text), dtype=torch.int64)

    def logits(self, tokens: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            return self.model(tokens[None]).logits[0]

    def greedy(self, tokens: torch.Tensor, count: int) -> str:
        """The text that follows the tokens."""
        mask = torch.ones_like(tokens[None])
        made = self.model.generate(tokens[None], attention_mask=mask, max_new_tokens=count, do_sample=False)[0]
        if made[-1].item() in torch.tensor(self.model.generation_config.eos_token_id).flatten().tolist():
            made = made[:-1]
        whole, start = (self.tokenizer.decode(each, clean_up_tokenization_spaces=False) for each in (made, tokens))
        return str(whole[len(start) :])

    def chat(self, lines: list[str], count: int) -> str:
        """What `chat` prints for these lines of input."""
        messages = []
        for line in lines:
            messages.append({"role": "user", "content": line})
            prompt = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
            messages.append({"role": "assistant", "content": self.greedy(torch.tensor(prompt), count)})
        return "".join(message["content"] + "\n" for message in messages[1::2])

    def loss(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Each sequence starts with the token that the tokeniser puts before a text, if there is one."""
        inputs = inputs.clone()
        for start in self.tokens(""):
            inputs[:, 0] = start
        return F.cross_entropy(self.model(inputs).logits.flatten(0, 1), targets.flatten())

    def perplexity(self, text: str, length: int) -> float:
        tokens = self.tokens(text)
        windows = zip(tokens[:-1].split(length), tokens[1:].split(length), strict=True)
        return math.exp(sum(self.loss(x[None], y[None]).item() * len(y) for x, y in windows) / (len(tokens) - 1))

    def load_adapters(self, folder: Path) -> None:
        """Adds `B A x * alpha / rank` to the output of each layer that has an adapter."""
        config = json.loads((folder / "adapter_config.json").read_text())
        stored = load_file(folder / "adapter_model.safetensors")
        self.adapters = {name: value.to(self.model.dtype).requires_grad_() for name, value in stored.items()}
        scale = config["lora_alpha"] / config["r"]
        for name, module in self.model.named_modules():
            if name.split(".")[-1] in config["target_modules"]:
                a, b = (self.adapters[f"base_model.model.{name}.lora_{letter}.weight"] for letter in "AB")
                module.register_forward_hook(lambda _, x, y, a=a, b=b: y + x[0] @ a.T @ b.T * scale)

    def finetune(self, text: str, steps: int, batch_size: int, length: int, rate: float) -> torch.Tensor:
        """The losses of `finetune --in-order`, from the adapters that are loaded."""
        tokens = self.tokens(text)
        span = batch_size * length
        optimizer = torch.optim.AdamW(self.adapters.values(), lr=rate, weight_decay=0)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        losses = []
        for step in range(steps):
            start = step % ((len(tokens) - 1) // span) * span
            loss = self.loss(*(tokens[first : first + span].view(batch_size, length) for first in (start, start + 1)))
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.adapters.values(), 1.0)
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        return torch.tensor(losses, dtype=torch.float64)
