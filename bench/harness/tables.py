"""Markdown tables, and those that several benchmarks have in common."""

from collections.abc import Iterable, Mapping, Sequence

from harness.series import Figures, Results, Row, Series, average

Cells = dict[str, str]  # by the titles of their columns


def print_table(caption: str, rows: Iterable[Mapping[str, str]]) -> None:
    """A cell that a row lacks is left empty. Without rows, it prints nothing."""
    rows = list(rows)
    if not rows:
        return
    titles = list({title: None for row in rows for title in row})
    print(f"\n{caption}\n\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    for row in rows:
        print("|", " | ".join(row.get(title, "") for title in titles), "|")


def print_grid(caption: str, results: Results, cell: str) -> None:
    """A row for each workload and a column for each contender, whose figures fill `cell`."""
    rows = ({"Workload": w} | {c: cell.format_map(r[c]) for c in r} for w, r in results.items())
    print_table(caption, rows)


def print_figures(caption: str, results: Results, columns: Mapping[str, str]) -> None:
    """A row for each workload and contender, whose figures fill the format of each column."""
    print_table(
        caption,
        (
            {"Workload": workload, "Contender": name}
            | {title: cell.format_map(figures) for title, cell in columns.items()}
            for workload, row in results.items()
            for name, figures in row.items()
        ),
    )


def baseline(row: Row) -> Figures:
    """Times are multiples of those of the first contender that ran."""
    return next(iter(row.values()))


def print_times(caption: str, results: Results, rest: str = "", ratio: str = ".2fx") -> None:
    """A grid whose cells have the time against the baseline's, and then the format `rest`."""

    def cell(figures: Figures, first: Figures) -> str:
        ms = figures["ms"]
        time = f"{ms: ms}" if figures is first else format(ms / first["ms"], ratio)
        return time + rest.format_map(figures)

    rows = ({"Workload": w} | {c: cell(r[c], baseline(r)) for c in r} for w, r in results.items())
    print_table(caption, rows)


def print_speeds(caption: str, results: Results, ours: str, peak: str = "peak_mib") -> None:
    """A loop's speed under `ours` over that under each other contender, and every peak."""
    rows = {loop: row for loop, row in results.items() if ours in row}
    names = list(next(iter(rows.values()), {}))
    others = [name for name in names if name != ours]

    def speed(row: Row, other: str) -> Series:
        return row[other]["ms"] / row[ours]["ms"]

    print_table(
        caption,
        (
            {"Loop": loop, "Step, ms": f"{row[ours]['ms']}"}
            | {f"Speed over {other}": f"{speed(row, other):.2fx}" for other in others}
            | {f"Peak: {name}": f"{row[name][peak]:.0f}" for name in names}
            for loop, row in rows.items()
        ),
    )
    print_table(
        f"The same for `{ours}` on average, with the least and the most of any loop.",
        (
            {
                "Against": other,
                "Speed": average(speed(row, other) for row in rows.values()),
                "Peak": average(row[ours][peak] / row[other][peak] for row in rows.values()),
            }
            for other in others
        ),
    )


def print_variants(results: Results, originals: Mapping[str, str], keys: Sequence[str]) -> None:
    """Compares each label of `originals` with the contender of which it is a variant."""

    def ratio(row: Row, label: str, key: str) -> Series:
        floor = 1 if key.endswith(("_mib", "faults")) else 0
        return row[label][key].at_least(floor) / row[originals[label]][key].at_least(floor)

    def cell(row: Row, label: str, key: str) -> str:
        figure = format(row[label][key], ".0f" if key.endswith("_mib") else "")
        return f"{figure} = {ratio(row, label, key):.2fx}" if label in originals else figure

    print_table(
        "Variants, also over their originals. In a ratio, MiB and faults count as at least 1.",
        (
            {"Workload": workload, "Contender": label} | {k: cell(row, label, k) for k in keys}
            for workload, row in results.items()
            for label in row
            if label in originals or label in originals.values()
        ),
    )
    print_table(
        "The same on average, with the least and the most of any workload.",
        (
            {"Variant": label}
            | {
                key: average(ratio(row, label, key) for row in results.values() if label in row)
                for key in keys
            }
            for label in originals
        ),
    )
