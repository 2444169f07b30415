"""Which DVC stages wrote their outputs from a result that was since revoked. DVC cannot see the step cache."""

from collections.abc import Iterator

from ipubuild.driver.settings import project
from ipubuild.engine.encoding import refer
from ipubuild.engine.history.journal import Journal
from ipubuild.engine.history.runs import History


def stale_stages(history: History, journal: Journal) -> list[str]:
    """An output is judged by the steps of the last run that wrote the same bytes."""
    writers = {event["object"]: run for run in history.runs() for event in run.of_kind("artifact")}
    return [
        stage
        for stage, output in _outputs()
        if output in writers and any(it["result"] in journal.look_up(it["key"]).revoked for it in writers[output].steps)
    ]


def _outputs() -> Iterator[tuple[str, str]]:
    """Each stage that has run steps, with the object that its output is."""
    if not (project.root() / "dvc.lock").is_file():
        return
    # Only the pipeline writes plan.json, so other folders hold no stage's outputs.
    for plan in sorted((project.root() / project.ARTIFACTS_NAME).glob("*/plan.json")):
        name = plan.parent.name
        files = {"plan": plan.name, "place": "place.json", "package": f"{name}.ipupkg", "validate": "validation.json"}
        for stage, file in files.items():
            if (path := plan.with_name(file)).is_file():
                yield f"{stage}@{name}", refer(path.read_bytes()).digest
