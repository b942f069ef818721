import random

import pytest

from agent_tui_sandboxes.checkpoints.garbage_collection import reachable
from agent_tui_sandboxes.checkpoints.objects import CheckpointError, ObjectStore
from agent_tui_sandboxes.checkpoints.remote import CheckpointSender, fetch
from agent_tui_sandboxes.checkpoints.trees import Trees
from tests.support.checkpoints import stored


@pytest.fixture
def depot(shared_store):
    return shared_store.depot


@pytest.fixture
def sent(recorder, depot, repo, shadow, monkeypatch):
    """The ids that the recorder has sent."""
    repo.write({f"folder{n % 5}/file{n}": str(n) for n in range(30)})
    ids, put = [], depot.put

    def counting(objects, sweeps):
        ids.extend(item[0] for item in objects)
        return put(objects, sweeps)

    monkeypatch.setattr(depot, "put", counting)
    recorder.checkpoints.on_taken = CheckpointSender(shadow, depot, "one", lambda content: False).send
    return ids


def arrives_whole(recorder, depot, folder):
    fetch(folder, depot, recorder.ids)
    return reachable(ObjectStore(folder), recorder.ids) == reachable(
        recorder.checkpoints.objects, recorder.ids
    )


async def test_a_step_sends_only_what_it_changed(recorder, depot, sent, tmp_path):
    await recorder.checkpoints.snapshot()
    sent.clear()
    await recorder.step("echo new > folder1/file1")
    assert len(sent) == 4  # the file, its folder, the workspace and the top
    assert arrives_whole(recorder, depot, tmp_path / "there")


async def test_a_sweep_in_the_middle_of_sending_loses_nothing(recorder, depot, sent, tmp_path, monkeypatch):
    monkeypatch.setattr("agent_tui_sandboxes.checkpoints.remote._BATCH_BYTES", 2000)
    put, sweeps = depot.put, [depot.sweep]

    def put_and_sweep(*arguments):
        is_put = put(*arguments)
        if sweeps:
            sweeps.pop()()
        return is_put

    monkeypatch.setattr(depot, "put", put_and_sweep)
    await recorder.step("true")
    depot.sweep()
    assert len(sent) > len(set(sent))
    assert arrives_whole(recorder, depot, tmp_path / "there")


async def test_a_damaged_object_is_refused(recorder, shared_store, depot, sent, tmp_path):
    await recorder.step("true")
    shared_store.execute(
        "UPDATE objects SET data = (SELECT data FROM objects WHERE id = ?) WHERE id = ?", *sent[:2]
    )
    with pytest.raises(CheckpointError, match="damaged"):
        fetch(tmp_path / "there", depot, recorder.ids)
    assert not any(map(ObjectStore(tmp_path / "there").has, recorder.ids))


async def test_a_large_file_is_sent_in_chunks_and_an_ignored_one_not_at_all(
    repo, recorder, depot, sent, tmp_path
):
    content = random.Random(1).randbytes(2_000_000)
    repo.write({".gitignore": "data/\n", "data/private": "private", "big": content})
    await recorder.checkpoints.snapshot()
    sent.clear()
    await recorder.step("printf more >> big")
    assert len(sent) == 4  # the last chunk, the list, the workspace and the top
    depot.sweep()
    assert arrives_whole(recorder, depot, tmp_path / "there")
    there = ObjectStore(tmp_path / "there")
    assert there.read(Trees(there).find(recorder.ranges[0].after, "big").id) == content + b"more"
    assert b"private" not in stored(tmp_path / "there")
