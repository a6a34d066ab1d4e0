"""One of three workers of XGBoost 1.7 or 2.0: DIGITS SERVER RANK row|column [PEM_FOLDER]."""

import sys

import numpy as np
import xgboost as xgb

digits, server, rank, split = sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4]
table = np.loadtxt(digits, delimiter=",", skiprows=1)
test, train = table[::5], np.delete(table, np.s_[::5], axis=0)
settings = {"objective": "multi:softmax", "num_class": 10, "max_depth": 4, "nthread": 1}
files = {"server_cert": "ca.pem", "client_key": "key.pem", "client_cert": "cert.pem"}
tls = {f"federated_{key}": f"{pem}/{name}" for key, name in files.items() for pem in sys.argv[5:]}


def columns(rows, name):
    """A split by column is read from a file, and only rank 0 has the labels."""
    own = np.array_split(rows[:, :-1], 3, axis=1)[rank]
    np.savetxt(name, np.column_stack([rows[:, -1], own]) if rank == 0 else own, delimiter=",")
    options = "?format=csv" + ("&label_column=0" if rank == 0 else "")
    return xgb.DMatrix(name + options, data_split_mode=xgb.core.DataSplitMode.COL)


with xgb.collective.CommunicatorContext(
    xgboost_communicator="federated",
    federated_server_address=server,
    federated_world_size=3,
    federated_rank=rank,
    **tls,
):
    if split == "row":
        own = train[train[:, -1] % 3 == rank]
        matrices = xgb.DMatrix(own[:, :-1], own[:, -1]), xgb.DMatrix(test[:, :-1])
    else:
        matrices = columns(train, f"train-{rank}.csv"), columns(test, f"test-{rank}.csv")
    model = xgb.train(settings, matrices[0], num_boost_round=10)
    accuracy = np.mean(model.predict(matrices[1]) == test[:, -1])

model.save_model(f"model-{rank}.json")
print(f"rank={rank} accuracy={accuracy:.4f}")
