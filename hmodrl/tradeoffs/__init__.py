"""Choosing among objectives once their modules are trained: searches and Pareto fronts."""
