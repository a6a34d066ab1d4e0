#!/usr/bin/env python3
"""A resident trainer that tunes a LoRA adapter of a Hugging Face classifier.

    train.py --init FOLDER    write an adapter that changes nothing
    train.py DATA.csv         serve tasks, on a table with the columns text and label

The pretrained model is loaded once and never travels. The run's model is the adapter's folder.
"""

import csv
import json
import sys
import zlib

import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from safetensors.torch import load_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer

# The site names the pretrained model, since a received adapter_config.json could name any.
BASE = "distilbert/distilbert-base-uncased"

torch.manual_seed(0)
torch.set_num_threads(1)
model = get_peft_model(
    AutoModelForSequenceClassification.from_pretrained(BASE, num_labels=2),
    LoraConfig(task_type="SEQ_CLS", r=4, lora_alpha=16, target_modules=".*[qv]_lin"),
)
if sys.argv[1] == "--init":
    model.save_pretrained(sys.argv[2])
    sys.exit()

with open(sys.argv[1], newline="") as table:
    rows = list(csv.DictReader(table))
tokenizer = AutoTokenizer.from_pretrained(BASE)
data = dict(tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt"))
data["labels"] = torch.tensor([int(row["label"]) for row in rows])

for line in sys.stdin:
    task = json.loads(line)
    set_peft_model_state_dict(model, load_file(f"{task['model']}/adapter_model.safetensors"))
    with torch.no_grad():
        scores = model.eval()(**data)
    accuracy = (scores.logits.argmax(dim=1) == data["labels"]).float().mean().item()

    if task["task"] == "train":
        torch.manual_seed(zlib.crc32(f"{task['id']} {task['round']}".encode()))
        optimizer = torch.optim.AdamW(model.train().parameters(), lr=task["params"]["lr"])
        for batch in torch.randperm(len(rows)).split(8):
            optimizer.zero_grad()
            model(**{key: column[batch] for key, column in data.items()}).loss.backward()
            optimizer.step()
        model.save_pretrained(task["output"])

    report = {"samples": len(rows), "loss": scores.loss.item(), "metric": accuracy}
    print(json.dumps({"ticket": task["ticket"]} | report), flush=True)
