#!/usr/bin/env python3
"""SCAFFOLD (Karimireddy et al., 2020, option II) on the digits, as a resident trainer.

A model file holds the weights, and under "c." the server's control variate. Each client keeps its
own control variate in its kept state. The plain mean of the clients' files is the server's step.
"""

import json
import sys
import zlib
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy

torch.manual_seed(0)
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
weights = dict(model.named_parameters())
zeros = {name: torch.zeros_like(weight) for name, weight in weights.items()}

if sys.argv[1:2] == ["--init"]:
    torch.save(model.state_dict() | {f"c.{name}": zeros[name] for name in zeros}, sys.argv[2])
    sys.exit()

for line in sys.stdin:
    task = json.loads(line)
    rows = Path(f"data/{task['id']}.csv").read_text().split()
    table = torch.tensor([[int(cell) for cell in row.split(",")] for row in rows])
    pixels, labels = table[:, :-1] / 16, table[:, -1]
    given = torch.load(task["model"], weights_only=True)
    model.load_state_dict({name: given[name] for name in weights})
    accuracy = (model(pixels).argmax(dim=1) == labels).float().mean().item()

    if task["task"] == "train":
        rate, steps, share = (task["params"][key] for key in ("lr", "steps", "share"))
        kept = Path(task["kept"], "control.pt")
        own = torch.load(kept, weights_only=True) if kept.exists() else zeros

        torch.manual_seed(zlib.crc32(f"{task['id']} {task['round']}".encode()))
        for batch in torch.randint(len(labels), (steps, 32)):
            model.zero_grad()
            cross_entropy(model(pixels[batch]), labels[batch]).backward()
            for name, weight in weights.items():
                weight.data -= rate * (weight.grad - own[name] + given[f"c.{name}"])

        update, new_own = model.state_dict(), {}
        for name in weights:
            change = (given[name] - update[name]) / (steps * rate) - given[f"c.{name}"]
            new_own[name] = own[name] + change
            update[f"c.{name}"] = given[f"c.{name}"] + share * change
        torch.save(update, task["output"])
        torch.save(new_own, Path(task["keep"], "control.pt"))

    answer = {"ticket": task["ticket"], "samples": len(labels), "metric": accuracy}
    print(json.dumps(answer), flush=True)
