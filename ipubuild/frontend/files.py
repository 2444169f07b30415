"""Which files a model is read from.

A step that reads them hashes the bytes that it uses, and stops if they are not those in its key. It reads up to 1 GiB
into memory and maps the rest. Truncating a mapped file can kill the process, which stores nothing wrong.
"""

import contextlib
import json
from pathlib import Path

from ipubuild.engine.code import memo
from ipubuild.frontend.digests import HashedFile, contents_of, hashed
from ipubuild.frontend.extra import require_extra
from ipubuild.support.errors import InputError


def onnx_files(path: Path) -> tuple[HashedFile, ...]:
    """The model, then its external data. Only a file that is new is parsed to find that."""
    model = hashed(path)
    if (listed := memo.recall(name := f"locations/{model.digest}")) is None:
        require_extra(f"{path}: reading ONNX", "onnx")
        from ipubuild.frontend.onnx.protobuf import external_locations

        with contents_of([model]) as contents:
            listed = json.dumps(external_locations(path, contents)).encode()
        memo.remember(name, listed)
    return model, *(hashed(_external(path, location)) for location in json.loads(listed))


def _external(model: Path, location: str) -> Path:
    path = model.parent / location
    # Hugging Face's cache links both the model and its data into one other folder.
    folders = model.parent.resolve(), model.resolve().parent
    if "\0" in location or not any(map(path.resolve().is_relative_to, folders)):
        raise InputError(
            f"{model}: its external data {location!r} lies outside the model's folder; "
            "save the model again with its data beside it"
        )
    if not path.is_file():
        raise InputError(f"{model}: its external data {location!r} is missing; put that file beside the model")
    return path


def is_local(weights: str) -> bool:
    """Whether `weights` is a path, and not a Hugging Face name."""
    return Path(weights).exists() or weights.endswith(".safetensors") or weights.startswith((".", "/"))


def downloaded(name: str) -> Path:
    """The folder of a Hugging Face model. One that is in the library's cache is not looked up again."""
    require_extra(f"{name}: a Hugging Face name", "huggingface_hub")
    from huggingface_hub import snapshot_download

    wanted = ["*.safetensors", "config.json"]
    with contextlib.suppress(Exception):
        folder = Path(snapshot_download(name, allow_patterns=wanted, local_files_only=True))
        if any(folder.glob("*.safetensors")):
            return folder
    try:
        return Path(snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # The library, its HTTP client and the system each have their own.
        cause = next(iter(str(error).splitlines()), type(error).__name__)
        raise InputError(
            f"weights {name} is no file, and cannot be downloaded from Hugging Face ({cause}); check the name"
        ) from None


def checkpoint_files(path: Path) -> list[Path]:
    """A safetensors file, or those of a folder; and the configuration beside them, if there is one."""
    folder, tensors = (path, sorted(path.glob("*.safetensors"))) if path.is_dir() else (path.parent, [path])
    if not tensors:
        raise InputError(f"{path}: this folder has no .safetensors file; give a checkpoint's file or folder")
    return [*tensors, *folder.glob("config.json")]
