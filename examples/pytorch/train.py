#!/usr/bin/env python3
"""A trainer in plain PyTorch: a small network for the digits. It imports nothing of flpipe."""

import os
import sys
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

site = os.environ["FL_ID"]
lines = Path(f"data/{site}.csv").read_text().split()
table = torch.tensor([[int(cell) for cell in line.split(",")] for line in lines])
pixels, labels = table[:, :-1] / 16, table[:, -1]
model.load_state_dict(torch.load(os.environ["FL_MODEL"], weights_only=True))

with torch.no_grad():
    scores = model(pixels)
    loss = cross_entropy(scores, labels)
    accuracy = (scores.argmax(dim=1) == labels).float().mean()

if os.environ["FL_TASK"] == "train":
    # A round that is repeated after a crash draws the same batches.
    torch.manual_seed(zlib.crc32(f"{site} {os.environ['FL_ROUND']}".encode()))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    for batch in torch.randint(len(labels), (200, 32)):
        optimizer.zero_grad()
        cross_entropy(model(pixels[batch]), labels[batch]).backward()
        optimizer.step()
    torch.save(model.state_dict(), os.environ["FL_OUTPUT"])

print(f"samples={len(labels)} loss={loss:.4f} metric={accuracy:.4f}")
