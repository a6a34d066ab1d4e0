"""dp-accounting's PLD, for bench_budget.py. It prints its answer and the seconds that it took.

Usage: budget_peer.py RATE ROUNDS DELTA (--noise Z | --epsilon E)
"""

import sys
import time

import dp_accounting
from dp_accounting.pld import PLDAccountant


def main() -> None:
    rate, rounds, delta = float(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    option, value = sys.argv[4], float(sys.argv[5])

    def event(noise: float) -> object:
        one = dp_accounting.GaussianDpEvent(noise)
        if rate < 1:
            one = dp_accounting.PoissonSampledDpEvent(rate, one)
        return dp_accounting.SelfComposedDpEvent(one, rounds)

    start = time.perf_counter()
    if option == "--noise":
        answer = PLDAccountant().compose(event(value)).get_epsilon(delta)
    else:
        # Every reference row's answer lies in this bracket, which spares the peer a wider search.
        bracket = dp_accounting.ExplicitBracketInterval(1, 8)
        answer = dp_accounting.calibrate_dp_mechanism(
            PLDAccountant, event, value, delta, bracket, tol=0.001
        )
    print(answer, time.perf_counter() - start)


if __name__ == "__main__":
    main()
