"""Keeps the default run of the tests short."""

import pytest


def after(count, cases):
    """The cases of a costly test, with those after the first `count` marked slow."""
    cases = list(cases)
    rest = [case if type(case) is tuple else (case,) for case in cases[count:]]
    return cases[:count] + [pytest.param(*case, marks=pytest.mark.slow) for case in rest]
