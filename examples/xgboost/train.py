"""One site of three. It holds only some of the digits, and ends with a model of all ten."""

import argparse
from pathlib import Path

import numpy as np
import xgboost as xgb

CLASSES = [(0, 1, 2), (3, 4, 5), (6, 7, 8, 9)]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("server", help="HOST:PORT")
parser.add_argument("rank", type=int, choices=range(len(CLASSES)))
parser.add_argument("--pem", type=Path, help="the folder that fl-keys export wrote, for TLS")
args = parser.parse_args()

table = np.loadtxt(Path(__file__).parent / "../digits/digits.csv", delimiter=",", skiprows=1)
held_out = np.arange(len(table)) % 5 == 0
test = table[held_out]
own = table[~held_out & np.isin(table[:, -1], CLASSES[args.rank])]

communicator = {
    "dmlc_communicator": "federated",
    "federated_server_address": args.server,
    "federated_world_size": len(CLASSES),
    "federated_rank": args.rank,
}
if args.pem:
    communicator["federated_server_cert_path"] = str(args.pem / "ca.pem")
    communicator["federated_client_key_path"] = str(args.pem / "key.pem")
    communicator["federated_client_cert_path"] = str(args.pem / "cert.pem")

# The matrix is built inside the context, because the sites agree on its histogram bins.
with xgb.collective.CommunicatorContext(**communicator):
    settings = {"objective": "multi:softmax", "num_class": 10, "max_depth": 4, "nthread": 1}
    model = xgb.train(settings, xgb.DMatrix(own[:, :-1], own[:, -1]), num_boost_round=20)

model.save_model(f"model-{args.rank}.json")
accuracy = np.mean(model.predict(xgb.DMatrix(test[:, :-1])) == test[:, -1])
print(f"rank={args.rank} samples={len(own)} accuracy={accuracy:.4f}")
