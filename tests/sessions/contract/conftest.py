"""What every store must do. Each test here runs on SQLite and on PostgreSQL."""

import pytest


@pytest.fixture
def store(any_store):
    return any_store
