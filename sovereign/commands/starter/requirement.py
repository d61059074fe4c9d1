"""How a new project installs this package. It is on no public index, so its bare name would find another."""

import base64
import hashlib
import io
import json
import zipfile
from importlib.metadata import Distribution, distribution
from pathlib import Path

import sovereign
from sovereign import data

_WHEEL = "Wheel-Version: 1.0\nGenerator: sovereign\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def of_this_package() -> tuple[str, dict[str, bytes]]:
    """The line for requirements.txt, and the files that it needs in the project.

    A copy from a Git host is named by its commit. Any other exists only on this machine, and so goes along.
    """
    installed = distribution("sovereign")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if "vcs_info" in origin and not origin["url"].startswith("file:"):
        return f"sovereign @ git+{origin['url']}@{origin['vcs_info']['commit_id']}", {}
    path = f"vendor/sovereign-{installed.version}-py3-none-any.whl"
    return f"./{path}", {path: _wheel(installed)}


def _wheel(installed: Distribution) -> bytes:
    info = f"sovereign-{installed.version}.dist-info"
    folders = {"sovereign": Path(sovereign.__file__).parent}
    folders |= {f"sovereign/_data/{each.name}": each for each in (data.TEMPLATES, data.EXAMPLES, data.STACKS)}
    files = {
        f"{inside}/{file.relative_to(folder)}": file.read_bytes()
        for inside, folder in folders.items()
        for file in sorted(folder.rglob("*"))
        if file.is_file() and "__pycache__" not in file.relative_to(folder).parts
        # In a checkout, that folder may also hold the operator's own stack files.
        if folder != data.STACKS or file == data.DEMO_STACK
    }
    files |= {
        f"{info}/{name}": (installed.read_text(name) or "").encode()
        for name in ("METADATA", "entry_points.txt")
    }
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    record = "".join(f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return packed.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
