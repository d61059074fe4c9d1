"""Decides which of a cluster's sources are this repository."""

import json
import re
from functools import cached_property
from typing import Any

from sovereign.fluxcheck.contents import KUSTOMIZE, SOURCE, ClusterContents, Doc
from sovereign.fluxcheck.manifests import items, text
from sovereign.fluxcheck.placeholders import is_unknown
from sovereign.fluxcheck.tree import Tree

# What `flux bootstrap` and the Flux Operator call the source, its Secret and the first Kustomization.
BOOTSTRAP = "flux-system"


class Sources:
    """Keeps one `Tree` for each distinct artifact, so that regions can share builds."""

    def __init__(self, repository: Tree) -> None:
        self.repository = repository
        self._trees: dict[str, Tree] = {}

    def artifact(self, ignore: str = "", copies: list[Any] | None = None) -> Tree:
        key = json.dumps([ignore, copies])
        if key not in self._trees:
            tree = self.artifact(ignore).generated(copies) if copies else self.repository.artifact(ignore)
            self._trees[key] = tree
        return self._trees[key]

    def settled(self, cluster: ClusterContents, doc: Doc) -> bool:
        """Whether the result of `tree` is final, so that building more Kustomizations cannot change it."""
        reference = doc.source_ref
        bootstrap = cluster.stackless and text(reference, "name") == BOOTSTRAP
        return bool(bootstrap or cluster.source(doc, reference) or _generator(cluster, doc, reference))

    def tree(self, cluster: ClusterContents, doc: Doc, reference: Any) -> Tree | None:
        """Return the files of a `sourceRef`, or None if they are not in this repository."""
        if generated := _generator(cluster, doc, reference):
            generator, copies = generated
            aliases = {text(copy, "from").partition("/")[0] for copy in copies}
            used = [each for each in items(generator.spec, "sources") if f"@{text(each, 'alias')}" in aliases]
            # Merging and extracting are not reproduced here.
            plain = all(text(copy, "strategy") in ("", "Overwrite") for copy in copies)
            if plain and used and all(self._is_local(cluster, generator, each) for each in used):
                return self.artifact(_ignore(cluster.source(generator, used[0])), copies)
        elif self._is_local(cluster, doc, reference):
            return self.artifact(_ignore(cluster.source(doc, reference)))
        return None

    def is_this_repository(self, cluster: ClusterContents, url: str) -> bool:
        own = [text(doc.spec, "url") for doc in _own_sources(cluster)]
        return _address(url) in map(_address, own + self._remotes)

    def _is_local(self, cluster: ClusterContents, doc: Doc, reference: Any) -> bool:
        source = cluster.source(doc, reference)
        if source and (source.spec.get("include") or source.spec.get("recurseSubmodules")):
            return False
        if source and (own := _own_sources(cluster)):
            return any(_revision(source) == _revision(each) for each in own)
        if not cluster.stackless or text(reference, "kind") == "ExternalArtifact":
            return False
        if text(reference, "kind") == "GitRepository" and doc.target(reference) == (BOOTSTRAP, BOOTSTRAP):
            return True
        if source and self.is_this_repository(cluster, text(source.spec, "url")):
            return True
        if source and self._is_foreign(source):
            return False
        # Nothing says where the source leads. It counts as this repository if most of its paths exist here.
        every = cluster.every(KUSTOMIZE, "Kustomization")
        paths = {each.path for each in every if each.target(each.source_ref) == doc.target(reference)}
        handmade = not source and text(reference, "kind") == "GitRepository" and not cluster.gaps
        telling = paths - {""}
        return handmade or 2 * sum(path in self.repository.folders for path in telling) > len(telling)

    def _is_foreign(self, source: Doc) -> bool:
        """Whether a Git source names another repository than the checkout's remotes, or a fixed revision."""
        url = text(source.spec, "url")
        if source.kind != "GitRepository" or is_unknown(url):
            return False
        # A fork or a mirror has another address, but keeps the name.
        names = {_address(each).rpartition("/")[2] for each in self._remotes}
        if names:
            return _address(url).rpartition("/")[2] not in names
        return any(text(source.spec, "ref", key) for key in ("tag", "semver", "commit"))

    @cached_property
    def _remotes(self) -> list[str]:
        config = self.repository.root / ".git" / "config"
        return re.findall(r"url = (\S+)", config.read_text(errors="replace")) if config.is_file() else []


def _own_sources(cluster: ClusterContents) -> list[Doc]:
    """The Git sources that Flux starts from."""
    every = cluster.every(SOURCE, "GitRepository")
    if cluster.stackless:
        return [doc for doc in every if (doc.namespace, doc.name) == (BOOTSTRAP, BOOTSTRAP)]
    return [doc for doc in every if not doc.unit]


def _address(url: str) -> str:
    return re.sub(r"^\w+://|[^/@]*@|(\.git)?/*$", "", url.lower()).replace(":", "/")


def _revision(source: Doc) -> tuple[str, Any]:
    return _address(text(source.spec, "url")), source.spec.get("ref")


def _ignore(source: Doc | None) -> str:
    return text(source.spec, "ignore") if source else ""


def _generator(cluster: ClusterContents, doc: Doc, reference: Any) -> tuple[Doc, list[Any]] | None:
    if text(reference, "kind") == "ExternalArtifact":
        for generator in cluster.every("source.extensions.fluxcd.io", "ArtifactGenerator"):
            for artifact in items(generator.spec, "artifacts"):
                if generator.target(artifact) == doc.target(reference):
                    return generator, items(artifact, "copy")
    return None
