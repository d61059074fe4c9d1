"""The `sovereign:` keys, as the engine hands them to the program."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pulumi

from sovereign.components import sdk
from sovereign.config import Secret, project, stackfile
from sovereign.config.stackfile import Settings
from sovereign.config.tree import leaves, transform
from sovereign.errors import NAMESPACE, KeyPath, Problem, Source
from sovereign.plan import loading


def read() -> Settings:
    """Read the settings from the engine.

    The stack file is read too, because only it shows which values are secret and which YAML has altered.
    """
    stack, start = pulumi.get_stack(), f"{NAMESPACE}:"
    given = sdk.all_config()
    data = {key.removeprefix(start): _value(text) for key, text in given.items() if key.startswith(start)}
    marked = {key for key in data if sdk.is_secret_config(start + key)}
    path = project.stack_file(Path.cwd(), stack)
    file = stackfile.read(path) if path else Settings(Source())
    written = dict(leaves(file.data))
    secure = {place for place, value in written.items() if isinstance(value, Secret)}

    def mark(place: KeyPath, value: Any) -> Any:
        # The engine says only which top-level keys contain a secret. If the config came from elsewhere, the
        # file does not say where the secret is. Then any variable under such a key might be the secret.
        traced = place in written and any(other[0] == place[0] for other in secure)
        doubtful = place[0] in marked and not traced and place[-2:-1] == ("substitute",)
        return Secret.of(value) if value is not None and (place in secure or doubtful) else value

    read = replace(file, source=Source(path, stack, file.source.as_text), data=transform(data, mark))
    if unexplained := marked - {place[0] for place, leaf in leaves(read.data) if isinstance(leaf, Secret)}:
        for key in sorted(unexplained - {place[0] for place in loading.secret_places(read)}):
            cause = "holds a secret where it would be stored in clear text."
            read.problems.append(Problem((key,), cause, "Set that without --secret"))
    return read


def _value(text: str) -> Any:
    try:
        return json.loads(text) if text.startswith(("{", "[")) else text
    except ValueError:
        return text
