"""The beam search that follows a performance through a score, one played note at a time.

A hypothesis has a position (an event), a bit mask of the recent expected notes that it has matched,
and a tempo. The "lost" hypothesis has no position. Costs approximate negative log probabilities.
"""

import math

import numpy as np
from numpy.typing import NDArray

from corpus.music.columns import Floats, Ints
from corpus.runtime.jit import compiled

# The move by which a hypothesis reached a note. A move from 0 up is the index of a branch.
STRAIGHT, JUMPED, LOST, RESTARTED = -1, -2, -3, -4

_WIDTH, _MAX_HYPOTHESES, _MAX_SEEDS = 70.0, 120, 8
# Alternatives in one region of 2**_REGION_BITS events are soon resolved, unlike distant ones.
# The beam width there grows while the recent cost of a note is above that of clean playing.
_LOCAL_WIDTH, _REGION_BITS, _CLEAN_NOTE, _WIDTH_PER_COST = 10.0, 3, 0.5, 70.0
_THIN_EVENT_SIZE, _WIDTH_PER_NOTE = 1.7, 20.0  # It also grows with the notes in an event.
_FAR_BEHIND, _FAR_WIDTH_FRACTION = 20.0, 0.3  # Such a region gets a narrower beam.
_RESTART_PROTECTION = 10  # For this many notes after a jump, the width covers a restart cost.
# A distance in notes, and the cost of a restart for each unit of log distance beyond it. Without a
# pause, a cut to similar music soon becomes as likely.
_AFTER_PAUSE, _WITHOUT_PAUSE = (16.0, 10.0), (10.0, 20.0)
# Notes before the first match cost less than extra notes, so a short false start is skipped.
_LEADING_NOTE, _MAX_LEADING_NOTES = 1.2, 32
RESTART_COST = 22.0  # That of a restart without a pause.
_CHORD_SEC = 0.04
_ORNAMENT_NOTE, _LATE_NOTE, _LOST_NOTE = 1.3, 1.3, 2.6
_LEAVE, _ENTER, _LATE_START, _FIXED_BONUS = 20.0, 20.0, 2.0, 150.0
_EVENTS_AHEAD, _EVENTS_BACK, _MASK_BITS = 7, 8, 62
_COST, _MATCH_SEC, _EVENT_SEC, _SUM_SEC, _SUM_QUARTERS = range(5)
_EVENT, _MASK, _PARENT, _EXPECTED, _MOVE, _PROTECTED_NOTES = range(6)


@compiled
def _update_tempo(
    elapsed_sec: float, quarters: float, slack_sec: float, sum_sec: float, sum_quarters: float
) -> tuple[float, float, float]:
    """Return the cost of a step's timing, and the decaying sums whose ratio is the tempo."""
    if sum_quarters <= 0:
        return (0.0, 0.0, 0.0) if slack_sec else (0.0, elapsed_sec, quarters)
    expected_sec = quarters * sum_sec / sum_quarters
    error = math.log((elapsed_sec + 0.04 + slack_sec) / (expected_sec + 0.04 + slack_sec))
    # A tempo estimated from few notes has less weight, and decays faster after a large error.
    weight = min(0.4 + sum_sec, 1.3)
    decay = 0.8 / (1 + 0.5 * error * error)
    return (
        min(weight * math.log1p(error * error * (8 if error < 0 else 3)), 3.5),
        decay * sum_sec + min(elapsed_sec, 3 * expected_sec + 0.2),
        decay * sum_quarters + quarters,
    )


@compiled
def _compute_jump_cost(distance: int, total: int, silent_notes: float) -> float:
    """Return the cost of a jump over `distance` expected notes. Short jumps cost less."""
    cost = math.log1p(abs(distance) / 30) + 8 * abs(distance) / total
    if distance > 0 and silent_notes > 0:  # The length of a silence predicts the distance.
        cost -= 8 * math.exp(-8 * math.log(distance / silent_notes) ** 2)
    return cost


