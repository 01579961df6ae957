"""Draws the README's picture: `python tools/memory_picture.py docs/memory-over-time.svg`

It runs one program with and without Tenure, and reads its resident size from the kernel. It needs
`tenure` on PATH, PyTorch and torchvision.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

# Each run trains for the same time, so the picture says nothing of speed.
PROGRAM = """
import time, torch, torchvision
model = torchvision.models.mobilenet_v2()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
print("ready", flush=True)
time.sleep(2)
end = time.monotonic() + 15
while time.monotonic() < end:
    loss = model(torch.randn(16, 3, 224, 224)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
time.sleep(60)
"""
WAYS = {
    "without Tenure": ("#7d8590", []),
    "tenure run": ("#2f81f7", ["tenure", "run", "--"]),
    "tenure run --memory 1GiB": ("#d1700f", ["tenure", "run", "--memory", "1GiB", "--"]),
}
SECONDS = 28
LEFT, RIGHT, TOP, BOTTOM = 52, 748, 56, 236

Samples = list[tuple[float, float]]


def measure(launcher: list[str]) -> Samples:
    """Seconds since the model was built, and the GiB that were resident then."""
    samples = []
    with subprocess.Popen(
        [*launcher, sys.executable, "-c", PROGRAM], stdout=subprocess.PIPE
    ) as job:
        if not (job.stdout and job.stdout.readline()):
            sys.exit("the program did not start; install torch and torchvision")
        start = time.monotonic()
        while (now := time.monotonic() - start) < SECONDS:
            if job.poll() is not None:
                sys.exit(f"the program ended early, with status {job.returncode}")
            pages = int(Path(f"/proc/{job.pid}/statm").read_text().split()[1])
            samples.append((now, pages * os.sysconf("SC_PAGESIZE") / 2**30))
            time.sleep(0.1)
        job.kill()
    return samples


def x_of(seconds: float) -> int:
    return round(LEFT + (RIGHT - LEFT) * seconds / SECONDS)


def text(x: int, y: int, words: str, anchor: str = "start", colour: str = "#57606a") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def draw(runs: dict[str, Samples]) -> str:
    peak = max(gib for samples in runs.values() for _, gib in samples)

    def y_of(gib: float) -> int:
        return round(BOTTOM - (BOTTOM - TOP) * gib / peak)

    title = (
        "Resident memory of a script that trains MobileNetV2 for about 15 seconds, and then rests"
    )
    parts = ['<rect width="760" height="264" fill="white"/>', text(LEFT, 18, title)]
    for gib in range(int(peak) + 1):
        parts.append(f'<path d="M{LEFT} {y_of(gib)}H{RIGHT}" stroke="#d8dee4"/>')
        parts.append(text(LEFT - 6, y_of(gib) + 4, f"{gib} GiB", "end"))
    parts += [text(x_of(tick), BOTTOM + 18, f"{tick} s", "middle") for tick in range(0, SECONDS, 5)]
    for place, (name, samples) in enumerate(runs.items()):
        colour = WAYS[name][0]
        points = " ".join(f"{x_of(seconds)},{y_of(gib)}" for seconds, gib in samples)
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        parts.append(text(LEFT + 150 * place, 40, f"&#9632; {name}", colour=colour))
    head = '<svg xmlns="http://www.w3.org/2000/svg" width="760" height="264" viewBox="0 0 760 264"'
    return "\n".join([f'{head} font-family="sans-serif" font-size="13">', *parts, "</svg>\n"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    measured = {name: measure(launcher) for name, (_, launcher) in WAYS.items()}
    Path(sys.argv[1]).write_text(draw(measured))
    for name, samples in measured.items():
        print(f"{name}: peak {max(gib for _, gib in samples):.2f} GiB, end {samples[-1][1]:.2f}")
