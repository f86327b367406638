"""The netCDF file that holds fits: ArviZ's groups, and one checked record of all else.

The root has the attribute `mbnma_format`. `mbnma/record` is JSON, and `mbnma/checksum` is the SHA-256 of that
and of each array that it lists. Loading reads nothing else.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xarray as xr

from mbnma.errors import MbnmaError

FORMAT = 1
Location = str | os.PathLike[str]
Record = dict[str, Any]


def as_path(path: Location) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise MbnmaError(f"Expected the path of a file or folder, not {path!r:.80}.")
    return Path(path).expanduser()


def digest(value: object) -> str:
    """Return a name for plain data, which changes whenever they do."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` only once it is whole and on the disk."""
    target = as_path(path).resolve()
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
            yield (temporary := Path(folder) / "partial")
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.replace(target)
    except OSError as error:
        raise MbnmaError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error


def write_file(
    path: Location, groups: Mapping[str, xr.Dataset], record: Record, needed: Sequence[str]
) -> None:
    """Write groups and a record. `needed` has the paths of the arrays that `read_file` is to return."""
    text = json.dumps(record | {"arrays": list(needed)}).encode()
    arrays = (groups[group][name].to_numpy() for group, _, name in (each.rpartition("/") for each in needed))
    own = {
        "record": xr.Variable("byte", np.frombuffer(text, np.uint8), encoding={"zlib": True}),
        "checksum": xr.Variable("checksum_byte", np.frombuffer(_checksum(text, arrays), np.uint8)),
    }
    root = {"/": xr.Dataset(attrs={"mbnma_format": FORMAT}), "/mbnma": xr.Dataset(own)}
    with replacing(path) as temporary:
        xr.DataTree.from_dict(root | dict(groups)).to_netcdf(temporary, engine="h5netcdf")


def read_file(path: Location) -> tuple[Record, dict[str, np.ndarray]]:
    """Return a file's record, and its arrays by path."""
    import h5py

    with damage_reported(path):
        try:
            stream = as_path(path).open("rb")
        except OSError as error:
            raise MbnmaError(f"Cannot open {path}: {error.strerror}.") from error
        with stream, h5py.File(stream) as file:
            if "mbnma_format" not in file.attrs:
                raise MbnmaError(f"{path} was not written by fit.save or ladder.save. Try arviz.from_netcdf.")
            if (version := np.asarray(file.attrs["mbnma_format"]).item()) > FORMAT:
                raise MbnmaError(
                    f"{path} has format version {version}, from a newer mbnma: this one reads up to version "
                    f"{FORMAT}. Upgrade mbnma."
                )
            record = json.loads(text := file["mbnma/record"][()].tobytes())
            arrays = {name: file[name][()] for name in record["arrays"]}
            if _checksum(text, arrays.values()) != file["mbnma/checksum"][()].tobytes():
                raise ValueError("its contents do not match their checksum")
    return record, arrays


@contextmanager
def damage_reported(path: Location) -> Iterator[None]:
    """Turn what goes wrong in decoding a file into one error."""
    try:
        yield
    except (
        OSError,
        RuntimeError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        OverflowError,
        MemoryError,
    ) as error:
        raise MbnmaError(
            f"{path} is damaged, or is not a saved fit or ladder ({error}). Use another copy, or fit again."
        ) from error


def _checksum(text: bytes, arrays: Iterable[np.ndarray]) -> bytes:
    digest = hashlib.sha256(text)
    for array in arrays:
        digest.update(array.astype("<f8", order="C").data)  # netCDF has no booleans, so types may differ
    return digest.digest()
