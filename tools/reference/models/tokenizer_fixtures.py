"""Tiny tokenisers in the styles of the published ones, and chat templates, with what the libraries make of them."""

import json
from pathlib import Path
from typing import Any

import torch
from gpt2_reference import AWKWARD_TEXTS
from safetensors.torch import save_file
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters
from transformers import PreTrainedTokenizerFast

TEXTS = [
    *AWKWARD_TEXTS,
    "<s> the  <mask> the</s><s>the <tool> the keeper<|end|><|end|>!  \n <|end",
    " the 1212 12 \ufb01 \u212b cafe\u0301 \u1112\u1161\u11ab \u2581the--the-lamp-",
]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPECIAL = ["<s>", "</s>", "<|end|>"]

# Between them, they use what the templates of SmolLM2, TinyLlama, Llama 2 and 3, Mistral and Qwen use.
TEMPLATES = [
    "{{ bos_token }}{% for m in messages %}{% if loop.first and m['role'] != 'system' %}{{ 'system\nBe brief.</s>' }}"
    "{% endif %}{{m.role + '\\n' + m['content'] | trim + '<|end|>'}}{% endfor %}"
    "{% if add_generation_prompt %}assistant\n{% endif %}",
    """{# Blocks on lines of their own leave nothing behind. #}
{% for m in messages %}
  {% if m.role == 'user' %}
    {{ loop.index ~ '/' ~ loop.length }} {{ m.content }}{{ eos_token }}
  {% elif m.role in ['system', 'tool'] %}
{{- m.content.strip() -}}
  !{% else %}
  {%+ generation %}{{ m.get('content') }}{% endgeneration +%}
  {% endif %}
{% endfor %}
{ end }
""",
    """{%- if messages[0].role == 'system' %}{% set system = messages[0].content %}{% set messages = messages[1:] %}
{%- else %}{% set system = false %}{% endif %}
{%- if not tools is defined or tools is not none %}{{ tools | tojson(indent=4) }}{% endif %}
{%- set state = namespace(count=0) %}{% set lost = 0 %}
{%- for m in messages if m.content %}
  {%- if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Take turns.') }}{% endif %}
  {%- set state.count = state.count + 1 %}{% set lost = 1 %}
  {{- '[' + (system + ": " if system != false and loop.first else '') + m.content + "]" if 'calls' not in m }}
{%- endfor %}
{{- state.count * 2 - -1 }} {{ lost }} {{ messages | selectattr('role', 'equalto', 'user') | list | length }}
{{- messages[-1].role }} {{ missing | default({'a': [1, 2]}['a'][-2]) }} \
{{ strftime_now is defined }} {{ 0 or "x" }}""",
]
CONVERSATIONS = [
    [("user", "the lamp")],
    [("system", " the keeper "), ("user", "  the caf\xe9\n"), ("assistant", "12 boats"), ("user", "{{ then }}")],
]


def trained(story: str, splitter: Any, alphabet: list[str], special: list[str], **options: Any) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(
        vocab_size=340, initial_alphabet=alphabet, special_tokens=special, show_progress=False
    )
    tokenizer.train_from_iterator([story, "12 12 1212 12 \n\n  \n\n   "], trainer)
    return tokenizer


def byte_level(story: str, *steps: Any, lacking: str = "", **options: Any) -> Tokenizer:
    alphabet = [letter for letter in splitters.ByteLevel.alphabet() if letter not in lacking]
    tokenizer = trained(story, splitters.Sequence(list(steps)), alphabet, SPECIAL, **options)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def edited(tokenizer: Tokenizer, **model: Any) -> Tokenizer:
    content = json.loads(tokenizer.to_str())
    content["model"].update(model)
    return Tokenizer.from_str(json.dumps(content))


def with_start() -> Any:
    return processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])


