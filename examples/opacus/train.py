#!/usr/bin/env python3
"""A resident trainer that protects each row of its site with DP-SGD, through Opacus.

Usage: train.py NOISE EPSILON. They are arguments, not the run's parameters, since the site must
choose them and not the coordinator.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from opacus import PrivacyEngine
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

NOISE, EPSILON = map(float, sys.argv[1:])
DELTA = 1e-5


def train(task: dict[str, Any]) -> dict[str, object]:
    rows = Path(f"data/{task['id']}.csv").read_text().split()
    table = torch.tensor([[int(cell) for cell in row.split(",")] for row in rows])
    model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
    model.load_state_dict(torch.load(task["model"], weights_only=True))

    engine = PrivacyEngine()
    kept = Path(task["kept"], "accountant.json")
    if kept.exists():
        engine.accountant.load_state_dict(json.loads(kept.read_text()))
    private_model, optimizer, batches = engine.make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=task["params"].get("lr", 1)),
        data_loader=DataLoader(TensorDataset(table[:, :-1] / 16, table[:, -1]), batch_size=64),
        noise_multiplier=NOISE,
        max_grad_norm=1,
    )
    for pixels, labels in batches:
        optimizer.zero_grad()
        cross_entropy(private_model(pixels), labels).backward()
        optimizer.step()

    epsilon = engine.get_epsilon(DELTA)
    if epsilon > EPSILON:
        return {"status": "failed", "reason": f"this round would take epsilon to {epsilon:.2f}"}
    torch.save(model.state_dict(), task["output"])
    Path(task["keep"], "accountant.json").write_text(json.dumps(engine.accountant.state_dict()))
    # A loss or a metric would leave the site with no noise.
    return {"samples": len(rows), "epsilon": epsilon}


# Whoever knows the seed can take the noise away, so it does not follow from the id and the round.
torch.seed()
torch.set_num_threads(1)
for line in sys.stdin:
    task = json.loads(line)
    refusal = {"status": "failed", "reason": "a score would leave the site with no noise"}
    report = train(task) if task["task"] == "train" else refusal
    print(json.dumps({"ticket": task["ticket"], **report}), flush=True)
