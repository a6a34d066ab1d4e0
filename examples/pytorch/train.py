#!/usr/bin/env python3
"""A resident trainer in plain PyTorch, for the digits. It imports nothing of flpipe."""

import json
import sys
import time
import zlib
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy

torch.manual_seed(0)
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))

if sys.argv[1:2] == ["--init"]:
    torch.save(model.state_dict(), sys.argv[2])
    sys.exit()

for line in sys.stdin:
    task = json.loads(line)
    rows = Path(f"data/{task['id']}.csv").read_text().split()
    table = torch.tensor([[int(cell) for cell in row.split(",")] for row in rows])
    pixels, labels = table[:, :-1] / 16, table[:, -1]
    model.load_state_dict(torch.load(task["model"], weights_only=True))

    with torch.no_grad():
        scores = model(pixels)
        loss = cross_entropy(scores, labels).item()
        accuracy = (scores.argmax(dim=1) == labels).float().mean().item()
    answer = {"ticket": task["ticket"], "samples": len(labels), "loss": loss, "metric": accuracy}

    if task["task"] == "train":
        # The seed and the optimiser are new for each task, so none depends on the one before.
        torch.manual_seed(zlib.crc32(f"{task['id']} {task['round']}".encode()))
        optimizer = torch.optim.SGD(model.parameters(), lr=task["params"].get("lr", 0.2))
        # Under --task-time a task has seconds. A simulation's are not real, so it also has steps.
        end = time.monotonic() + (torch.inf if "steps" in task else task.get("seconds", torch.inf))
        for step, batch in enumerate(torch.randint(len(labels), (200, 32)), 1):
            optimizer.zero_grad()
            cross_entropy(model(pixels[batch]), labels[batch]).backward()
            optimizer.step()
            answer["work"] = step / 200
            if step == task.get("steps") or time.monotonic() >= end:
                break
        torch.save(model.state_dict(), task["output"])
    print(json.dumps(answer), flush=True)
