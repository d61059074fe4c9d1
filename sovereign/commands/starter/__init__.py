"""The files of a new Pulumi project. Nothing in them names the machine that wrote them."""

import json
import re
from pathlib import Path

from sovereign import data, pins
from sovereign.commands.starter import requirement
from sovereign.config import stackfile
from sovereign.config.schema import as_text
from sovereign.errors import ConfigError, InputError, Source
from sovereign.plan import catalog, loading
from sovereign.render.text import template

STACK_FILE = "stacks/Pulumi.prod.yaml"
REQUIREMENTS, EXAMPLE_TEST = "requirements.txt", "test_stack.py"
OPTIONAL = (REQUIREMENTS, EXAMPLE_TEST)
IGNORED = ("*.kubeconfig", ".venv/", ".sandbox/", "__pycache__/")
_PREFIX_LENGTH = 20
_OPTIONS = {"fqdn": "--domain", "regions": "--location", "gitops": "--repo", "dns": "--zone"}


def files(
    folder: Path, *, domain: str, location: str, repo: str | None, zone: str | None, website: bool
) -> dict[str, bytes]:
    """By their paths inside the folder."""
    given = {
        "fqdn": domain,
        "regions": [{"location": location}],
        "gitops": None if repo is None else {"url": repo},
    }
    if website and repo is None:
        raise InputError("--website: Flux installs the website from a repository.\n  Name yours with --repo.")
    words = re.findall(r"[a-z0-9]+", folder.resolve().name.lower())
    prefix = "-".join(words)[:_PREFIX_LENGTH].rstrip("-") or "sovereign"
    try:
        settings = given | {"namePrefix": prefix, "dns": {"zone": zone} if zone else None}
        plan = loading.of_settings(stackfile.Settings(Source(), settings))
    except ConfigError as error:
        lines = (f"{_OPTIONS.get(str(p.path[0]), p.path[0])}: {p.cause}\n  {p.fix}." for p in error.problems)
        raise InputError("\n".join(lines)) from None
    location = plan.primary.location
    stack = template(
        "starter/stack.yaml",
        config=plan.config,
        location=location,
        mesh_name=f"{prefix}-{location.rstrip('0123456789')}",
        size=catalog.default_size(location, control_plane=True),
        website=website,
        pins=pins,
    )
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.resolve().name)[:100].strip("-.") or "sovereign"
    line, vendored = requirement.of_this_package()
    texts = {
        "Pulumi.yaml": f"name: {json.dumps(name)}\nruntime:\n  name: python\nstackConfigDir: stacks\n",
        "__main__.py": "from sovereign import run\n\nrun()\n",
        REQUIREMENTS: f"{line}\npytest\n",
        EXAMPLE_TEST: template("starter/test_stack.py", stack_file=STACK_FILE),
        STACK_FILE: stack,
        "stacks/stack.schema.json": as_text(),
    }
    example = data.EXAMPLES / "website"
    manifests = example.rglob("*.yaml") if website else ()
    site = {f"flux/{file.relative_to(example)}": file.read_bytes() for file in manifests}
    return {path: text.encode() for path, text in texts.items()} | vendored | site
