"""Atomic replacement of a file."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

from ..exceptions import InputError


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which replaces ``path`` if the block succeeds.

    If ``path`` exists, the temporary file is private until it is complete, and then takes the
    permissions of ``path``. A new file gets the default permissions.
    """
    destination = Path(path).resolve()
    if destination.exists() and not destination.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file.")
    temporary_path = destination.with_name(f".{token_hex(8)}{destination.suffix}")
    try:
        temporary_path.touch(0o600 if destination.exists() else 0o666, exist_ok=False)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if destination.exists():
            _copy_permissions(destination.stat(), temporary_path)
        temporary_path.replace(destination)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def _copy_permissions(original: os.stat_result, path: Path) -> None:
    """Give ``path`` the group and mode of ``original``. Another group gains no access."""
    mode = stat.S_IMODE(original.st_mode)
    if path.stat().st_gid != original.st_gid:
        try:
            os.chown(path, -1, original.st_gid)
        except OSError:  # the user is not a member of that group
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    path.chmod(mode)
