"""Lists what each Kustomization and each HelmRelease needs before it can be applied."""

from collections.abc import Iterator
from functools import cache

from sovereign.fluxcheck import schemas
from sovereign.fluxcheck.contents import HELM, ClusterContents, Doc, Unit
from sovereign.fluxcheck.creators import Creators, creates_namespace
from sovereign.fluxcheck.install import Creator, Need
from sovereign.fluxcheck.manifests import Field, dig, select, text
from sovereign.fluxcheck.placeholders import is_unknown

CUSTOM_KIND = "CustomResourceDefinition"


class Needs:
    def __init__(self, cluster: ClusterContents, creators: Creators) -> None:
        self._cluster = cluster
        self._of_namespace = cache(creators.of_namespace)
        self._of_kind = cache(creators.of_kind)
        self._of_data = cache(creators.of_data)

    def __iter__(self) -> Iterator[Need]:
        for unit in self._cluster.units:
            if unit.applies_here:
                yield from self._data(unit.doc, "spec.postBuild.substituteFrom.*")
                yield from self._data(unit.doc, "spec.decryption.secretRef")
                yield from self._definitions_first(unit)
        for doc in self._cluster.every(HELM, "HelmRelease"):
            if doc.applied and not doc.spec.get("suspend"):
                yield from self._data(doc, "spec.valuesFrom.*")
                yield from self._release_namespaces(doc)

    def is_namespaced(self, doc: Doc) -> bool:
        """False also if the scope is not known. Kustomize gives a namespace to any kind it does not know."""
        if defined := self._cluster.definitions.get((doc.group, doc.kind)):
            return text(defined[0].spec, "scope") == "Namespaced"
        return schemas.is_namespaced(doc.group, doc.kind)

    def _data(self, doc: Doc, pattern: str) -> Iterator[Need]:
        for at, reference in select(doc.body, pattern):
            kind, name = text(reference, "kind") or "Secret", text(reference, "name")
            if name and not dig(reference, "optional") and _is_known(doc.namespace, name):
                creators = self._of_data(kind, doc.namespace, name)
                yield Need(doc, kind, doc.namespace, name, doc, at, creators)

    def _definitions_first(self, unit: Unit) -> Iterator[Need]:
        """Flux applies namespaces and CRDs first, and then tries all other objects together in a dry run."""
        needs: dict[tuple[str, str], Need] = {}
        for doc in (doc for doc in unit.docs if doc.applied):
            if doc.namespace and _is_known(doc.namespace) and self.is_namespaced(doc):
                creators = self._of_namespace(doc.namespace)
                at: Field = ("metadata", "namespace")
                need = Need(unit.doc, "Namespace", "", doc.namespace, doc, at, creators)
                needs.setdefault(("", doc.namespace), need)
            if not schemas.is_built_in(doc.group) and _is_known(doc.group, doc.kind):
                creators = self._of_kind(doc.group, doc.kind)
                need = Need(unit.doc, CUSTOM_KIND, "", doc.group, doc, ("kind",), creators)
                needs.setdefault((doc.group, doc.kind), need)
        for need in needs.values():
            own = [each for each in need.creators if each.step == ("applied", unit.doc) and each.doc]
            if any(each.doc and each.doc.kind == need.kind for each in own):
                continue
            # The part of this Kustomization that could not be read may hold it.
            if any(each.doc is unit.doc for each in own):
                need.creators = [Creator(unit.doc, None, "likely"), *need.creators]
            yield need

    def _release_namespaces(self, doc: Doc) -> Iterator[Need]:
        target = text(doc.spec, "targetNamespace")
        for key in () if doc.spec.get("kubeConfig") else ("targetNamespace", "storageNamespace"):
            name = text(doc.spec, key)
            if name and name != doc.namespace and _is_known(name):
                if name == target and creates_namespace(doc):
                    continue
                own = [Creator(doc, None, "possible")] if key == "targetNamespace" else []
                yield Need(doc, "Namespace", "", name, doc, ("spec", key), own + self._of_namespace(name))


def _is_known(*names: str) -> bool:
    return not is_unknown(*names) and not any("${" in name for name in names)
