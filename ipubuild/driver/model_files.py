"""Which of the user's files a model's settings name."""

from pathlib import Path

from ipubuild.driver.settings.schema import ModelSettings, OnnxSettings, VitSettings
from ipubuild.frontend.files import checkpoint_files, is_local, onnx_files


def local_source(settings: ModelSettings) -> tuple[str, Path] | None:
    """The setting that names a file or a folder, and its value."""
    if isinstance(settings, OnnxSettings):
        return "file", Path(settings.file)
    if isinstance(settings, VitSettings) and settings.weights and is_local(settings.weights):
        return "weights", Path(settings.weights)
    return None


def files_of(settings: ModelSettings) -> list[Path]:
    """The user's own files. Downloads are not among them."""
    if (source := local_source(settings)) is None:
        return []
    key, path = source
    return [Path(file.path) for file in onnx_files(path)] if key == "file" else checkpoint_files(path)
