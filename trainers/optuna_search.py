"""Tune the learning rate with Optuna, which prunes the trials that lag behind.

pip install optuna && python trainers/optuna_search.py
"""

import optuna

import hmodrl


def score(trial: optuna.Trial) -> float:
    def report(progress) -> None:
        trial.report(progress.metrics.get("train/main/return", 0), progress.steps)
        if trial.should_prune():
            raise optuna.TrialPruned

    rate = trial.suggest_float("learning_rate", 1e-5, 1e-2, log=True)
    agent = hmodrl.Agent("CartPole-v1", trainer={"learning_rate": rate, "target_every": 20}, eval={"checks": 0})
    return agent.learn(3000, callback=report).evaluate(10)["return_mean"]


if __name__ == "__main__":
    sampler, pruner = optuna.samplers.TPESampler(seed=0), optuna.pruners.MedianPruner(2, n_warmup_steps=2000)
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    study.optimize(score, n_trials=6)
    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    print(f"{len(pruned)} pruned. The best, {study.best_params}, scored {study.best_value:.0f}")
