from tests.support.evals import evaluate, tasks

__all__ = ["evaluate", "tasks"]
