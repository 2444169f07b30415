"""What calibration found, as parameters."""

import json
from typing import Any

from ipubuild.driver.settings.schema import ModelSettings
from ipubuild.driver.settings.yaml_file import scalar_text
from ipubuild.tools.calibration import Range


def calibration_json(ranges: dict[str, Range], scales: dict[str, int]) -> dict[str, Any]:
    return {"scales": scales, "largest": {name: extent._asdict() for name, extent in ranges.items()}}


def calibration_yaml(model: str, entry: ModelSettings | None, ranges: dict[str, Range], scales: dict[str, int]) -> str:
    """A model that no parameter file has yet comes with its `entry`."""
    fields = entry.model_dump(mode="json", include={"file", "shapes", "outputs", "state"}) if entry else {}
    fields = {key: value for key, value in fields.items() if value or key != "state"}
    lines = [
        "models:",
        f"  {scalar_text(model)}:",
        *(f"    {key}: {json.dumps(value)}" for key, value in fields.items()),
    ]
    lines += ["    precision: fp8"] * bool(entry) + ["    scales:"]
    for name, (left, right) in ranges.items():
        lines.append(f"      {scalar_text(name)}: {scales[name]}  # operands up to {left:.3g} and {right:.3g}")
    return "\n".join(lines)
