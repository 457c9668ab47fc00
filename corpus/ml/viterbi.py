"""Viterbi decoding. It uses NumPy alone, so that `corpus analyze` need not import numba."""

import numpy as np
from numpy.typing import NDArray


def decode_viterbi(
    scores: NDArray[np.floating], transitions: NDArray[np.floating]
) -> NDArray[np.int64]:
    """Return the state sequence that maximises the sum of `scores` and `transitions`.

    `scores` is (step, state). `transitions` scores each move into the next step, in one of three
    shapes: (from, to) for all moves; (move, from, to); or (move,) for a score of at most 0 on any
    change of state, which takes time linear in the number of states.
    """
    step_count, state_count = scores.shape
    states = np.arange(state_count)
    backpointers = np.empty((step_count - 1, state_count), np.int16)
    totals = scores[0].astype(float)
    if transitions.ndim > 1:  # As (move, to, from), the reduction runs over contiguous memory.
        incoming = np.ascontiguousarray(transitions.swapaxes(-1, -2))
        transitions = np.broadcast_to(incoming, (step_count - 1, state_count, state_count))
    for pointers, transition, score in zip(backpointers, transitions, scores[1:], strict=True):
        if transition.ndim:
            candidates = transition + totals
            pointers[:] = previous = candidates.argmax(axis=1)
            totals = candidates[states, previous]
        else:
            best = totals.argmax()
            after_change = totals[best] + transition
            pointers[:] = np.where(totals >= after_change, states, best)
            totals = np.maximum(totals, after_change)
        totals += score
    path = [int(totals.argmax())]
    for move in reversed(range(step_count - 1)):
        path.append(backpointers.item(move, path[-1]))
    return np.array(path[::-1], dtype=np.int64)
