from tests.support.redis import redis, workers
from tests.support.runs import any_ledger, ledger

__all__ = ["any_ledger", "ledger", "redis", "workers"]
