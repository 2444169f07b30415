"""What calibration found, as parameters."""

import json
from typing import Any

from ipubuild.driver.settings.schema import ModelSettings
from ipubuild.driver.settings.yaml_file import scalar_text
from ipubuild.tools.calibrating import Calibration


def calibration_json(found: Calibration) -> dict[str, Any]:
    largest = {name: extent._asdict() for name, extent in found.ranges.items()}
    return {"precisions": found.kept | dict.fromkeys(found.wide, "f32"), "scales": found.scales, "largest": largest}


def calibration_yaml(model: str, entry: ModelSettings | None, precision: str, found: Calibration) -> str:
    """A model that no parameter file has yet comes with its `entry`."""
    fields = entry.model_dump(mode="json", include={"file", "shapes", "outputs"}) if entry else {}
    fields |= entry.model_dump(mode="json", include={"state", "tiles", "seed"}, exclude_defaults=True) if entry else {}
    lines = [f"{key}: {json.dumps(value)}" for key, value in fields.items()] + [f"precision: {precision}"] * bool(entry)
    if found.wide or found.kept or not found.scales:
        lines.append("precisions:" if found.wide or found.kept else "precisions: {}  # no tensor needs f32")
        lines += [f"  {scalar_text(name)}: {precision}  # as given" for name, precision in found.kept.items()]
        lines += [f"  {scalar_text(name)}: f32  # {reason}" for name, reason in found.wide.items()]
    lines += ["scales:"] * bool(found.scales)
    for name, (left, right) in found.ranges.items():
        lines.append(f"  {scalar_text(name)}: {found.scales[name]}  # operands up to {left:.3g} and {right:.3g}")
    return "\n".join(["models:", f"  {scalar_text(model)}:", *(f"    {line}" for line in lines)])
