"""Stop as soon as the agent is good enough.

python trainers/early_stopping.py
"""

import hmodrl


def not_good_enough(progress) -> bool:
    """`eval/return` is that of the latest periodic evaluation. Returning False stops the learning."""
    return progress.metrics.get("eval/return", 0) < 100


if __name__ == "__main__":
    agent = hmodrl.Agent("CartPole-v1", eval={"checks": 30, "check_episodes": 5})
    agent.learn(30_000, callback=not_good_enough)
    print(f"Stopped after {agent.steps} steps, with a return of {agent.evaluate(10)['return_mean']:.0f}")
