"""Clears away the copies of the admin kubeconfig that the kubernetes provider leaves in the temp folder."""

import base64
import tempfile
from contextlib import suppress
from pathlib import Path


def remove_kubeconfigs(server_ca: str) -> None:
    """Removes those of the cluster with this CA, also the ones of earlier runs."""
    mark = base64.b64encode(server_ca.encode())
    for file in Path(tempfile.gettempdir()).glob("kubeconfig[0-9]*"):
        # Another user's file cannot be read, and another run may have removed this one.
        with suppress(OSError):
            if (
                file.name.removeprefix("kubeconfig").isdecimal()
                and file.is_file()
                and mark in file.read_bytes()
            ):
                file.unlink()
