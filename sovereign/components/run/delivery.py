"""Applies a region's objects through pulumi-kubernetes, under the field manager that the boot used."""

import base64
from typing import Self

import pulumi
import pulumi_kubernetes as kubernetes

from sovereign.components import sdk
from sovereign.components.region import Region
from sovereign.components.rendering import Declaration, Rendering
from sovereign.components.runtime import settled, unknown, warn
from sovereign.errors import Problem, Source, SovereignError
from sovereign.live.kube.client import KubeClient
from sovereign.live.kube.objects import LiveObjects, differs, is_applied, is_suspended
from sovereign.live.waiting import NotYet, until
from sovereign.plan import labels
from sovereign.plan.secrets import SYSTEM
from sovereign.render.kube import FIELD_MANAGER, Object, make
from sovereign.render.objects import STAGES
from sovereign.review import Rollout

CLIENT_SECONDS = 30
# Flux does not wait for what it prunes, so a deletion that takes longer has nobody to take its finalizer off.
DELETE_SECONDS = 120
# `kubectl apply` copies the whole object into an annotation, which a refresh then stores.
_SECRET_OUTPUTS = ["data", "stringData", "metadata"]
_ANNOTATIONS = {
    "pulumi.com/patchFieldManager": FIELD_MANAGER,
    "pulumi.com/patchForce": "true",
    # A wait that fails inside the provider would abort every region. Ours are collected.
    "pulumi.com/skipAwait": "true",
}


