from tests.support.interface import interface
from tests.support.screens import command


async def test_init_reload_and_the_users_own_commands(repo):
    repo.write({".claude/commands/review.md": "Look hard at $0."})
    async with interface(repo) as user:
        await command(user, "/my-review cart.py", "Look hard at cart.py.", "Finished.")
        await user.idle()
        repo.write({".agents/commands/greet.md": "Greet the ibis."})
        await command(user, "/reload", "2 commands")
        await user.type("/gre")
        await user.sees("Greet the ibis.")
        await command(user, "/gret now", "Did you mean /greet?")
        await command(user, "/init Keep it terse.", "Keep it terse.")
        await user.until(lambda: len(user.requests) == 2)
        assert any(message.text.startswith("Write an AGENTS.md") for message in user.requests[1].messages)
