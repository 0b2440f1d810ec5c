"""Writes tests/examples/reference/: tiny models, and what transformers, timm and Pillow make of them."""

import io
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import gpt2_reference
import llama_fixtures
import numpy as np
import resnet_reference
import timm
import torch
from PIL import Image, ImageOps
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer
from transformers import GPT2Config, GPT2LMHeadModel

FOLDER = Path(__file__).resolve().parents[3] / "tests/examples/reference"

STORY = """The keeper of the lighthouse wound the clock at six, and then she lit the lamp.
The ships that passed in the night didn't know her name, but they knew the light.
In the morning she walked to the caf\xe9 by the harbour \u2615 and counted 12 boats.
The fishermen said that the weather would turn, and the weather turned.
She wrote \u706f\u53f0 in the margin of the log, and then she wound the clock again.
When the storm came, the lamp was the only thing that the sailors could see.
"""


def as_tensor(data: bytes) -> torch.Tensor:
    return torch.tensor(list(data), dtype=torch.uint8)


def write_tiny_gpt2(folder: Path) -> None:
    """It has half learnt the story, so that it writes something. Its weights are f16, to be small."""
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([STORY, "aaaa aaaa .... ===="], vocab_size=319, show_progress=False)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    end = tokenizer.token_to_id("<|endoftext|>")
    sizes = {"vocab_size": end + 1, "n_positions": 32, "n_embd": 16, "n_head": 2, "n_layer": 2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=end, eos_token_id=end))
    windows = torch.tensor(tokenizer.encode(STORY).ids).unfold(0, 32, 1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for _ in range(300):
        batch = windows[torch.randint(len(windows), (8,))]
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
    model.half().save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    tokenizer.save_model(str(folder))
    (folder / "vocab.json").write_text(json.dumps(tokenizer.get_vocab(), sort_keys=True))


def greedy_beyond_context(reference: gpt2_reference.Reference, prompt: str, count: int) -> str:
    """With no cache. When the window is fuller than the context, it keeps half of that."""
    context = reference.model.config.n_positions
    tokens = reference.tokens(prompt)
    window = min(len(tokens), context)
    for _ in range(count):
        best = reference.logits(tokens[-window:])[-1].topk(2)
        if best.values[0] - best.values[1] < 1e-3:
            raise RuntimeError("rounding could decide a token; choose another seed")
        tokens = torch.cat([tokens, best.indices[:1]])
        window = window + 1 if window < context else context // 2
    return reference.text(tokens)


def write_gpt2() -> None:
    write_tiny_gpt2(FOLDER / "tiny_gpt2")
    reference = gpt2_reference.Reference(FOLDER / "tiny_gpt2")
    texts = {"story": STORY, "prompt": "In the morning she walked to the", "long_prompt": STORY[:162]}
    texts["greedy"] = reference.greedy_text(texts["prompt"], 14)
    texts["long_greedy"] = greedy_beyond_context(reference, texts["long_prompt"], 60)
    tensors = {"logits": reference.logits(reference.tokens(texts["prompt"])), "story": reference.tokens(STORY)}
    splitter = reference.tokenizer.backend_tokenizer.pre_tokenizer
    for i, text in enumerate(gpt2_reference.AWKWARD_TEXTS):
        texts[f"text.{i}"] = text
        tensors[f"tokens.{i}"] = reference.tokens(text).short()
        tensors[f"word_sizes.{i}"] = torch.tensor([len(word) for word, _ in splitter.pre_tokenize_str(text)]).short()
    tensors["losses"] = reference.finetune(STORY, steps=10, batch_size=2, length=24, rate=0.01)
    tensors["finetuned_logits"] = reference.logits(reference.tokens(texts["prompt"]))[-1]
    save_file(tensors, FOLDER / "gpt2.safetensors", texts)


def write_tiny_resnet(folder: Path, architecture: str, channels: list[int]) -> None:
    sizes = {"layers": [1, 2, 1, 1], "channels": channels}
    model = timm.create_model(architecture, num_classes=7, **sizes)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            torch.nn.init.uniform_(module.weight, 0.5, 1.5)
            torch.nn.init.normal_(module.bias, 0.3, 0.3)
    model(torch.randn(8, 3, 8, 8).repeat_interleave(8, 2).repeat_interleave(8, 3))  # For running statistics that fit.
    folder.mkdir()
    save_file(model.half().state_dict(), folder / "model.safetensors")
    preprocessing = {
        "input_size": [3, 64, 64],
        "crop_pct": 0.9,
        "interpolation": "bilinear" if architecture == "resnet50" else "bicubic",
        "mean": [0.5, 0.4, 0.3],
        "std": [0.2, 0.25, 0.3],
    }
    config = {"architecture": architecture, "num_classes": 7, "model_args": sizes, "pretrained_cfg": preprocessing}
    (folder / "config.json").write_text(json.dumps(config) + "\n")


def write_resnets(scratch: Path) -> None:
    files = resnet_reference.write_pictures(scratch, [(40, 31), (150, 97), (71, 100), (64, 64)])
    tensors = {f"file.{file.relative_to(scratch)}": as_tensor(file.read_bytes()) for file in files}
    for architecture, channels in ("resnet18", [4, 4, 6, 8]), ("resnet50", [2, 3, 3, 4]):
        folder = FOLDER / f"tiny_{architecture}"
        write_tiny_resnet(folder, architecture, channels)
        tensors[f"{folder.name}.logits"] = resnet_reference.Reference(folder).logits(files)
        for kind in "whole", "frozen":
            reference, exact = resnet_reference.Reference(folder), resnet_reference.Reference(folder, torch.float64)
            losses, exact_losses = (r.finetune(files, 10, 0.005, freeze=kind == "frozen") for r in (reference, exact))
            if (losses - exact_losses).abs().max() > 1e-5:
                raise RuntimeError("rounding steers this training; choose a lower rate")
            tensors[f"{folder.name}.{kind}.losses"] = losses
            tensors[f"{folder.name}.{kind}.logits"] = reference.logits(files)
    save_file(tensors, FOLDER / "resnet.safetensors")


def write_images() -> None:
    """Files of each kind with their pixels, and timm's input for some."""
    tensors = {}

    def add(name: str, image: Image.Image, pixels: np.ndarray | None = None, **options: Any) -> None:
        file = io.BytesIO()
        image.save(file, "PNG" if name.endswith("png") else "JPEG", **options)
        if pixels is None:
            pixels = np.array(ImageOps.exif_transpose(Image.open(file)).convert("RGB"))
        tensors[f"file.{name}"], tensors[f"pixels.{name}"] = as_tensor(file.getvalue()), torch.tensor(pixels)

    source = resnet_reference.picture(9, 6, 0)
    for mode in "RGB", "L", "P", "1":
        add(f"{mode}.png", source.convert(mode))
    add("alpha.png", Image.merge("RGBA", [*source.split(), source.convert("L")]))
    grey = np.array(source.convert("L"))
    add("deep.png", Image.fromarray(grey.astype(np.uint16) * 257), np.stack([grey] * 3, axis=-1))
    add("grey.jpg", source.convert("L"), optimize=True)
    add("inks.jpg", Image.merge("CMYK", [*source.split(), source.convert("L")]), optimize=True)
    add("progressive.jpg", source, progressive=True)
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x010F], exif[0x0112] = "maker", orientation
        add(f"turned{orientation}.jpg", source, exif=exif, optimize=True)

    for interpolation in "bicubic", "bilinear":
        transform = timm.data.create_transform(8, interpolation=interpolation, crop_pct=0.8)
        for name, (width, height) in {"large": (23, 35), "small": (9, 6)}.items():
            image = resnet_reference.picture(width, height, 1)
            tensors[f"source.{name}"] = torch.tensor(np.array(image))
            tensors[f"{interpolation}.{name}"] = transform(image)
    save_file(tensors, FOLDER / "images.safetensors")


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for folder in FOLDER.glob("tiny_*"):
        shutil.rmtree(folder)
    FOLDER.mkdir(exist_ok=True)
    write_gpt2()
    with tempfile.TemporaryDirectory() as scratch:
        write_resnets(Path(scratch))
    write_images()
    llama_fixtures.write_llamas(FOLDER, STORY)


if __name__ == "__main__":
    main()
