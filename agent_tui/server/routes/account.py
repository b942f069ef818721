"""Who the caller is, and what they may name."""

from fastapi import APIRouter

from ..schemas import Me, Repositories, Repository
from ..service import CallerRuns

router = APIRouter(prefix="/v1", tags=["account"])


@router.get("/me")
async def get_me(user_runs: CallerRuns) -> Me:
    """The caller's name, limits and budget."""
    return user_runs.me()


@router.get("/repositories")
async def list_repositories(user_runs: CallerRuns) -> Repositories:
    """The repositories in which the caller may start runs."""
    listed = []
    for name, repository in user_runs.repositories.items():
        rules = await user_runs.rules(name)
        entry = Repository(
            name=name,
            description=repository.description,
            mode=rules.settings.mode,
            modes=rules.modes,
            models=rules.models,
            bases=repository.bases,
        )
        listed.append(entry)
    return Repositories(repositories=listed)
