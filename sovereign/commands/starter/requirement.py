"""How a new project installs this package. It is on no public index, so its bare name would find another."""

import json
from importlib.metadata import Distribution, distribution
from pathlib import Path
from tempfile import TemporaryDirectory

from wheel.wheelfile import WheelFile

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
    name = f"sovereign-{installed.version}-py3-none-any.whl"
    return f"./vendor/{name}", {f"vendor/{name}": _wheel(installed, name)}


def _wheel(installed: Distribution, name: str) -> bytes:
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
        f"{info}/{each}": (installed.read_text(each) or "").encode()
        for each in ("METADATA", "entry_points.txt")
    }
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    with TemporaryDirectory() as scratch:
        with WheelFile(packed := Path(scratch, name), "w") as wheel:
            for path, content in files.items():
                wheel.writestr(path, content)
        return packed.read_bytes()
