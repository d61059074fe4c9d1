"""Converts tofu's variables to settings, and records what became of each variable."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from sovereign import pins, plan
from sovereign.config import Secret, SovereignConfig
from sovereign.config.parse import parse
from sovereign.config.tree import dump, key_path, leaves
from sovereign.config.types import folded, text
from sovereign.data import table
from sovereign.errors import ConfigError, InputError, KeyPath, Problem, key

TOKEN = "hcloud_token"
_TABLE = table("commands/importer/mapping")
VARIABLES = tuple(
    name for kind in ("direct", "secrets", "unused", "region", "special") for name in _TABLE[kind]
)
_DEFAULTS = {"k3s_version": pins.OPENOVA_K3S, **_TABLE["defaults"]}
_REGION = [(name, each["keys"], key_path(each["setting"])) for name, each in _TABLE["region"].items()]
_FIXES_AT: dict[KeyPath, str] = {key_path(setting): fix for setting, fix in _TABLE["fixes_at"].items()}
_MESH_NAME = ("clusterMeshName", "cluster_mesh_name")
_ORDER = ("location", "name", "slot", "clusterMeshName", "clusterMeshId", "controlPlane", "workers")
_PROVIDERS = ("hetzner", "huawei", "oci", "aws", "azure")
_POSTBACK = ("deployment_id", "kubeconfig_bearer_token")
MOVING_KIT = (
    "Flux follows the branch {branch}, whose later revisions may need variables that this stack lacks. "
    "Set a revision in sovereign:gitops.commit, and try it with `sovereign check`."
)


@dataclass
class Conversion:
    settings: dict[str, Any] = field(default_factory=dict)
    """The `sovereign:` keys, with secrets wrapped."""
    token: Secret | None = None
    mapped: dict[str, str] = field(default_factory=dict)
    """Each variable with its setting."""
    unused: dict[str, str] = field(default_factory=dict)
    """Each with the reason."""
    unknown: dict[str, str] = field(default_factory=dict)
    """Each with a guess, if there is one."""
    warnings: list[str] = field(default_factory=list)


def convert(values: dict[str, Any], file: Path) -> Conversion:
    mapper = _Mapper(values)
    mapper.run()
    config = mapper.checked()
    if mapper.faults or not config:
        raise InputError("\n".join(f"{file}: {fault}" for fault in dict.fromkeys(mapper.faults)))
    settings = mapper.result.settings = dump(config)
    settings["regions"] = [{name: r[name] for name in _ORDER if name in r} for r in settings["regions"]]
    return mapper.result


def _blank(value: object) -> bool:
    return value is None or value == "" or value == []


class _Mapper:
    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values
        self.result = Conversion({"profile": "openova", "openova": {}, "objectStorage": {}})
        self.origins: dict[KeyPath, str] = {}
        self.faults: list[str] = []

    def get(self, name: str) -> Any:
        value = self.values.get(name)
        return _DEFAULTS.get(name) if _blank(value) else value

    def put(self, path: KeyPath, value: Any, origin: str | None = None) -> None:
        if origin:
            self.origins[path] = origin
            if origin in self.values:
                self.result.mapped[origin] = key(path)
        if not _blank(value):
            place: Any = self.result.settings
            for part in path[:-1]:
                place = place[part] if isinstance(part, int) else place.setdefault(part, {})
            place[path[-1]] = value

    def secret(self, name: str) -> Secret | None:
        value = text(self.get(name))
        if not isinstance(value, str | None):
            self.faults.append(f"{name}: must be text.\n  Write it as one quoted string.")
        return None if value is None else Secret(str(value))

    def entries(self, name: str, value: Any) -> list[dict[str, Any]]:
        if _blank(value) or (isinstance(value, list) and all(isinstance(entry, dict) for entry in value)):
            return value or []
        self.faults.append(f"{name}: must be a list of maps.\n  Write it as [{{...}}, {{...}}].")
        return []

    def run(self) -> None:
        result = self.result
        for name, setting in _TABLE["direct"].items():
            self.put(key_path(setting), self.get(name), name)
        for name, setting in _TABLE["secrets"].items():
            self.put(key_path(setting), self.secret(name), name)
        self.put(("cilium", "version"), pins.OPENOVA_CILIUM)
        self.put(("flux", "version"), pins.OPENOVA_FLUX_CHART)
        self.put(("sshPublicKeys",), [k] if (k := self.get("ssh_public_key")) else None, "ssh_public_key")
        self.parent_domains()
        self.postback()
        self.regions()
        result.token = self.secret(TOKEN)
        if TOKEN in self.values:
            result.mapped[TOKEN] = "hcloud:token"
        if not result.token:
            result.warnings.append(f"There is no {TOKEN}. Set HCLOUD_TOKEN, or hcloud:token with --secret.")
        for name in self.values:
            if name in _TABLE["unused"]:
                result.unused[name] = _TABLE["unused"][name]
            elif name not in (*VARIABLES, "parent_domains"):
                self.stranger(name, name, VARIABLES)
        result.warnings.append(MOVING_KIT.format(branch=self.get("gitops_branch")))

    def stranger(self, place: str, name: str, known: tuple[str, ...]) -> None:
        nearest = difflib.get_close_matches(str(name).lower(), known, 1, 0.8)
        self.result.unknown[place] = f"did you mean {nearest[0]}?" if nearest else ""

    def parent_domains(self) -> None:
        name, other = "parent_domains_yaml", "parent_domains"
        value = self.get(name)
        if value is None:
            name, other, value = other, name, self.get(other)
            if value:
                self.result.warnings.append(
                    "Tofu ignored parent_domains and gave Flux the fqdn alone; now it gets these domains. "
                    "To go on as before, remove sovereign:parentDomains."
                )
        elif isinstance(value, str):
            try:
                value = yaml.safe_load(value)
            except (yaml.YAMLError, ValueError, RecursionError):
                value = False
        if other in self.values:
            self.result.unused[other] = "it is empty" if _blank(self.values[other]) else f"{name} is set"
        domains = []
        for index, entry in enumerate(self.entries(name, value)):
            domains.append({part: entry[part] for part in ("name", "role") if part in entry})
            for part in (part for part in entry if part not in domains[-1]):
                self.result.unused[f"{name}[{index}].{part}"] = "only name and role reach Flux"
        self.put(("parentDomains",), domains, name)

    def postback(self) -> None:
        # Unlike the others, this default is switched off by an empty value.
        base = "" if self.values.get("catalyst_api_url") == "" else self.get("catalyst_api_url")
        if base and not any(_blank(self.get(name)) for name in _POSTBACK):
            deployment = quote(str(self.get("deployment_id")), safe="")
            url = f"{str(base).rstrip('/')}/api/v1/deployments/{deployment}/kubeconfig"
            self.put(("kubeconfigPostback", "url"), url, "catalyst_api_url")
            self.put(("kubeconfigPostback", "token"), self.secret(_POSTBACK[1]), _POSTBACK[1])
            return
        for name in (name for name in (_POSTBACK[1], "catalyst_api_url") if name in self.values):
            self.result.unused[name] = f"the postback needs {', '.join(_POSTBACK)} and catalyst_api_url"

    def regions(self) -> None:
        entries = self.entries("regions", self.values.get("regions"))
        self.put(("regions",), [{"slot": 0}], "regions")
        self.primary(entries[0] if entries else {})
        regions = self.result.settings["regions"]
        for index, entry in enumerate(entries):
            place, provider = f"regions[{index}]", folded(entry.get("provider") or "hetzner")
            if folded(entry.get("role")) == ("primary" if index else "secondary"):
                self.faults.append(f"{place}.role: only the first entry is the primary.\n  Reorder them.")
            if provider not in _PROVIDERS:
                self.faults.append(f"{place}.provider: is not a provider.\n  Use {', '.join(_PROVIDERS)}.")
            elif provider != "hetzner":
                self.result.unused[place] = f"its provider is {provider}, and only Hetzner is built"
                continue
            self.leftovers(place, entry)
            if index:
                path = ("regions", len(regions))
                regions.append({})
                self.origins[path] = place
                for _, names, setting in (*_REGION, ("", _MESH_NAME, ("clusterMeshName",))):
                    name = _given(entry, names)
                    self.put((*path, *setting), entry.get(name), f"{place}.{name}")
                regions[-1].setdefault("workers", {}).setdefault("count", 0)
                regions[-1]["name"] = f"{folded(regions[-1].get('location', 'region'))}-{index}"
                self.result.mapped[place] = f"{key(path)}, named {regions[-1]['name']}"
        for rank, region in enumerate(sorted(regions[1:], key=lambda region: region["name"])):
            region["slot"] = rank + 1

    def primary(self, first: dict[str, Any]) -> None:
        # In the later form of `regions`, the first entry replaces the primary's own variables. In the earlier
        # form, tofu read only those variables for the primary.
        stands_in = _blank(self.values.get("region")) or "cloud_region" in first
        ours = folded(first.get("provider") or "hetzner") == "hetzner"
        self.origins["regions", 0] = "region"
        for variable, names, setting in _REGION:
            name = _given(first, names)
            listed, value, origin = first.get(name) if ours else None, self.get(variable), variable
            if not _blank(listed) and stands_in and _blank(self.values.get(variable)):
                value, origin = listed, f"regions[0].{name}"
                if variable in self.values:
                    self.result.unused[variable] = "it is empty"
            elif not _blank(listed) and folded(listed) != folded(value):
                self.result.unused[f"regions[0].{name}"] = f"the primary takes {variable}, which differs"
            self.put(("regions", 0, *setting), value, origin)
        if first.get(name := _given(first, _MESH_NAME)) not in (None, "", self.get("cluster_mesh_name")):
            self.result.unused[f"regions[0].{name}"] = "the primary takes cluster_mesh_name, which differs"
        count = {None: 1, "false": 1, "0": 1, "true": 3, "1": 3}.get(_word(self.get("ha_enabled")))
        if not count:
            self.faults.append("ha_enabled: must be true or false.\n  Write one of the two.")
        self.put(("regions", 0, "controlPlane", "count"), count, "ha_enabled")

    def leftovers(self, place: str, entry: dict[str, Any]) -> None:
        groups = [*(names for _, names, _ in _REGION), _MESH_NAME]
        known = (*(name for names in groups for name in names), "provider", "role", "availability_zone")
        read = {"provider", "role", *(_given(entry, names) for names in groups)}
        for name in (name for name in entry if name not in read):
            if name in known:
                self.result.unused[f"{place}.{name}"] = "the entry's other keys say all that Hetzner needs"
            else:
                self.stranger(f"{place}.{name}", name, known)

    def checked(self) -> SovereignConfig | None:
        """Return the settings if they give a valid plan. Each secondary region's mesh id is pinned."""
        parsed = parse(SovereignConfig, self.result.settings)
        if parsed.problems or not parsed.model:
            self.faults += map(self.worded, parsed.problems)
            return None
        try:
            made = plan.of(parsed.model)
        except ConfigError as error:
            # Tofu could derive names that collide or are not valid. If the operator did not choose such a
            # name, it is corrected here.
            for problem in error.problems:
                if any(
                    edit.path[-1] == "clusterMeshName" and not self.has(edit.path) for edit in problem.edits
                ):
                    self.put((edit := problem.edits[0]).path, edit.value)
                    self.result.warnings.append(f"{self.cause(problem)} It is named {edit.value}.")
                    return self.checked()
            self.faults += map(self.worded, error.problems)
            return None
        for region in (region for region in made.regions if region.slot and region.meshed):
            self.put((*region.path, "clusterMeshId"), region.mesh_id)
        self.result.warnings += [f"{key(problem.path)}: {problem.cause}" for problem in made.warnings]
        return parse(SovereignConfig, self.result.settings).model

    def has(self, path: KeyPath) -> bool:
        return path in dict(leaves(self.result.settings))

    def cause(self, problem: Problem) -> str:
        path = problem.path
        size = next((size for size in range(len(path), 0, -1) if path[:size] in self.origins), 0)
        rest = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path[size:])
        origin = self.origins.get(path[:size], "")
        place = origin if origin == "ssh_public_key" else origin + rest
        return f"{place if origin else key(path)}: {problem.cause}"

    def worded(self, problem: Problem) -> str:
        """Word the problem in terms of the tfvars file, because the operator has no stack file yet."""
        fix = _TABLE["fixes_of_edits"].get(problem.edits[0].path[-1]) if problem.edits else None
        return f"{self.cause(problem)}\n  {_FIXES_AT.get(problem.path) or fix or problem.fix}."


def _given(entry: dict[str, Any], names: Sequence[str]) -> str:
    return next((name for name in names if not _blank(entry.get(name))), None) or next(
        (name for name in names if name in entry), names[0]
    )


def _word(value: object) -> str | None:
    return None if value is None else str(folded(value))
