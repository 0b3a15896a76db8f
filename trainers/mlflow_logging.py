"""Log every metric to MLflow, in a local database. For Weights & Biases, call `wandb.log` in the same place.

pip install mlflow && python trainers/mlflow_logging.py && mlflow ui --backend-store-uri sqlite:///mlflow.db
"""

import mlflow

import hmodrl


def log(progress) -> None:
    mlflow.log_metrics(progress.metrics, step=progress.steps)


if __name__ == "__main__":
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    with mlflow.start_run() as run:
        agent = hmodrl.Agent("CartPole-v1")
        mlflow.log_params(agent.config.trainer.model_dump())
        agent.learn(2000, callback=log)
    print(run.info.run_id)
