"""A run: its plan, its folder, and the loop that takes it through its stages."""

# What each stream of a run's seed is for. Scores come from episodes that neither trained nor chose the weights.
TRAINING, CHOOSING, SCORING, CONFIRMING = range(4)