@compiled
def _select_seeds(
    seed_first: Ints,
    seed_stop: Ints,
    seed_events: Ints,
    note: int,
    event: int,
    can_defer: bool,
    seeds: Ints,
) -> int:
    """Put the events that `note` may jump to from `event` into `seeds`, and return their number.

    There are none if `can_defer` is set and the next event is among them.
    """
    count = 0
    for row in range(len(seed_first)):
        first, stop = seed_first[row, note], seed_stop[row, note]
        # Of a run that occurs often, keep the positions nearest to `event`.
        while stop - first > _MAX_SEEDS:
            cut = max(1, (stop - first - _MAX_SEEDS) // 2)
            if seed_events[(first + stop) // 2] < event:
                first += cut
            else:
                stop -= cut
        for index in range(first, stop):
            if can_defer and seed_events[index] == event + 1:
                return 0
            seeds[count] = seed_events[index]
            count += 1
    return count


@compiled
def run_beam_search(
    played_pitch: Ints,
    onset_sec: Floats,
    extra_cost: Floats,
    fixed_index: Ints,
    pitch: Ints,
    event_index: Ints,
    skip_cost: Floats,
    bounds: Ints,
    event_quarter: Floats,
    event_slack: Floats,
    ornament_pitches: NDArray[np.bool_],
    next_branch: Ints,
    branches: Ints,
    branch_cost: Floats,
    seed_first: Ints,
    seed_stop: Ints,
    seed_events: Ints,
    silent_notes: Floats,
    restart_cost: Floats,
    starts_opening: NDArray[np.bool_],
    opening_stop_event: int,
    is_in_first_measure: NDArray[np.bool_],
    end_cost: Floats,
) -> tuple[Ints, Ints]:
    """Return each played note's expected note (or -1) and the move by which it was reached.

    Event 0 is empty and precedes the music. `bounds` holds each event's first expected note. A
    branch leads from the end of one event to the start of another. A restart is a cheaper jump
    back. Before `opening_stop_event`, one to the first measure costs the same from any distance.
    """
    count, events = len(played_pitch), len(bounds) - 1
    capacity = _MAX_HYPOTHESES + 1
    # Back-pointers: the parent, expected note and move of each hypothesis after each note.
    history, history_start = (
        np.empty((8 * count + capacity, 3), np.int32),
        np.zeros(count + 1, np.int64),
    )
    # The lowest cost in or beside each region. The last entry serves as region -1.
    region_cost = np.full((events >> _REGION_BITS) + 3, np.inf)
    # Row 0 is the lost hypothesis, in the beam and in the pool of its successors.
    beam, beam_int = np.zeros((capacity, 5)), np.zeros((capacity, 6), np.int64)
    pool, pool_int = np.zeros((2 * events + 1, 5)), np.zeros((2 * events + 1, 6), np.int64)
    seeds = np.zeros(2 * _MAX_SEEDS, np.int64)
    slot_rows = np.zeros(2 * events, np.int64)
    beam[0, _COST], beam_int[1, _MASK] = _LATE_START, -1
    beam_size, best, recent_cost = 2, 1, 0.0
    for note in range(count):
        key, now, fixed = played_pitch[note], onset_sec[note], fixed_index[note]
        pool_size = 1
        local_width = _LOCAL_WIDTH + _WIDTH_PER_COST * max(recent_cost - _CLEAN_NOTE, 0.0)
        low, high = max(beam_int[best, _EVENT] - 4, 0), min(beam_int[best, _EVENT] + 8, events)
        event_size = (bounds[high] - bounds[low]) / (high - low)
        local_width += _WIDTH_PER_NOTE * max(event_size - _THIN_EVENT_SIZE, 0.0)
        leaves = beam[best, _COST] + _LEAVE < beam[0, _COST]
        lost_parent = best if leaves else 0
        lost_cost = beam[lost_parent, _COST] + (_LEAVE if leaves else 0.0)
        lost_event = beam_int[lost_parent, _EVENT]
        pool[0, _COST] = lost_cost + _LOST_NOTE
        pool_int[0, _EVENT], pool_int[0, _PARENT] = lost_event, lost_parent
        pool_int[0, _EXPECTED], pool_int[0, _MOVE] = -1, LOST
        lowest = pool[0, _COST]

        # While the coming notes continue the best hypothesis, any jump can be made later.
        has_pause = restart_cost[note] <= RESTART_COST - 2
        can_defer = leaves and not has_pause
        seed_count = _select_seeds(
            seed_first, seed_stop, seed_events, note, lost_event, can_defer, seeds
        )
        # One more seed is a fixed note's event, or else the last position of the lost hypothesis.
        # The last is the start of the piece.
        for source in range(1, beam_size + seed_count + 1 + starts_opening[note]):
            is_seed = source >= beam_size
            parent = lost_parent if is_seed else source
            event, mask = beam_int[parent, _EVENT], beam_int[parent, _MASK]
            base, move = beam[parent, _COST], STRAIGHT
            match_sec, event_sec = beam[parent, _MATCH_SEC], beam[parent, _EVENT_SEC]
            sum_sec, sum_quarters = beam[parent, _SUM_SEC], beam[parent, _SUM_QUARTERS]
            if is_seed:
                seed = source - beam_size
                event = seeds[seed] - 1 if seed < seed_count else lost_event
                if seed > seed_count:
                    event = 0
                elif seed == seed_count and fixed >= 0:
                    event = event_index[fixed] - 1
                elif seed == seed_count and leaves:
                    continue
                distance = bounds[event] - bounds[lost_event]
                base = lost_cost + _ENTER
                if lost_event:
                    base += _compute_jump_cost(distance, len(pitch), silent_notes[note])
                else:  # An excerpt is taken to be at the first position that fits.
                    base += distance / len(pitch)
                mask, move, sum_sec, sum_quarters = -1, JUMPED, 0.0, 0.0
                if leaves and seed != seed_count and distance < 0:
                    cost = beam[best, _COST] + restart_cost[note]
                    if not (lost_event < opening_stop_event and is_in_first_measure[event + 1]):
                        near, weight = _AFTER_PAUSE if has_pause else _WITHOUT_PAUSE
                        cost += weight * math.log(max(-distance / near, 1.0))
                    if cost < base:
                        base, move = cost, RESTARTED
            protected_notes = (
                _RESTART_PROTECTION if is_seed else beam_int[parent, _PROTECTED_NOTES] - 1
            )
            width = max(local_width, RESTART_COST + 2) if protected_notes > 0 else local_width
            origin, origin_cost = event, base
            branch = len(branches) if is_seed else next_branch[event]
            while True:
                end = bounds[event + 1]
                is_straight = move == STRAIGHT
                start = (
                    max(bounds[max(event - _EVENTS_BACK, 0)], end - _MASK_BITS)
                    if is_straight
                    else end
                )
                last = bounds[min(event + _EVENTS_AHEAD + 1, events)]
                # The index before `start` represents an insertion.
                for expected in range(start - 1 if is_straight else start, last):
                    to, to_mask, to_expected = event, mask, expected
                    to_match_sec, to_event_sec = now, event_sec
                    to_sec, to_quarters = sum_sec, sum_quarters
                    if expected < start:
                        cost = (
                            _ORNAMENT_NOTE
                            if ornament_pitches[event, key & 127]
                            else extra_cost[note]
                        )
                        if event == 0 and note < _MAX_LEADING_NOTES:
                            cost = min(cost, _LEADING_NOTE)
                        to_expected, to_match_sec = -1, match_sec
                    elif pitch[expected] != key and expected != fixed:
                        continue
                    elif expected < end:
                        if mask >> (end - 1 - expected) & 1:
                            continue
                        to_mask |= 1 << (end - 1 - expected)
                        note_event = event_index[expected]
                        lowest_cost = (
                            base - skip_cost[expected] + (_LATE_NOTE if note_event < event else 0)
                        )
                        if (
                            lowest_cost > region_cost[to >> _REGION_BITS] + width
                            and expected != fixed
                        ):
                            continue
                        wait = (now - match_sec) / (0.04 + event_slack[note_event])
                        cost = min(0.4 * math.log1p(wait * wait), 4.0) - skip_cost[expected]
                        if note_event < event:
                            behind = event_quarter[event] - event_quarter[note_event]
                            behind *= sum_sec / (sum_quarters + 1e-9)
                            delay = (behind + now - event_sec) / (0.1 + event_slack[note_event])
                            cost += _LATE_NOTE + math.log1p(delay * delay)
                    else:
                        to = event_index[expected]
                        to_end = bounds[to + 1]
                        # Each note up to here costs an omission, refunded if it is matched.
                        skipped = 0.0
                        for missed in range(end, to_end):
                            skipped += skip_cost[missed]
                        cost = skipped - skip_cost[expected]
                        to_mask = mask << (to_end - end) if to_end - end < _MASK_BITS else 0
                        to_mask |= 1 << min(to_end - 1 - expected, _MASK_BITS)
                        to_event_sec = now
                        if (
                            base + cost > region_cost[to >> _REGION_BITS] + width
                            and expected != fixed
                        ):
                            continue
                        if is_straight and event > 0:
                            quarters = event_quarter[to] - event_quarter[event]
                            slack = event_slack[to] + event_slack[event]
                            timing_cost, to_sec, to_quarters = _update_tempo(
                                now - event_sec, quarters, slack, sum_sec, sum_quarters
                            )
                            cost += timing_cost
                    cost += base - (_FIXED_BONUS if fixed >= 0 and to_expected == fixed else 0.0)
                    region = to >> _REGION_BITS
                    if cost > min(lowest + _WIDTH, region_cost[region] + width):
                        continue
                    for adjacent in range(region - 1, region + 2):
                        region_cost[adjacent] = min(region_cost[adjacent], cost)
                    # Among repeated chords, an event reached by this chord or by an earlier one
                    # has different continuations, so each event has two slots.
                    slot = 2 * to + (now - to_event_sec > _CHORD_SEC)
                    row = slot_rows[slot]
                    if row == 0:
                        row = slot_rows[slot] = pool_size
                        pool_size += 1
                    elif cost >= pool[row, _COST]:
                        continue
                    lowest = min(lowest, cost)
                    pool[row, _COST], pool[row, _MATCH_SEC] = cost, to_match_sec
                    pool[row, _EVENT_SEC], pool[row, _SUM_SEC] = to_event_sec, to_sec
                    pool[row, _SUM_QUARTERS] = to_quarters
                    pool_int[row, _EVENT], pool_int[row, _MASK] = to, to_mask
                    pool_int[row, _PARENT], pool_int[row, _EXPECTED] = parent, to_expected
                    pool_int[row, _MOVE], pool_int[row, _PROTECTED_NOTES] = (
                        move,
                        protected_notes,
                    )
                if branch >= len(branches) or branches[branch, 0] > origin + 3:
                    break
                base = origin_cost + branch_cost[branch]
                for missed in range(bounds[origin + 1], bounds[branches[branch, 0] + 1]):
                    base += skip_cost[missed]
                event, mask, move = branches[branch, 1] - 1, -1, branch
                branch += 1

        recent_cost += 0.1 * (max(lowest - beam[best, _COST], 0.0) - recent_cost)
        for row in range(1, pool_size):
            leader_cost = region_cost[pool_int[row, _EVENT] >> _REGION_BITS]
            width = local_width
            if leader_cost > lowest + _FAR_BEHIND:
                width *= _FAR_WIDTH_FRACTION
            elif pool_int[row, _PROTECTED_NOTES] > 0:
                width = max(width, RESTART_COST + 2)
            if pool[row, _COST] > leader_cost + width:
                pool[row, _COST] = np.inf
        limit = lowest + _WIDTH
        while True:
            within = 0
            for row in range(1, pool_size):
                within += pool[row, _COST] <= limit
            if within <= _MAX_HYPOTHESES or limit < lowest + 1:
                break
            limit = lowest + 0.9 * (limit - lowest)
        beam_size, best = 0, 0
        if history_start[note] + capacity > len(history):
            history = np.concatenate((history, np.empty_like(history)))
        for row in range(pool_size):
            if row:
                slot = 2 * pool_int[row, _EVENT]
                slot_rows[slot] = slot_rows[slot + 1] = 0
                region = pool_int[row, _EVENT] >> _REGION_BITS
                region_cost[region - 1] = region_cost[region] = region_cost[region + 1] = np.inf
            if row == 0 or (pool[row, _COST] <= limit and beam_size < capacity):
                for field in range(5):
                    beam[beam_size, field] = pool[row, field]
                    beam_int[beam_size, field] = pool_int[row, field]
                beam_int[beam_size, _PROTECTED_NOTES] = pool_int[row, _PROTECTED_NOTES]
                for field in range(3):
                    history[history_start[note] + beam_size, field] = pool_int[row, _PARENT + field]
                if best == 0 or pool[row, _COST] < beam[best, _COST]:
                    best = beam_size
                beam_size += 1
        history_start[note + 1] = history_start[note] + beam_size

    expected_index, moves = np.empty(count, np.int64), np.empty(count, np.int64)
    row, lowest = 0, np.inf
    for last in range(beam_size):
        cost = beam[last, _COST] + end_cost[beam_int[last, _EVENT]] + (0 if last else _LEAVE / 2)
        if cost < lowest:
            row, lowest = last, cost
    for note in range(count - 1, -1, -1):
        step = history[history_start[note] + row]
        row, expected_index[note], moves[note] = step[0], step[1], step[2]
    return expected_index, moves
