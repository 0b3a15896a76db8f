"""Experience: the behaviour policy, the collector and the replay buffer."""
