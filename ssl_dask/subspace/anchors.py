"""From the unions' scatter to Saab's anchors."""

import numpy as np
import scipy.linalg

NO_VARIANCE = 1e-12  # of the total


def solve_anchors(scatter: np.ndarray, filters: int) -> tuple[np.ndarray, np.ndarray]:
    """One direction's (filter, union) anchors, DC first, and each one's share of the variance."""
    size = len(scatter)
    total = np.trace(scatter)
    dc = np.full(size, size**-0.5)
    # This generator's stream is frozen, so signs are the same in every release of NumPy.
    generic = np.random.RandomState(0).standard_normal((filters, size))

    found = [dc]
    if filters > 1:
        variances, vectors = _leading_beside(dc, scatter, filters - 1)
        found += list(vectors[variances > NO_VARIANCE * total])
    # Where the data span too few directions, rounding error must not choose the rest.
    anchors = np.linalg.qr(np.vstack([*found, *generic[len(found) :]]).T)[0].T
    # Signs decide what max-pooling keeps. "Largest entry positive" would flip between refits,
    # because a gradient anchor has two nearly equal peaks.
    anchors *= np.where(anchors @ generic[0] < 0, -1, 1)[:, None]
    anchors[0] = dc
    variances = np.maximum(np.sum(anchors @ scatter * anchors, axis=1), 0)
    return anchors, variances / total if total > 0 else variances


def _leading_beside(dc: np.ndarray, scatter: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """The leading eigenpairs within DC's complement, found by reflecting DC onto the first axis."""
    normal = dc.copy()
    normal[0] += 1
    normal *= np.sqrt(2) / np.linalg.norm(normal)
    pull = scatter @ normal
    pull -= normal * (normal @ pull) / 2
    reflected = scatter - np.stack([normal, pull], axis=1) @ np.stack([pull, normal])
    last = len(dc) - 2
    variances, vectors = scipy.linalg.eigh(
        reflected[1:, 1:], subset_by_index=(last - count + 1, last)
    )
    vectors = np.pad(vectors.T[::-1], ((0, 0), (1, 0)))
    return variances[::-1], vectors - np.outer(vectors @ normal, normal)
