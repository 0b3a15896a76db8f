"""Q-networks as pure functions of their parameters, stacked so that many act and learn as one."""
