"""The path through a score that its repeat signs and jumps ask for."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from corpus.music.columns import Ints
from corpus.music.score import Measures

# Nested repeats multiply. Once the path is this many times the score, no more are taken.
MAX_PATH_FACTOR = 100
RETURNS = frozenset(("dacapo", "dalsegno"))
AFTER_JUMP = "after-jump"
SECTION = "section="


@dataclass
class _RepeatSection:
    """A repeated passage with its endings."""

    start: int
    endings: set[int] = field(default_factory=set)
    exit_ending: int = 0  # The ending that holds a Fine or To Coda.
    pass_number: int = 1


def compute_full_path(measures: Measures) -> Ints:
    """Return measure indexes in playing order, with every repeat and jump taken.

    After a da capo or dal segno, music already heard is played once, with its last ending,
    unless its repeat sign says otherwise. A stated order of sections overrides all signs.
    """
    if section_path := _follow_sections(measures):
        return np.array(section_path, dtype=np.int64)
    voltas = [{int(number) for number in text.split()} for text in measures.volta]
    jumps = [set(text.split()) for text in measures.jumps]
    repeats = _find_repeats(measures, voltas, jumps)
    indexes_by_word: defaultdict[str, list[int]] = defaultdict(list)
    for index, words in enumerate(jumps):
        for word in words:
            indexes_by_word[word].append(index)
    last_ending_measures = _find_last_ending_measures(repeats, voltas)
    path: list[int] = []
    jumped_from: set[int] = set()
    replay_until = -1
    index = steps = 0
    while index < len(measures):
        steps += 1
        repeat, is_replay = repeats.get(index), index <= replay_until
        may_go_back = steps < MAX_PATH_FACTOR * len(measures)
        if repeat and voltas[index]:
            last_ending = repeat.exit_ending or max(repeat.endings)
            if (last_ending if is_replay else repeat.pass_number) not in voltas[index]:
                index += 1
                continue
        path.append(index)
        is_due = not is_replay or (AFTER_JUMP in jumps[index] and not voltas[index])
        if repeat and measures.repeat_times[index] and is_due and may_go_back:
            is_ending = voltas[index] and repeat.pass_number < max(repeat.endings)
            if is_ending or repeat.pass_number < measures.repeat_times[index]:
                repeat.pass_number += 1
                for inner in map(repeats.get, range(repeat.start, index)):
                    if inner and inner is not repeat and inner.start >= repeat.start:
                        inner.pass_number = 1
                index = repeat.start
                continue
            repeat.pass_number = repeat.pass_number if voltas[index] else 1
        if is_replay and "fine" in jumps[index]:
            break
        codas = indexes_by_word[_get_jump_target(jumps[index], "tocoda", "coda")]
        if is_replay and codas and codas[-1] > index:
            index = codas[bisect_right(codas, index)]
        elif jumps[index] & RETURNS and index not in jumped_from and may_go_back:
            jumped_from.add(index)
            replay_until = last_ending_measures[index]
            segnos = indexes_by_word[_get_jump_target(jumps[index], "dalsegno", "segno")]
            signs_before = bisect_right(segnos, index)
            index = segnos[signs_before - 1] if signs_before else 0
        else:
            index += 1
    return np.array(path, dtype=np.int64)


def set_full_path(measures: Measures, path: list[int]) -> Measures:
    """Return measures whose full path is `path`, with sections where the signs give another."""
    if not path or path == compute_full_path(measures).tolist():
        return measures
    leaps = [pair for pair in pairwise([-1, *path, len(measures)]) if pair[1] != pair[0] + 1]
    starts = {0, *(index for before, after in leaps for index in (before + 1, after))}
    starts.discard(len(measures))
    ranks: dict[int, list[str]] = {start: [] for start in starts}
    for rank, start in enumerate((index for index in path if index in starts), start=1):
        ranks[start].append(str(rank))
    jumps = measures.jumps.copy()
    for start, section_ranks in ranks.items():
        jumps[start] = f"{jumps[start]} {SECTION}{','.join(section_ranks)}".lstrip()
    return replace(measures, jumps=jumps)


def _follow_sections(measures: Measures) -> list[int]:
    """Return the path that the `section=` words give, which is empty without any."""
    ranks = {
        index: text.partition(SECTION)[2].partition(" ")[0].split(",")
        for index, text in enumerate(measures.jumps)
        if SECTION in text
    }
    visits = sorted(
        (int(rank), start, end)
        for start, end in pairwise([*ranks, len(measures)])
        for rank in filter(None, ranks[start])
    )
    path: list[int] = []
    for _, start, end in visits:
        if len(path) < MAX_PATH_FACTOR * len(measures):
            path += range(start, end)
    return path


def _get_jump_target(words: set[str], jump: str, sign: str) -> str:
    """Return the word that marks where a measure's jump leads, or "" if it has no such jump."""
    jump_words = [word for word in words if word.startswith(jump)]
    return max(jump_words).replace(jump, sign) if jump_words else ""


def _find_last_ending_measures(
    repeats: dict[int, _RepeatSection], voltas: list[set[int]]
) -> list[int]:
    """Return for each measure itself, or the end of the set of endings that it lies in."""
    last = list(range(len(voltas)))
    for index in reversed(range(len(voltas))):
        if voltas[index] and repeats.get(index + 1) is repeats[index]:
            last[index] = last[index + 1]
    return last


def _find_repeats(
    measures: Measures, voltas: list[set[int]], jumps: list[set[str]]
) -> dict[int, _RepeatSection]:
    """Map each ending and closing sign to its repeat.

    Without an opening sign, a repeat starts where the one before it ended.
    """
    repeats: dict[int, _RepeatSection] = {}
    opened: list[int] = []
    section_start = 0
    for index, numbers in enumerate(voltas):
        if measures.starts_repeat[index]:
            opened.append(index)
        if numbers or measures.repeat_times[index]:
            before = repeats[index - 1] if numbers and index and voltas[index - 1] else None
            if before and (numbers == voltas[index - 1] or not numbers & before.endings):
                repeat = before
            else:
                repeat = _RepeatSection(opened.pop() if opened else section_start)
            repeat.endings |= numbers
            if numbers and jumps[index] & {"fine", "tocoda"}:
                repeat.exit_ending = max(numbers)
            repeats[index] = repeat
            section_start = index + 1
        elif jumps[index] & RETURNS:
            section_start = index + 1
    return repeats


def find_path_without_repeats(measures: Measures) -> Ints:
    """Play each repeated passage once, with its last ending. A da capo or dal segno is taken."""
    full = compute_full_path(measures).tolist()
    path: list[int] = []
    visits: Counter[int] = Counter()
    for index, following in pairwise([*full, len(measures)]):
        path.append(index)
        visits[index] += 1
        times = measures.repeat_times[index]
        may_jump = not {"dacapo", "dalsegno"}.isdisjoint(measures.jumps[index].split())
        if following <= index and times and (visits[index] < times or not may_jump):
            while path and following <= path[-1] <= index and path.pop() != following:
                pass
    return np.array(path, dtype=np.int64)
