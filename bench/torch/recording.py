"""What recording costs a training step of ResNet-18, in fresh processes that take turns."""

from statistics import mean

from rounds import Schedule, Setup, print_row, run_round

COPIES = 4  # two processes that do the same differ by a percent or two


def main() -> None:
    print_row(["Workload", "Step", "Recorded", "Ratio"])
    print_row(["---"] * 4)
    allocators = ("tenure", "recording")
    for workload in ("resnet18-train", "resnet18-train-keeping"):
        setups = {
            f"{allocator} {copy}": Setup([workload, allocator])
            for copy in range(COPIES)
            for allocator in allocators
        }
        figures = run_round(setups, Schedule(turns=100))
        plain, recorded = (
            mean(figures[f"{allocator} {copy}"]["ms"] for copy in range(COPIES))
            for allocator in allocators
        )
        print_row([workload, f"{plain:.1f} ms", f"{recorded:.1f} ms", f"{recorded / plain:.3f}"])


if __name__ == "__main__":
    main()
