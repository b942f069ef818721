import secrets
import shutil

import pytest

from agent_tui_sandboxes.checkpoints.tracking import tracker
from agent_tui_sandboxes.checkpoints.tracking.write_log import parse_records
from tests.support.sandboxes import small_root_archive


@pytest.mark.docker
@pytest.mark.skipif(not shutil.which("perl"), reason="Perl is not installed")
async def test_an_image_needs_only_a_perl_without_modules_for_its_writes_to_be_tracked(
    boxes, docker_api, repo
):
    image = f"localhost/agent-tui-test-{secrets.token_hex(6)}"
    docker_api.import_image_from_data(small_root_archive(more=["perl"]), image)
    try:
        box = await boxes.open("docker-vm", image=image)
        await box.says("echo x > new; echo x > /tmp/elsewhere")
        log = box.spec.writes
        assert await log.synchronize("before")
        written = [(it.kind, it.path) for it in parse_records(log.read(0, log.size)) if it.path]
        assert written == [("W", f"{repo.path}/new"), ("C", f"{repo.path}/new")]
    finally:
        docker_api.remove_image(image, force=True)


@pytest.mark.bwrap
async def test_a_write_that_cannot_be_logged_does_not_happen(boxes, repo, monkeypatch):
    # The limit is on the tracker alone: the log may hold 512 bytes.
    start = tracker._START.replace("if perl", 'trap "" XFSZ; ulimit -S -f 1; if perl')
    monkeypatch.setattr(tracker, "_START", start)
    box = await boxes.open("bwrap")
    assert await box.refuses(f"touch {'x' * 250}") and not repo.has("x" * 250)
    assert (
        await box.says("touch /tmp/elsewhere") == "" and await box.spec.writes.synchronize("before") is False
    )
