"""Who the caller is, and what they may name."""

from fastapi import APIRouter

from ..schemas import Me, Repositories, Repository
from ..service import TheDesk

router = APIRouter(prefix="/v1", tags=["account"])


@router.get("/me")
async def get_me(desk: TheDesk) -> Me:
    """The caller's name, limits and budget."""
    return desk.me()


@router.get("/repositories")
async def list_repositories(desk: TheDesk) -> Repositories:
    """The repositories in which the caller may start runs."""
    listed = []
    for name, repository in desk.repositories.items():
        rules = await desk.rules(name)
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
