"""Runs the gpt2, llama and resnet examples on published models, and compares them with transformers and timm.

It downloads the models that are not cached. The libraries run in f64, which is taken as exact, and in f32, which shows
how far from that rounding takes a right program. It prints each distance, and fails if one is over its limit.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import gpt2_reference
import llama_reference
import numpy as np
import resnet_reference
import torch
import transformers

ROOT = Path(__file__).resolve().parents[3]
MODELS = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
]
MODES = {"traced": [], "eager": ["--eager"]}
PROMPT = "The keeper of the lighthouse wound the clock at six, and then"
PRECISIONS = [torch.float32, torch.float64]

# The limits, as multiples of the library's own distance in f32. A median over many logits is steady. The largest
# distance comes from the few places where a model magnifies rounding, so it varies severalfold between right programs.
MEDIAN_RATIO = 1.5
LARGEST_RATIO = 4
# A few numbers are too small a sample for a ratio alone. A ReLU that rounding tips over can move a loss this much.
TOLERANCE_OF_FEW = 1e-3

# What was compared, the difference, and its limit.
Finding = tuple[str, float, float]


def run(example: object, *arguments: object, lines: str = "") -> str:
    command = [f"{ROOT}/bazel-bin/examples/{example}", *map(str, arguments)]
    return subprocess.run(command, check=True, input=lines.encode(), stdout=subprocess.PIPE).stdout.decode()


def distances(actual: np.ndarray, expected: torch.Tensor) -> np.ndarray:
    return np.abs(actual - expected.numpy()) if actual.shape == expected.shape else np.array(np.inf)


def judge_many(subject: str, actual: np.ndarray, single: torch.Tensor, double: torch.Tensor) -> Iterator[Finding]:
    ours, theirs = distances(actual, double), distances(single.numpy(), double)
    for name, quantile, ratio in [("median", 0.5, MEDIAN_RATIO), ("largest", 1, LARGEST_RATIO)]:
        distance, own = (float(np.quantile(each, quantile, method="higher")) for each in (ours, theirs))
        yield f"{subject}, {name} distance from f64 (the library's is {own:.1e})", distance, ratio * own


def judge_few(subject: str, actual: np.ndarray, single: torch.Tensor, double: torch.Tensor) -> Finding:
    distance, own = (float(distances(each, double).max()) for each in (actual, single.numpy()))
    limit = max(LARGEST_RATIO * own, TOLERANCE_OF_FEW)
    return f"{subject}, largest distance from f64 (the library's is {own:.1e})", distance, limit


def printed_losses(output: str) -> np.ndarray:
    return np.array(re.findall(r"^step \d+/\d+: loss (\S+)", output, re.MULTILINE), dtype=float)


def gpt2_logits(name: str, model: Path | str, prompt: str, scratch: Path) -> Iterator[Finding]:
    file = scratch / "logits.npy"
    run("gpt2", "generate", "--model", model, "--prompt", prompt, "--tokens", 0, "--save-logits", file)
    references = (gpt2_reference.Reference(model, dtype) for dtype in PRECISIONS)
    both = [reference.logits(reference.tokens(prompt)) for reference in references]
    yield from judge_many(f"logits at {len(both[0])} positions of {name}", np.load(file), *both)


def read_prose() -> str:
    return (ROOT / "LICENSE").read_text() + (ROOT / "docs/architecture.md").read_text()


def compare_tokens(example: str, model: str, encode: Callable[[str], torch.Tensor], scratch: Path) -> Iterator[Finding]:
    characters = (chr(code) for code in range(1, 0x32400) if not 0xD800 <= code < 0xE000)
    for name, content in {
        "prose and awkward texts": read_prose() + "\n".join(gpt2_reference.AWKWARD_TEXTS),
        # A letter, a digit and a sign each merge with the space, or the contraction, in their own way.
        "every character up to U+323FF": "".join(f" {character}'s" for character in characters),
    }.items():
        (scratch / "text").write_text(content)
        expected = encode((scratch / "text").read_text())  # With its line ends made plain.
        tokens = np.array(run(example, "tokenize", scratch / "text", "--model", model).split(), dtype=np.int64)
        yield f"{len(expected)} tokens of {name}", float(distances(tokens, expected).max()), 0


def compare_gpt2(model: str, scratch: Path) -> Iterator[Finding]:
    reference = gpt2_reference.Reference(model)
    prose = read_prose()
    yield from compare_tokens("gpt2", model, reference.tokens, scratch)

    prompts = {"prose": " ".join(prose.split())[:1500], "indented text": prose[:1000]}
    for name, prompt in prompts.items():
        yield from gpt2_logits(name, model, prompt, scratch)
    generate = ["gpt2", "generate", "--model", model]
    text = reference.greedy_text(PROMPT, 50) + "\n"
    for mode, flags in MODES.items():
        yield f"greedy text of 50 tokens, {mode}", run(*generate, "--prompt", PROMPT, *flags) != text, 0

    (scratch / "text").write_text(prose)
    losses = [
        gpt2_reference.Reference(model, dtype).finetune(prose, steps=10, batch_size=2, length=32, rate=5e-5)
        for dtype in PRECISIONS
    ]
    finetune = ["gpt2", "finetune", scratch / "text", "--model", model, "--output", scratch / "tuned", "--overwrite"]
    options = ["--steps=10", "--batch-size=2", "--length=32", "--in-order", "--dropout=0", "--print-every=1"]
    for mode, flags in MODES.items():
        printed = printed_losses(run(*finetune, *options, *flags))
        yield judge_few(f"losses of 10 steps, {mode}", printed, *losses)

    yield from gpt2_logits("prose, from the saved folder", scratch / "tuned", prompts["prose"], scratch)


def compare_llama(model: str, scratch: Path) -> Iterator[Finding]:
    references = [llama_reference.Reference(model, dtype) for dtype in PRECISIONS]
    reference, prose = references[0], read_prose()
    yield from compare_tokens("llama", model, reference.tokens, scratch)

    prompt = " ".join(prose.split())[:1000]
    in_f32 = ["--model", model, "--dtype", "f32"]

    def logits(*options: object) -> np.ndarray:
        file = scratch / "logits.npy"
        run("llama", "generate", "--prompt", prompt, "--tokens", 0, "--save-logits", file, *options)
        return np.array(np.load(file))

    tokens = reference.tokens(prompt)
    single, double = (each.logits(tokens) for each in references)
    yield from judge_many(f"logits at {len(tokens)} positions", logits(*in_f32), single, double)
    narrow = llama_reference.Reference(model, torch.bfloat16).logits(tokens).float()
    yield from judge_many("the same in bf16", logits("--model", model, "--dtype", "bf16"), narrow, double)

    text = PROMPT + reference.greedy(reference.tokens(PROMPT), 50) + "\n"
    for mode, flags in MODES.items():
        yield (
            f"greedy text of 50 tokens, {mode}",
            run("llama", "generate", *in_f32, "--prompt", PROMPT, *flags) != text,
            0,
        )
    if reference.tokenizer.chat_template:
        lines = ["What is the capital of France?", "And what river flows through it?"]
        replies = run("llama", "chat", *in_f32, "--tokens", 30, lines="\n".join(lines))
        yield "two replies of a chat", replies != reference.chat(lines, 30), 0

    # A step that changes nothing saves the adapters that every run starts from.
    (scratch / "text").write_text(prose)
    finetune = ["llama", "finetune", scratch / "text", *in_f32, "--batch-size=2", "--length=32", "--in-order"]
    run(*finetune, "--output", scratch / "initial", "--steps=1", "--learning-rate=0", "--eager")
    for each in references:
        each.load_adapters(scratch / "initial")
    losses = [each.finetune(prose, steps=5, batch_size=2, length=32, rate=5e-4) for each in references]
    printed = printed_losses(run(*finetune, "--output", scratch / "tuned", "--steps=5", "--print-every=1"))
    yield judge_few("losses of 5 steps of LoRA", printed, *losses)

    references = [llama_reference.Reference(model, dtype) for dtype in PRECISIONS]
    for each in references:
        each.load_adapters(scratch / "tuned")
    single, double = (each.logits(tokens) for each in references)
    yield from judge_many(
        "logits with the saved adapters", logits(*in_f32, "--adapters", scratch / "tuned"), single, double
    )


def compare_resnet(model: str, scratch: Path) -> Iterator[Finding]:
    files = resnet_reference.write_pictures(scratch / "pictures", [(640, 480), (333, 500), (150, 120), (1024, 683)])
    logits = scratch / "logits.npy"
    both = [resnet_reference.Reference(model, dtype).logits(files) for dtype in PRECISIONS]
    for mode, flags in MODES.items():
        run("resnet", "classify", *files, "--model", model, "--save-logits", logits, *flags)
        yield from judge_many(f"logits of {len(files)} pictures, {mode}", np.load(logits), *both)

    losses = [resnet_reference.Reference(model, dtype).finetune(files, steps=5, rate=0.01) for dtype in PRECISIONS]
    finetune = ["resnet", "finetune", scratch / "pictures", "--model", model, "--output", scratch / "tuned"]
    options = ["--overwrite", "--epochs", "5", "--no-augmentation", "--print-every", "1"]
    for mode, flags in MODES.items():
        printed = printed_losses(run(*finetune, *options, *flags))
        yield judge_few(f"losses of 5 steps, {mode}", printed, *losses)

    run("resnet", "classify", *files, "--model", scratch / "tuned", "--save-logits", logits)
    both = [resnet_reference.Reference(scratch / "tuned", dtype).logits(files) for dtype in PRECISIONS]
    yield judge_few("logits of the saved folder", np.load(logits), *both)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/reference/compare-models", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, metavar="NAME", help=f"default: {' '.join(MODELS)}")
    models = parser.parse_args().models
    comparisons = {"gpt2": compare_gpt2, "resnet": compare_resnet, "llama": compare_llama}
    examples = {model: next((name for name in comparisons if name in model), "llama") for model in models}
    targets = {f"//examples:{name}" for name in examples.values()}
    subprocess.run([ROOT / "tools/bazel", "build", *targets], cwd=ROOT, check=True)
    transformers.logging.disable_progress_bar()
    passed = True
    for model in models:
        print(model)
        with tempfile.TemporaryDirectory() as scratch:
            for subject, difference, limit in comparisons[examples[model]](model, Path(scratch)):
                measured = f"{difference:.1e}" if limit else "differ" if difference else "identical"
                print(f"  {subject}: {measured}{'' if difference <= limit else '  FAILED'}", flush=True)
                passed &= difference <= limit
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
