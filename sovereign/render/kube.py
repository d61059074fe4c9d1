"""The shapes that all rendered objects share."""

import hmac
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sovereign.render.inputs import ResolvedInputs

Object = dict[str, Any]

FIELD_MANAGER = "sovereign"
UNMANAGED = "helmcharts.helm.cattle.io/unmanaged"
BOOT_RECORD = "sovereign-boot"
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
TOLERATE_CONTROL_PLANE = {"key": CONTROL_PLANE, "operator": "Exists", "effect": "NoSchedule"}


@dataclass(frozen=True)
class StagedManifest:
    stage: str
    body: Object
    boot: bool = False
    """Whether the first server creates it while it boots. Pulumi applies every manifest in any case."""
    keep: bool = False
    """Whether it stays in the cluster when it leaves the plan, because deleting it would delete data."""
    handed_to_flux: bool = False
    """Whether it is a chart that Flux takes over once it is installed."""

    @property
    def name(self) -> str:
        metadata = self.body["metadata"]
        return "/".join(filter(None, (self.body["kind"], metadata.get("namespace"), metadata["name"])))

    @property
    def final(self) -> Object:
        """The object as it is after the boot."""
        if not self.handed_to_flux:
            return self.body
        return self.body | {"metadata": self.body["metadata"] | {"annotations": {UNMANAGED: "true"}}}


def make(api_version: str, kind: str, namespace: str | None, name: str, /, **fields: Any) -> Object:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **fields.pop("metadata", {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **present(fields)}


def present(fields: Mapping[str, Any]) -> Object:
    return {name: value for name, value in fields.items() if value not in (None, {}, [])}


def nested(path: str | None, values: Object) -> Object:
    return {path: values} if path else values


def taint(text: str) -> dict[str, str]:
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, **({"value": value} if value else {}), "effect": effect}


def restart_on(inputs: ResolvedInputs, secret: Mapping[str, str]) -> Object:
    """Helm values that restart a chart's pods when their Secret changes. The digest gives nothing away."""
    digest = hmac.digest(inputs.server_token.encode(), json.dumps(secret).encode(), "sha256").hex()[:16]
    return {"podAnnotations": {"sovereign/secret": f"digest-{digest}"}}


def release_patch(name: str, text: str) -> Object:
    """An entry for a Kustomization's `patches`, which changes Flux's HelmRelease of that name."""
    # No namespace, since patches come before the one that a kustomization.yaml sets.
    return {"target": {"kind": "HelmRelease", "name": name}, "patch": text}


def helm_release(name: str, spec: Object) -> Object:
    return make("helm.toolkit.fluxcd.io/v2", "HelmRelease", None, name, spec=spec)
