"""A trainer that a test can look into."""

from contextlib import closing

import toys

from hmodrl import schema, settings
from hmodrl.dqn.trainer import DqnTrainer
from hmodrl.run.plan import make_plan


def trainer_for(source, run=0, **changes):
    plan = make_plan(schema.parse(settings.Config, toys.config(source, **changes)), trust=True)
    with closing(DqnTrainer(plan.job(len(plan.config.stages) - 1, None))) as trainer:
        trainer.collector.learned = True
        for _ in range(run):
            trainer.step()
        trainer.publish()
    return trainer