class Delivery:
    @classmethod
    async def open(cls, region: Region, client: KubeClient | None, source: Source) -> Self:
        """`client` is None in a preview of a cluster that does not answer."""
        config = region.plan.sovereign
        first = region.plan.control_plane[0].name
        context = await until("the Kubernetes API", config.timeouts.api, client.context) if client else first
        # A provider probes once, and --refresh starts it before this run has made the cluster reachable.
        # Pulumi starts another only for another config, so what reaching it depends on is written there.
        route = labels.digest((await region.servers.ids()).get(context), *config.api_allowed_cidrs)
        # Given a cluster that does not answer, a preview's provider would wait for it once per object.
        silent = region.rollout.existing and not client
        kubeconfig = (
            unknown() if silent else pulumi.Output.concat(region.kubeconfig_for([context]), f"# {route}\n")
        )
        region.working_kubeconfig = kubeconfig
        return cls(region.rollout, kubeconfig, context, region.server_ca.resource, region, client, source)

    def __init__(
        self,
        rollout: Rollout,
        kubeconfig: pulumi.Output[str],
        context: str,
        cluster_ca: pulumi.Resource,
        parent: pulumi.Resource,
        client: KubeClient | None,
        source: Source,
    ) -> None:
        region = rollout.region
        self._name, self._timeouts = region.name, region.sovereign.timeouts
        self._client, self._source, self._preview = client, source, pulumi.runtime.is_dry_run()
        self._objects = LiveObjects(client) if client else None
        self.has_repaired = False
        """Whether an object was put back, or in a preview would be."""
        self._probe: pulumi.CustomResource | None = None
        # A snapshot brings back old objects behind the state's back. This has them all applied again.
        restore = labels.restore(region) or rollout.record.get(labels.RESTORE)
        self._annotations = _ANNOTATIONS | ({labels.RESTORE: restore} if restore else {})
        self._prefix, self._cluster_ca, self._parent = region.prefix, cluster_ca, parent
        self._previous: list[pulumi.CustomResource] = []
        self._last: dict[str, list[pulumi.CustomResource]] = {}
        self._provider = kubernetes.Provider(
            region.prefix,
            kubeconfig=kubeconfig,
            context=context,
            # Without it, a new address or certificate would replace every object.
            cluster_identifier=region.prefix,
            enable_server_side_apply=True,
            upsert_existing_objects=True,
            enable_secret_mutable=True,
            # Or one dead cluster would fail every refresh.
            skip_update_unreachable=True,
            kube_client_settings=kubernetes.KubeClientSettingsArgs(timeout=CLIENT_SECONDS),
            opts=pulumi.ResourceOptions(parent=parent),
        )

    async def apply(self, rendering: Rendering, *stages: str) -> None:
        """Stage after stage, and namespaces before what is in them."""
        for stage in stages:
            declarations = rendering.declarations(stage, self._shaped)
            # An upgrade changes the order of the stages. Dependencies that changed with it break --target.
            earlier = [self._last[each] for each in STAGES[: STAGES.index(stage)] if each in self._last]
            self._previous = earlier[-1] if earlier else []
            for namespaces in (True, False):
                if batch := [d for d in declarations if (d.body["kind"] == "Namespace") == namespaces]:
                    await self._apply(batch)
            self._last[stage] = self._previous

    @property
    def last(self) -> list[pulumi.CustomResource]:
        """The objects that no other of their stage depends on."""
        return [resource for batch in self._last.values() for resource in batch]

    async def _apply(self, batch: list[Declaration]) -> None:
        found = await self._inspect(batch)
        self._previous = [
            self._object(each, missing=bool(self._objects) and not live)
            for each, live in zip(batch, found, strict=True)
        ]
        await settled(self._previous, self._timeouts.stage)
        if not (objects := self._objects):
            return
        stored = [
            {key: await sdk.resolved(getattr(resource, key)) for key in each.body}
            for each, resource in zip(batch, self._previous, strict=True)
        ]
        if not self._preview:
            await self._verify(batch, stored)
        for each, outputs, live in zip(batch, stored, found, strict=True):
            # Outputs of another version than the cluster had are from the state, or were written just now.
            if _version(outputs) not in (None, live and _version(live)):
                await self._repair(objects, each, outputs, live)

    async def _inspect(self, batch: list[Declaration]) -> list[Object | None]:
        """Protects what was added to these objects by hand. Returns them as the cluster has them."""
        if not (objects := self._objects):
            return [None] * len(batch)

        async def attempt() -> list[Object | None]:
            found = await objects.read([each.body for each in batch])
            for each, live in zip(batch, found, strict=True):
                if live and not self._preview:
                    await objects.keep_additions(each.body, live)
            return found

        found = await until(f"the objects of {self._name}", self._timeouts.api, attempt)
        for live in found:
            if live and is_suspended(live):
                warn([_suspension(live, self._name)], self._source, self._parent)
        return found

    async def _repair(
        self, objects: LiveObjects, each: Declaration, stored: Object, live: Object | None
    ) -> None:
        """Puts back an object that Pulumi takes to be unchanged."""
        name, body = each.manifest.name, each.body

        async def look() -> str | None:
            # This run may have written it since.
            now = live if self._preview else (await objects.read([body]))[0]
            return await objects.difference(body, stored, now)

        async def put_back() -> None:
            if "deletionTimestamp" in (now := await objects.apply(body))["metadata"]:
                held = [f for part in ("metadata", "spec") for f in now.get(part, {}).get("finalizers", ())]
                raise NotYet(f"it is being deleted, and waits for the finalizers {', '.join(held)}")

        if (live and not differs(body, live)) or not (what := await until(name, self._timeouts.api, look)):
            return
        self.has_repaired = True
        warn(
            [Problem((), f"In {self._name}, {name} {what} outside Pulumi. This update puts it back.")],
            self._source,
            self._parent,
        )
        if not self._preview:
            fix = "Remove that cause, and run `pulumi up` again"
            # Deleting any other kind could delete data with it.
            fix += ". If the Secret cannot be changed, delete it first" if body["kind"] == "Secret" else ""
            await until(
                f"the API to take {name} back", min(self._timeouts.stage, DELETE_SECONDS), put_back, fix
            )

    async def _verify(self, batch: list[Declaration], stored: list[Object]) -> None:
        """A provider that found the cluster down reports every object as unchanged, and Pulumi agrees."""
        pairs = zip(batch, stored, strict=True)
        skipped = [each.manifest.name for each, outputs in pairs if not is_applied(each.body, outputs)]
        # A webhook or a transform of the program can also make an object differ, and that is no fault.
        if skipped and not await self._provider_reaches_cluster():
            raise SovereignError(
                f"Pulumi did not apply the changes to {', '.join(skipped)}, because the cluster of "
                f"{self._name} did not answer when this run began.\n"
                "  It answers now. Run `pulumi up` again."
            )

    async def _provider_reaches_cluster(self) -> bool:
        """Has the provider read a namespace. One that skips the cluster returns only what it was given."""
        if not self._probe:
            opts = pulumi.ResourceOptions(parent=self._parent, provider=self._provider, id=SYSTEM)
            body = make("v1", "Namespace", None, SYSTEM)
            self._probe = pulumi.CustomResource(_type(body), f"{self._prefix}/probe", body, opts)
        return "uid" in (await sdk.resolved(vars(self._probe)["metadata"]) or {})

    def _shaped(self, rendered: Object) -> Object:
        metadata = rendered["metadata"]
        annotations = metadata.get("annotations", {}) | self._annotations
        body = rendered | {"metadata": metadata | {"annotations": annotations}}
        if "stringData" in body:
            # Server-side apply removes a dropped key from `data`, and not from `stringData`.
            body["data"] = _encoded(body.pop("stringData"))
        return body

    def _object(self, declaration: Declaration, *, missing: bool) -> pulumi.CustomResource:
        manifest, body, seconds = declaration.manifest, declaration.body, self._timeouts.stage
        # Deleting a chart runs Helm in a job, which may have to pull its image first.
        deletion = seconds if body["kind"] == "HelmChart" else min(seconds, DELETE_SECONDS)
        opts = pulumi.ResourceOptions(
            parent=self._parent,
            provider=self._provider,
            depends_on=self._previous,
            # They end with their cluster, so `destroy` needs no living one.
            deleted_with=self._cluster_ca,
            retain_on_delete=manifest.keep,
            additional_secret_outputs=_SECRET_OUTPUTS if declaration.holds_secret else None,
            custom_timeouts=pulumi.CustomTimeouts(delete=f"{deletion}s"),
            # The provider cannot update an object that is gone.
            replace_on_changes=["*"] if missing else None,
            delete_before_replace=True if missing else None,
        )
        # The SDK's typed classes take seconds to import and add nothing to plain data.
        return pulumi.CustomResource(_type(body), f"{self._prefix}/{manifest.name}", declaration.inputs, opts)


def _version(item: Object) -> str | None:
    version: str | None = (item.get("metadata") or {}).get("resourceVersion")
    return version


def _type(body: Object) -> str:
    group = body["apiVersion"] if "/" in body["apiVersion"] else f"core/{body['apiVersion']}"
    return f"kubernetes:{group}:{body['kind']}"


def _suspension(live: Object, region: str) -> Problem:
    kind, namespace, name = live["kind"], live["metadata"]["namespace"], live["metadata"]["name"]
    cause = f"The {kind} {name} in {region} is suspended, so Flux does not act on it. It stays suspended."
    change = """--type=merge -p '{"spec":{"suspend":null}}'"""
    return Problem((), cause, f"Resume it with `kubectl -n {namespace} patch {kind.lower()} {name} {change}`")


def _encoded(entries: dict[str, str]) -> dict[str, str]:
    return {key: base64.b64encode(text.encode()).decode() for key, text in entries.items()}
