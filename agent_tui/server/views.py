"""A run as its owner sees it. The operator's paths, endpoints and rules stay out."""

from agent_tui.runs.records import RunRecord, RunSpec

from .schemas import Result, Run, RunSettings

BRIEF_CHARACTERS = 2000
_IN_FORCE = ("mode", "model", "max_cost", "max_steps", "max_time")


def labels(repository: str, wishes: RunSettings) -> dict[str, str]:
    return {"repository": repository, "wishes": wishes.model_dump_json(exclude_none=True)}


def repository_of(spec: RunSpec) -> str:
    return spec.labels.get("repository", "")


def wishes_of(spec: RunSpec) -> RunSettings:
    """What the client asked for when it made the run."""
    return RunSettings.model_validate_json(spec.labels.get("wishes", "{}"))


def run_of(record: RunRecord, brief: bool = False) -> Run:
    spec = record.spec
    result = (record.result or {}) | ({"error": record.error} if record.error else {})
    return Run(
        **record.model_dump(include={"id", "status", "created", "updated", "steps", "cost_usd", "branch"}),
        repository=repository_of(spec),
        title=spec.title,
        prompt=spec.prompt[:BRIEF_CHARACTERS] if brief else spec.prompt,
        base=spec.base,
        settings=wishes_of(spec).model_copy(update={key: spec.settings.get(key) for key in _IN_FORCE}),
        result=Result.model_validate(result) if record.has_ended else None,
    )
