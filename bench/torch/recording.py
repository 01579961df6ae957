"""What recording costs a training step of ResNet-18, in fresh processes that take turns."""

import statistics

from rounds import Schedule, Setup, print_row, run_round

ROUNDS = 5


def main() -> None:
    print_row(["Workload", "Step", "Recorded", "Ratio", "Single rounds"])
    print_row(["---"] * 5)
    for workload in ("resnet18-train", "resnet18-train-keeping"):
        setups = {name: Setup([workload, name]) for name in ("tenure", "recording")}
        rounds = [run_round(setups, Schedule(turns=20, steps_per_turn=2)) for _ in range(ROUNDS)]
        times = [statistics.median(taken[name]["ms"] for taken in rounds) for name in setups]
        ratios = [taken["recording"]["ms"] / taken["tenure"]["ms"] for taken in rounds]
        print_row(
            [
                workload,
                *(f"{time:.1f} ms" for time in times),
                f"{statistics.median(ratios):.3f}",
                f"{min(ratios):.3f} to {max(ratios):.3f}",
            ]
        )


if __name__ == "__main__":
    main()
