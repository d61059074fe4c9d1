"""Writes the stack file. Pulumi encrypts the secrets, and the file gets its settings in one last step."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from sovereign.commands.importer.mapping import Conversion
from sovereign.config import Secret
from sovereign.config.project import load, project_file, stack_folder
from sovereign.config.tree import leaves, transform
from sovereign.errors import NAMESPACE, InputError, SovereignError
from sovereign.live import pulumi_cli

# `pulumi stack init` writes only these keys.
_KEYS_OF_A_NEW_STACK = {"encryptionsalt", "secretsprovider", "encryptedkey"}


@dataclass(frozen=True)
class Target:
    project: Path
    stack: str
    file: Path


def locate(stack: str, start: Path) -> Target:
    """Find the stack file that Pulumi would use when run in `start`. The file must have no settings yet."""
    if not re.fullmatch(r"(\w[\w.-]*/){0,2}\w[\w.-]*", stack, re.ASCII):
        raise InputError(f"--stack {stack}: is not a stack name.\n  Use letters, digits and -_.")
    if not (project := project_file(start)):
        raise InputError(f"{start} is not in a Pulumi project.\n  Make one with `sovereign init DIR`.")
    # Pulumi gives a stack file the ending of the project's file.
    name = f"Pulumi.{stack.rpartition('/')[2]}{project.suffix}"
    target = Target(project.parent, stack, stack_folder(project) / name)
    _refuse_settings(target.file)
    return target


def _refuse_settings(file: Path) -> None:
    if file.exists() and not set() < load(file).keys() <= _KEYS_OF_A_NEW_STACK:
        raise InputError(
            f"{file} exists, and is never overwritten.\n  Move it away, or give another --stack."
        )


def write(target: Target, conversion: Conversion) -> bool:
    """Write the stack file, and return whether the stack had to be created."""
    config = {f"{NAMESPACE}:{name}": value for name, value in conversion.settings.items()}
    config = ({"hcloud:token": conversion.token} if conversion.token else {}) | config
    existed = target.file.exists()
    try:
        target.file.parent.mkdir(parents=True, exist_ok=True)
        created = not _pulumi(target, "stack", "select", check=False)
        if created:
            _pulumi(target, "stack", "init")
        # The draft is in the same folder as the file, so that the last step is an atomic rename.
        with tempfile.TemporaryDirectory(prefix=".import-", dir=target.file.parent) as folder:
            draft = Path(folder) / target.file.name
            draft.write_bytes(target.file.read_bytes() if target.file.exists() else b"")
            content = _encrypted(target, draft, config)
            draft.write_text(to_yaml(content), encoding="utf-8")
            _refuse_settings(target.file)
            draft.replace(target.file)
    except OSError as error:
        raise SovereignError(f"{error.filename or target.file}: {error.strerror}.") from None
    finally:
        if not existed and set() < load(target.file).keys() <= _KEYS_OF_A_NEW_STACK:
            target.file.unlink()
    return created


def _encrypted(target: Target, draft: Path, config: dict[str, Any]) -> dict[str, Any]:
    secrets = {path: value for path, value in leaves(config) if isinstance(value, Secret)}
    names = {path: f"import:secret{number}" for number, path in enumerate(secrets)}
    for path, secret in secrets.items():
        # Pulumi strips one final newline from its input. One is added so that the value keeps its own.
        command = ("config", "set", "--secret", "--config-file", str(draft), names[path])
        _pulumi(target, *command, text=f"{secret.open()}\n")
    content = load(draft)
    sealed = content.get("config", {})
    return content | {
        "config": transform(config, lambda at, value: sealed[names[at]] if at in names else value)
    }


class _StackFileDumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Pulumi reads more forms as numbers than PyYAML does, such as 1e3, 0o7 and 089.
        quoted = re.fullmatch(r"[-+.\d][\w.+-]*", data)
        return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if quoted else None)


_StackFileDumper.add_representer(str, _StackFileDumper.represent_str)


def to_yaml(content: dict[str, Any], *, escaped: bool = False) -> str:
    return yaml.dump(
        content, Dumper=_StackFileDumper, sort_keys=False, allow_unicode=not escaped, width=1 << 20
    )


def _pulumi(target: Target, *words: str, text: str = "", check: bool = True) -> bool:
    """Returns whether the command succeeded. With `check`, a failure is an error."""
    try:
        done = pulumi_cli.captured(*words, stack=target.stack, text=text, folder=target.project)
    except pulumi_cli.PulumiTimeoutError as error:
        raise SovereignError(f"{error} No stack file was written.") from None
    if check and done.returncode:
        raise SovereignError(
            f"{pulumi_cli.title(words)} failed, and no stack file was written: {done.stderr.strip()}\n"
            "  It cannot prompt: run `pulumi login` first, and set PULUMI_CONFIG_PASSPHRASE if you use one."
        )
    return not done.returncode