def llama3(story: str) -> Tokenizer:
    spelling = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer = byte_level(story, splitters.Split(Regex(LLAMA3_WORDS), "isolated"), spelling, ignore_merges=True)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), with_start()])
    return edited(tokenizer, vocab={**tokenizer.get_vocab(), "Hello": tokenizer.get_vocab_size()})  # No merge makes it.


def llama2(story: str) -> Tokenizer:
    tokenizer = trained(story[:200], splitters.Metaspace(), [], [*SPECIAL, "<unk>"])
    vocabulary = tokenizer.get_vocab()
    vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(0xF4)}  # U+10FFFF stays unknown.
    tokenizer = edited(tokenizer, vocab=vocabulary, byte_fallback=True, unk_token="<unk>", fuse_unk=True)
    tokenizer.pre_tokenizer = None
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")])
    tokenizer.post_processor = with_start()
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("\u2581", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    return tokenizer


def all_styles(story: str) -> dict[str, Tokenizer]:
    plain = splitters.ByteLevel(add_prefix_space=False)
    styles = {"llama3": llama3(story), "llama2": llama2(story), "mistral": llama2(story), "qwen": llama3(story)}
    styles["llama2"].add_tokens([AddedToken("<tool>", normalized=True)])
    styles["mistral"].normalizer = None
    styles["mistral"].pre_tokenizer = splitters.Metaspace(prepend_scheme="first", split=False)
    styles["qwen"].normalizer = normalizers.NFC()
    styles["qwen"].post_processor = processors.ByteLevel()
    styles["qwen"].add_tokens([AddedToken("<tool>", normalized=False, rstrip=True)])
    styles["smollm"] = byte_level(story, splitters.Digits(individual_digits=True), plain, lacking="\xf4\u010b")
    styles["roberta"] = byte_level(story, splitters.ByteLevel(add_prefix_space=True))
    styles["roberta"].post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0))
    styles["roberta"].add_special_tokens([AddedToken("<mask>", lstrip=True, special=True)])
    styles["splits"] = byte_level(
        story,
        splitters.Split("\t", "removed"),
        splitters.Split("-", "merged_with_previous"),
        splitters.Split(" ", "merged_with_next"),
        splitters.Split(Regex("[^.e]"), "contiguous", invert=True),
        splitters.Digits(),
        splitters.ByteLevel(add_prefix_space=True, use_regex=False),
    )
    styles["splits"].normalizer = normalizers.Sequence([normalizers.NFKD(), normalizers.Strip()])
    return styles


def write_tokenizers(story: str, file: Path) -> None:
    """A tokeniser's file is kept as text in the metadata."""
    tensors = {}
    texts = {f"text.{i}": text for i, text in enumerate(TEXTS)}
    styles = all_styles(story)
    for name, tokenizer in styles.items():
        content = json.loads(tokenizer.to_str())
        if name in ("roberta", "llama2"):  # The older form.
            content["model"]["merges"] = [" ".join(pair) for pair in content["model"]["merges"]]
        texts[name] = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
        for i, text in enumerate(TEXTS):
            tensors[f"{name}.{i}"] = torch.tensor(tokenizer.encode(text).ids).short()
            plain = tokenizer.encode(text, add_special_tokens=False).ids
            texts[f"{name}.{i}"] = tokenizer.decode(plain, skip_special_tokens=False)

    for name in "llama3", "llama2":
        wrapped = PreTrainedTokenizerFast(tokenizer_object=styles[name], bos_token="<s>", eos_token="</s>")
        for i, template in enumerate(TEMPLATES):
            texts[f"template.{i}"] = template
            for j, turns in enumerate(CONVERSATIONS):
                messages = [{"role": role, "content": content} for role, content in turns]
                prompt = wrapped.apply_chat_template(messages, chat_template=template, add_generation_prompt=True)
                tensors[f"{name}.chat.{i}.{j}"] = torch.tensor(prompt["input_ids"]).short()
    save_file(tensors, file, texts)
