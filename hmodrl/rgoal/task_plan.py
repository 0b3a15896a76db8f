"""One task, thought through: the cost of finishing it from each pair of a state of progress and a place."""

import numpy as np

from hmodrl.rgoal.automaton import DONE, MAX_STATES, Automaton, Term
from hmodrl.rgoal.think import GIVE_UP, Graph, leg, option_costs, think

MAX_ENTRIES = 2**24  # of a table of costs


class Costs:
    """`table[progress, place]` on one graph."""

    def __init__(self, graph: Graph, automaton: Automaton) -> None:
        self.graph, self.automaton = graph, automaton
        self.table = np.full((2, len(graph.options) - 1), GIVE_UP)
        self.table[DONE] = 0
        self._labels = np.searchsorted(automaton.labels, graph.labels)

    def catch_up(self) -> None:
        """Think through the automaton's new states, each after all that can follow it."""
        known, count = len(self.table), len(self.automaton.tasks)
        if known < count:
            self.table = np.pad(self.table, ((0, count - known), (0, 0)), constant_values=GIVE_UP)
        for progress in range(known, count):
            think(self.graph, self.table, self.after(progress), progress)

    def after(self, progress: int) -> np.ndarray:
        return self.automaton.after[progress][self._labels]

    def by_choice(self, progress: int, place: int, choices: int) -> np.ndarray:
        return option_costs(self.graph, self.table, self.after(progress), progress, place, choices)

    def next_landmark(self, progress: int, place: int) -> tuple[int, int, int] | None:
        """The label, the progress and the place at the end of the plan's next leg."""
        after = self.after(progress)
        path = leg(self.graph, self.table, after, progress, place)
        if not len(path) or after[label := self.graph.label[path[-1]]] == progress:
            return None
        return int(self.graph.labels[label]), int(after[label]), int(self.graph.target[path[-1]])


class TaskPlan:
    """`moves` is over the places of the tabular model, and `legs` over the events, which the skills join."""

    def __init__(self, task: Term, moves: Graph, legs: Graph) -> None:
        labels = np.union1d(moves.labels, legs.labels).tolist()
        self.automaton = Automaton(task, labels, min(MAX_STATES, MAX_ENTRIES // len(moves.options)))
        self.moves, self.legs = Costs(moves, self.automaton), Costs(legs, self.automaton)
        self.step(DONE, 0)

    def step(self, progress: int, label: int) -> int:
        progress = self.automaton.step(progress, label)
        self.moves.catch_up()
        self.legs.catch_up()
        return progress
