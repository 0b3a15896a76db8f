"""Deep Q-learning. `losses.py` has the equations, and `trainer.py` the loop."""
