"""A tabular model from a replay buffer: the places that were met, and what each action did at each of them."""

from collections.abc import Mapping, Sequence

import numpy as np

from hmodrl.data.collector import Collector
from hmodrl.data.replay import EVENTS, NEXT, NONE, PREVIOUS, TERMINATED
from hmodrl.rgoal.places import coded, finest, means
from hmodrl.rgoal.think import COUNT, LABEL, graph_of, tallied
from hmodrl.spaces import Part

MAX_PLACES, MAX_TILES = 2**16, 2**12
MAX_TILED = 8  # numbers in an observation that is cut into tiles, or values in one that is shown as a position
TRIES = 8  # tiles are so large that each action has been tried this often in the average one
FORESEEN = 0.5  # tiles are of use if they foretell this share of the events


def no_model(parts: Mapping[str, Part]) -> dict[str, np.ndarray]:
    size = sum(part.size for part in parts.values())
    return {
        "widths": np.zeros(size),  # of the tiles
        "places": np.zeros(0, np.int64),  # their codes
        "positions": np.zeros((0, size * (size <= MAX_TILED))),
        "starts": np.zeros(0, np.int64),
        "moves": np.zeros((0, 5), np.int64),  # as `tallied` gives them
    }


def steps_in(collector: Collector, events: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows with a next one, their labels over `events`, and whether each terminated."""
    replay = collector.replay
    rows = np.flatnonzero(replay.links[: len(replay), NEXT] != NONE)
    noted, labels = replay.links[rows, EVENTS], np.zeros(len(rows), np.int64)
    for index, name in enumerate(events):
        labels |= (noted >> collector.events[name] & 1) << index
    return rows, labels, noted & TERMINATED > 0


def survey(
    collector: Collector, parts: Mapping[str, Part], events: Sequence[str], actions: int
) -> dict[str, np.ndarray]:
    """The model. It has no places if the observations are too varied for a table to say what comes next."""
    (rows, labels, terminated), model, replay = steps_in(collector, events), no_model(parts), collector.replay
    if not len(rows):
        return model
    seen = [replay.arrays[f"obs.{name}"][: len(replay)].reshape(len(replay), -1) for name in parts]
    following, codes = replay.links[rows, NEXT], coded(seen, model["widths"])
    arrivals = codes[following][codes[following] != codes[rows]]
    if tiled := len(np.unique(arrivals)) > max(len(arrivals) / 2, 1):
        numbers = np.concatenate([np.full(part.size, part.kind == "numbers") for part in parts.values()])
        if not 0 < numbers.sum() <= MAX_TILED:
            return model
        ranges = np.concatenate([part.max(0).astype(float) - part.min(0) for part in seen])
        model["widths"] = finest(seen, ranges * numbers, min(len(rows) // (TRIES * actions) + 1, MAX_TILES))
        codes = coded(seen, model["widths"])
    known, place = np.unique(codes, return_inverse=True)
    if len(known) > MAX_PLACES:
        return no_model(parts)
    source, target = place[rows], place[following]
    if tiled:  # a tile at the fringe, which no step has left, is no trap
        target = np.where(np.bincount(source, minlength=len(known))[target] > 0, target, source)
    moves = tallied(source, replay.actions[rows, 0], np.where(terminated, len(known), target), labels)
    if tiled and _foreseen(moves, len(known), actions, len(events)) < FORESEEN:
        return no_model(parts)
    shown = np.hstack(seen) if model["positions"].shape[1] else np.zeros((len(place), 0))
    starts = np.unique(place[replay.links[: len(replay), PREVIOUS] == np.arange(len(replay))])
    return model | {"places": known, "positions": means(place, shown, len(known)), "starts": starts, "moves": moves}


def _foreseen(moves: np.ndarray, places: int, actions: int, events: int) -> float:
    """When an event happened: how often the other tries of that move had it too. The mean over the events."""
    outcomes = graph_of(moves, places, actions).outcomes[:-1]
    tries, shares = np.add.reduceat(moves[:, COUNT], outcomes), []
    for bit in range(events):
        if (hits := np.add.reduceat(moves[:, COUNT] * (moves[:, LABEL] >> bit & 1), outcomes)).any():
            shares.append((hits * (hits - 1) / (tries - 1).clip(1)).sum() / hits.sum())
    return float(np.mean(shares)) if shares else 1.0
