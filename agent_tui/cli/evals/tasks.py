"""`agent-tui eval add`."""

import argparse
import shlex
from contextlib import closing
from pathlib import Path

from agent_tui.batch.progress import say
from agent_tui.errors import UsageError
from agent_tui.evals.errors import EvalError
from agent_tui.evals.task_from_session import Recipe, TaskMaker
from agent_tui.util.text import one_line, visible
from agent_tui.wiring.stores import chosen_store


def run_add(arguments: argparse.Namespace) -> int:
    recipe = Recipe(
        folder=Path(arguments.to).expanduser() if arguments.to else None,
        name=arguments.name,
        turn=arguments.turn,
        checks=arguments.check or (),
        rubric=arguments.rubric or (),
        hidden=[Path(name).expanduser() for name in arguments.hidden or ()],
        solved=arguments.solved,
    )
    with closing(chosen_store()) as store:
        maker = TaskMaker(store, store.find(arguments.session), recipe)
        try:
            folder = maker.make()
        except (OSError, EvalError) as error:
            raise UsageError(f"The task could not be written: {error}") from error
    for note in sorted(maker.notes):
        say(one_line(note, 400))
    print(visible(str(folder)))
    say(f"Read it before you share it. To try its checks: agent-tui eval verify {shlex.quote(str(folder))}")
    return 0
