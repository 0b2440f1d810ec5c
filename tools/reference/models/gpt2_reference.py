"""What the gpt2 example should give, from the transformers library."""

from pathlib import Path

import torch
import torch.nn.functional as F
from transformers import AutoTokenizer, GPT2LMHeadModel

# Texts that put the division into words, and the merges, to the test.
AWKWARD_TEXTS = [
    "Hello, world! It's 3:45pm; we've got $1,234.56 and they'll say I'M 'quoted'.",
    "  two spaces,   three,\ttab \t mixed \n\n\nlines \n trailing   ",
    "crlf\r\nand\rcr\x0b\x0c\x1c\x85 next\xa0line\u2028\u2003em\u3000wide\u180e\u180e \u200bzero\ufeff",
    "na\xefve caf\xe9 e\u0301 \xdf \u0393\u03b5\u03b9\u03ac \u041f\u0440\u0438\u0432\u0435\u0442 "
    "\u05e9\u05dc\u05d5\u05dd",
    "\u65e5\u672c\u8a9e\u306e\u6587\u3002\ud55c\uad6d\uc5b4 \u0928\u092e\u0938\u094d\u0924\u0947 "
    "\u0e2a\u0e27\u0e31\u0e2a",
    "\U0001f642\U0001f468\u200d\U0001f469\u200d\U0001f467 \U0001f1ef\U0001f1f5 \U0001d518\U00020000 \U0010ffff",
    "x\xb2 \xbd \u0663\u0664 \u2167 12345678901234567890 a1b2 _snake_case_ ''s 's'S'll'LL",
    "one<|endoftext|>two <|endoftext|> <|endoftext|><|endoftext|><|endoftext three|>",
    "aaaaaaaaaaaaaaaaa thethethe ............ " + "=" * 70,
]


class Reference:
    def __init__(self, folder: Path | str, dtype: torch.dtype = torch.float32) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(folder, model_max_length=10**9)
        self.model = GPT2LMHeadModel.from_pretrained(folder, dtype=dtype).eval()

    def tokens(self, text: str) -> torch.Tensor:
        return torch.tensor(self.tokenizer.encode(text), dtype=torch.int64)

    def text(self, tokens: torch.Tensor) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def logits(self, tokens: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            return self.model(tokens[None]).logits[0]

    def greedy_text(self, prompt: str, count: int) -> str:
        tokens = self.tokens(prompt)[None]
        mask = torch.ones_like(tokens)
        return self.text(self.model.generate(tokens, attention_mask=mask, max_new_tokens=count, do_sample=False)[0])

    def finetune(self, text: str, steps: int, batch_size: int, length: int, rate: float) -> torch.Tensor:
        """The losses of `finetune --in-order --dropout 0`. The model stays in evaluation mode, which has no dropout."""
        tokens = self.tokens(text)
        span = batch_size * length
        optimizer = torch.optim.AdamW(self.model.parameters(), lr=rate, weight_decay=0, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        losses = []
        for step in range(steps):
            start = step % ((len(tokens) - 1) // span) * span
            logits = self.model(tokens[start : start + span].view(batch_size, length)).logits
            loss = F.cross_entropy(logits.flatten(0, 1), tokens[start + 1 : start + span + 1])
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        return torch.tensor(losses)
