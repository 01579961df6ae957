"""Clusters 2 GiB of points with NumPy, a batch at a time, and keeps each point's distances."""

import numpy as np

from figures import Steps, digest

BATCHES, POINTS, FEATURES, CLUSTERS = 32, 65536, 256, 64


def main() -> None:
    random = np.random.default_rng(0)
    batches = [random.random((POINTS, FEATURES), dtype=np.float32) for _ in range(BATCHES)]
    centres = batches[0][:CLUSTERS].copy()
    steps = Steps()
    for _ in range(6):
        steps.start()
        distances = [(centres**2).sum(axis=1) - 2 * (batch @ centres.T) for batch in batches]
        sums = np.zeros_like(centres)
        counts = np.ones(CLUSTERS, dtype=np.float32)
        for batch, distance in zip(batches, distances, strict=True):
            membership = np.eye(CLUSTERS, dtype=np.float32)[distance.argmin(axis=1)]
            sums += membership.T @ batch
            counts += membership.sum(axis=0)
        centres = sums / counts[:, None]
        steps.end()
    steps.report(digest([centres.data]))


if __name__ == "__main__":
    main()
