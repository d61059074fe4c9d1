"""The rules unbounded-job and oversized-apply."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from sovereign.fluxcheck import tables
from sovereign.fluxcheck.contents import ARGO, ClusterContents, Doc, Hit
from sovereign.fluxcheck.manifests import Field, dig, items, text
from sovereign.fluxcheck.model import IGNORE_ANNOTATION, Severity

ANNOTATION_LIMIT = 262_144

_SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
_OPTIONS_AT = ("spec", "syncPolicy", "syncOptions")


def _everything(cluster: ClusterContents) -> list[Doc]:
    return cluster.docs + [doc for unit in cluster.argo for doc in unit.docs]


def unbounded_jobs(cluster: ClusterContents) -> Iterator[Hit]:
    for doc in _everything(cluster):
        hook = any(doc.annotations.get(key) not in (None, "Skip") for key in tables.names("hook_annotations"))
        if (doc.group, doc.kind) == ("batch", "Job") and hook:
            pod = dig(doc.spec, "template", "spec", "activeDeadlineSeconds")
            if not doc.spec.get("activeDeadlineSeconds") and not pod:
                yield _no_deadline("error", doc, ("spec",))
    for release in cluster.releases:
        for path in cluster.tree.under(f"{release.local_chart}/templates") if release.local_chart else ():
            for template in cluster.tree.text(path).split("\n---"):
                job = re.search(r"^kind: Job\b", template, re.MULTILINE) and "helm.sh/hook" in template
                # A template is not rendered here, and may be switched off by a value.
                if job and "activeDeadlineSeconds" not in template and IGNORE_ANNOTATION not in template:
                    yield replace(_no_deadline("warning", release.doc), needle="kind: Job", file=path)


def _no_deadline(severity: Severity, doc: Doc, at: Field = ()) -> Hit:
    message = "this hook has no deadline, so a pod that hangs holds up the release"
    return Hit("unbounded-job", severity, doc, message, "Set spec.activeDeadlineSeconds.", at)


def _options(application: Doc, doc: Doc | None = None) -> dict[str, str]:
    written = items(application.body, *_OPTIONS_AT) + (
        text(doc.annotations, _SYNC_OPTIONS).split(",") if doc else []
    )
    return {key: value for key, _, value in (str(option).strip().partition("=") for option in written)}


def _whole(options: dict[str, str]) -> bool:
    """Whether the object is sent without the copy of itself that a client-side apply adds."""
    return "true" in (options.get("ServerSideApply"), options.get("Replace"))


def oversized(cluster: ClusterContents) -> Iterator[Hit]:
    for unit in cluster.argo:
        fix = f"Add ServerSideApply=true to syncPolicy.syncOptions of {unit.doc}."
        if not unit.complete and not _whole(_options(unit.doc)):
            message = "it applies client-side, and the size of its objects is not known"
            yield Hit("oversized-apply", "unknown", unit.doc, message, fix, _OPTIONS_AT)
        for doc in unit.docs:
            size = len(json.dumps(doc.body, separators=(",", ":"), ensure_ascii=False).encode())
            if size > ANNOTATION_LIMIT and not _whole(_options(unit.doc, doc)):
                message = f"it is {size:,} bytes, and a client-side apply takes at most {ANNOTATION_LIMIT:,}"
                yield Hit("oversized-apply", "error", doc, message, fix)


def _is_server_side(options: dict[str, str]) -> bool:
    return options.get("ServerSideApply") == "true" and options.get("Replace") != "true"


def forced(cluster: ClusterContents) -> Iterator[Hit]:
    message = "a server-side apply cannot be forced: kubectl refuses --force with --server-side"
    for doc in cluster.every(ARGO, "Application"):
        options = _options(doc)
        strategy = dig(doc.body, "operation", "sync", "syncStrategy")
        by_strategy = dig(strategy, "apply", "force") or dig(strategy, "hook", "force")
        if _is_server_side(options) and (options.get("Force") == "true" or by_strategy):
            yield Hit("oversized-apply", "error", doc, message, "Remove the force option.", _OPTIONS_AT)
    for unit in cluster.argo:
        for doc in unit.docs:
            options = _options(unit.doc, doc)
            both = _is_server_side(options) and options.get("Force") == "true"
            if both and _SYNC_OPTIONS in doc.annotations:
                note = ("metadata", "annotations", _SYNC_OPTIONS)
                yield Hit("oversized-apply", "error", doc, message, "Remove Force=true.", note)
    for doc in _everything(cluster):
        for at, value in doc.strings if doc.kind in ("Job", "CronJob") else ():
            for command in re.split(r"[\n;&|]", value.replace("\\\n", " ")):
                if {"apply", "--server-side", "--force"} <= set(command.replace("=true", "").split()):
                    fix = "Use --force-conflicts."
                    yield Hit("oversized-apply", "error", doc, message, fix, at, "--force")
