"""Find a published file in a folder or the cache, or download it, and check that it is the right one."""

import os
import warnings
from pathlib import Path

from mbnma.errors import DataError

MIRROR, CACHE = "MBNMA_DATA", "MBNMA_CACHE"
_PATIENCE = 20  # seconds without an answer


def fetch(name: str, checksum: str, address: str) -> Path:
    """Return the path of a file with this SHA-256. `address` is where its authors keep it, unless mirrored."""
    with warnings.catch_warnings(action="ignore"):  # in a notebook, about widgets for a bar that is not used
        import pooch

    mirror = os.environ.get(MIRROR, "").strip()
    if mirror and not mirror.lower().startswith(("http://", "https://")):
        path = Path(mirror).expanduser() / name
        try:
            found = pooch.file_hash(str(path))
        except OSError as error:
            raise DataError(
                f"Cannot read {path}: {error.strerror}. {MIRROR} names that folder: put {address}/{name} "
                f"in it, or unset {MIRROR} to download the file."
            ) from error
        if found != checksum:
            raise DataError(f"{path} fails its checksum. Replace it with {address}/{name}.")
        return path

    url = f"{(mirror or address).rstrip('/')}/{name}"
    cache = Path(os.environ.get(CACHE) or pooch.os_cache("mbnma")).expanduser()
    downloader = pooch.HTTPDownloader(timeout=_PATIENCE)
    try:
        return Path(pooch.retrieve(url, f"sha256:{checksum}", name, cache, downloader=downloader))
    except OSError as error:  # which every failure of a request is, too
        raise DataError(
            f"Cannot download {url} into {cache}: {error}\nWithout internet, set {MIRROR} to a folder or mirror "
            f"that holds {name}, or use a simulated data set. {CACHE} moves the cache."
        ) from error
    except ValueError as error:
        raise DataError(
            f"The download of {url} fails its checksum, and was not kept. Try again, or set {MIRROR} to a "
            "folder or mirror that holds the right file."
        ) from error
