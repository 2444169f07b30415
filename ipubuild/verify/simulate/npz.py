"""Tensors in numpy's .npz files."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError

MAX_UNPACKED_BYTES = 4 << 30


def read_npz(path: Path) -> dict[str, Array]:
    remedy = "write it with numpy.savez(FILE, NAME=array)"
    place = str(path)
    try:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise InputError(f"{path}: this is not a whole .npz file; {remedy}")
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{path}: it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB; "
                    "give only the model's tensors, in F32 or F16"
                )
            archive, arrays = np.lib.npyio.NpzFile(file, allow_pickle=False), {}
            for name in archive.files:
                place = f"{path}: {name}"
                arrays[name] = archive[name]
            return arrays
    except OSError as error:
        raise InputError(f"{place}: {error.strerror or error}; give an .npz file") from None
    except MemoryError:
        raise InputError(f"{place}: it is too large for the free memory; check its shape") from None
    except (ValueError, EOFError, OverflowError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{place}: cannot be read as an array of numbers ({error}); {remedy}") from None


def npz_bytes(arrays: Mapping[str, Array]) -> bytes:
    """Unlike `numpy.savez`, this takes any name, and gives the same bytes every time."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array)
    return data.getvalue()
