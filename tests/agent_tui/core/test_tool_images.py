from agent_tui.core.attachments import MAX_RESULT_IMAGES, with_images
from agent_tui.core.context import IMAGE_TOKENS, View, masked, size
from agent_tui.history.export.validate_import import blobs_named
from agent_tui.models.scripted import call
from agent_tui_sessions.events import ToolFinished
from agent_tui_tools.base import Picture
from tests.support.documents import png
from tests.support.engines import logged, opened, together


async def test_an_image_follows_all_the_results_until_it_is_masked(repo):
    (repo.path / "shot.png").write_bytes(png())
    async with opened(
        repo, [together(call("read_file", path="shot.png"), call("glob", pattern="*"))]
    ) as engine:
        engine.send("Look.")
        await engine.wait()
        sent = engine.model.requests[-1].messages
        assert [message.role for message in sent[-3:]] == ["tool", "tool", "user"]
        assert [(image.media_type, image.data) for image in sent[-1].images] == [("image/png", png())]
        assert size(sent) > IMAGE_TOKENS

        blob = engine.store.blob
        assert [blob(it) for event in logged(engine, ToolFinished) for it in blobs_named(event)] == [png()]
        entries = View.of(engine.state.events, blob).entries
        assert size(entry.message for entry in masked(entries, entries[-1].seq, 160)) < IMAGE_TOKENS


async def test_images_that_a_provider_would_refuse_are_left_out_with_a_note(repo):
    result = ToolFinished(step=1, tool="browse", title="", outcome="ok", text="Done.")
    pictures = [Picture("cut", png()[:30]), Picture("svg", b"<svg/>"), *[Picture("fine", png())] * 9]
    async with opened(repo) as engine:
        kept = with_images(result, pictures, engine.parts.journal)
    assert [it.name for it in kept.attachments] == ["fine"] * (MAX_RESULT_IMAGES - 2)
    assert all(note in kept.text for note in ("cut is a damaged", "svg is not a PNG", "first 8 of 11"))
