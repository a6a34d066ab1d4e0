"""Usage: compress_models.py SITES

Fine-tune MiniLM on the manual's sentences, with AdamW and SimCSE's loss. After ten steps it is the
base, from which each site takes ten more. This writes base.TYPE.safetensors and
SITE.TYPE.safetensors in f32 and bf16, and the differences as SITE.change.safetensors.
"""

import copy
import random
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
STEPS = 10
BATCH = 16
MANUAL = Path(__file__).resolve().parents[2] / "man"


def train(model: torch.nn.Module, seed: int) -> dict[str, torch.Tensor]:
    lines = [line for page in sorted(MANUAL.iterdir()) for line in page.read_text().splitlines()]
    sentences = [line for line in lines if line[:1].isupper() and len(line) > 40]
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5)
    draws = random.Random(seed)
    torch.manual_seed(seed)
    model.train()
    for _ in range(STEPS):
        batch = tokenizer(draws.sample(sentences, BATCH), padding=True, return_tensors="pt")
        a, b = (
            torch.nn.functional.normalize(model(**batch).last_hidden_state.mean(1)) for _ in "ab"
        )
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(20 * a @ b.T, torch.arange(BATCH)).backward()
        optimizer.step()
    return dict(model.state_dict())


def save(weights: dict[str, torch.Tensor], name: str) -> None:
    save_file(weights, f"{name}.f32.safetensors")
    save_file({key: t.bfloat16() for key, t in weights.items()}, f"{name}.bf16.safetensors")


def main(sites: int) -> None:
    model = AutoModel.from_pretrained(NAME)
    base = train(model, 0)
    save(base, "base")
    for site in range(1, sites + 1):
        weights = train(copy.deepcopy(model), site)
        save(weights, str(site))
        save_file({key: t - base[key] for key, t in weights.items()}, f"{site}.change.safetensors")


if __name__ == "__main__":
    main(int(sys.argv[1]))
