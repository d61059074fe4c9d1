"""Finds what creates a namespace, a custom kind, a ConfigMap or a Secret, and what may create one."""

from functools import cached_property

from sovereign.fluxcheck import tables
from sovereign.fluxcheck.contents import HELM, ClusterContents, Doc, Release
from sovereign.fluxcheck.install import Creator, InstallStep, applying
from sovereign.fluxcheck.manifests import dig, text

_FROM_THE_START = Creator(None, None)


class Creators:
    def __init__(self, cluster: ClusterContents) -> None:
        self._cluster = cluster
        self._named: dict[tuple[str, str], list[Doc]] = {}
        for doc in cluster.docs:
            if not doc.group:
                self._named.setdefault((doc.kind, doc.name), []).append(doc)
            elif secret := ordered_secret(doc):
                self._named.setdefault(("Secret", secret), []).append(doc)

    def of_namespace(self, name: str) -> list[Creator]:
        if name in tables.names("stock_namespaces"):
            return [_FROM_THE_START]
        found = [Creator(doc, applying(doc)) for doc in self._named.get(("Namespace", name), [])]
        for release in self._releases:
            if release.namespace == name and creates_namespace(release.doc):
                found.append(Creator(release.doc, _running(release.doc)))
        found += self._unread("", name)
        if any(each.certainty == "sure" for each in found):
            return found
        found += self._naming(name)
        # A chart may have a Namespace among its templates.
        return found + [Creator(each.doc, _running(each.doc), "possible") for each in self._foreign]

    def of_kind(self, group: str, kind: str) -> list[Creator]:
        ours = {tables.mapping("our_charts").get(each.chart) for each in self._releases if not each.doc.unit}
        if group in (*tables.names("k3s_groups"), *ours, *self._cluster.inputs.api_groups):
            return [_FROM_THE_START]
        found = [Creator(doc, applying(doc)) for doc in self._cluster.definitions.get((group, kind), [])]
        # An operator may register its kinds when it starts.
        installers = [each.doc for each in self._foreign] + self._actors
        guesses = [Creator(doc, _running(doc), "likely") for doc in installers] + self._unread("", group)
        return found + sorted(guesses, key=lambda each: not each.doc or each.doc.name not in group)

    def of_data(self, kind: str, namespace: str, name: str) -> list[Creator]:
        if kind == "ConfigMap" and name in tables.names("stock_config_maps"):
            return [_FROM_THE_START]
        twins = self.named(kind, name)
        found = [Creator(doc, applying(doc)) for doc in twins if doc.namespace == namespace]
        makers = list(filter(is_copied, twins))
        if not found:
            makers += [each.doc for each in self._foreign if each.namespace == namespace]
        guesses = [Creator(doc, _running(doc), "likely") for doc in makers]
        return found + guesses + self._unread(namespace, name) + ([] if found else self._naming(name))

    def named(self, kind: str, name: str) -> list[Doc]:
        return self._named.get((kind, name), [])

    def _unread(self, namespace: str, name: str) -> list[Creator]:
        at_boot = [Creator(None, None, "likely")] if self._cluster.inputs.boot_manifests else []
        unseen = self._cluster.unseen(namespace, name)
        return at_boot + [Creator(doc, ("applied", doc), "likely") for doc in unseen]

    def _naming(self, name: str) -> list[Creator]:
        """The charts, operators' objects and scripts that mention a name, and so may create the object."""
        docs = [each.doc for each in self._foreign if any(name in value for _, value in each.strings)]
        for doc in self._actors:
            script = doc.kind in ("Job", "CronJob")
            told = (value for at, value in doc.strings if at != ("metadata", "namespace"))
            if (script or "." in doc.group) and any(name in value for value in told):
                docs.append(doc)
        docs += [self._cluster.generator] if self._cluster.generator else []
        return [Creator(doc, _running(doc), "likely") for doc in docs]

    @cached_property
    def _releases(self) -> list[Release]:
        return list(self._cluster.all_releases())

    @cached_property
    def _foreign(self) -> list[Release]:
        """The charts whose contents are not known."""
        ours = tables.mapping("our_charts")
        return [each for each in self._releases if each.doc.unit or each.chart not in ours]

    @cached_property
    def _actors(self) -> list[Doc]:
        """The objects other than charts that may create more objects."""
        workloads = [
            doc
            for doc in self._cluster.docs
            if doc.kind in tables.names("workload_kinds")
            and doc.unit
            and any(str(at[-1]).startswith("serviceAccount") for at, _ in doc.strings)
        ]
        copiers = self._cluster.every("external-secrets.io", "ClusterExternalSecret")
        return workloads + self._cluster.operated + copiers


def ordered_secret(doc: Doc) -> str:
    """The name of the Secret that an object asks an operator for, if it does."""
    if doc.kind not in tables.names("secret_request_kinds"):
        return ""
    return text(doc.spec, "target", "name") or text(doc.spec, "secretName") or doc.name


def is_copied(doc: Doc) -> bool:
    """Whether an object asks a tool to copy it to other namespaces."""
    return any(word in str(doc.annotations) for word in tables.names("copier_words"))


def creates_namespace(release: Doc) -> bool:
    return bool(dig(release.spec, "install", "createNamespace") or release.spec.get("createNamespace"))


def _running(doc: Doc) -> InstallStep:
    return ("applied", doc) if (doc.group, doc.kind) == (HELM, "HelmRelease") else applying(doc)
