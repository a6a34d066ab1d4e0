"""XGBoost's own server: SIZE PORT [KEY CERT TRUST]. It binds every address."""

import sys

import xgboost.federated

size, port, *pem = sys.argv[1:]
xgboost.federated.run_federated_server(int(size), int(port), *pem)
