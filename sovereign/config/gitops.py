"""The repository that Flux follows, and who owns Cilium and Flux."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from sovereign import pins
from sovereign.config.secret import Secret
from sovereign.config.types import (
    ChartVersion,
    Duration,
    Filled,
    LabelValue,
    Model,
    Name,
    Text,
    Values,
    matching,
)
from sovereign.config.values import VariableName, Variables

KIT = "bootstrap-kit"
_GIT_URL = r"(https?://|ssh://([\w.-]+@)?)([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/\S*)?"


def _git_url(url: str) -> str:
    url = url.strip()
    if re.match(r"https?://[^/]*@|ssh://[^/@]*:[^/]*@", url):
        fix = "Take them out, and set sovereign:gitops.token with `pulumi config set --secret --path`"
        raise ValueError(f"holds credentials, which would be readable on every first server.\n{fix}")
    # A number after the colon is meant as a port, and anything else as the start of the path.
    short = re.fullmatch(r"(ssh://)?((?:[\w.-]+@)?[\w.-]+):(?!//)(?:(\d{1,5})[/:])?/?(\S+)", url)
    if short and not (short[1] and re.fullmatch(_GIT_URL, url)):
        port = f":{short[3]}" if short[3] else ""
        fix = f"Write ssh://{short[2]}{port}/{short[4]}"
        if port:
            fix += f". If {short[3]} is a folder and not a port, put a slash before it in place of the colon"
        if re.search("[@.]", short[2]) and "@" not in short[4]:
            raise ValueError(f"is not a Git address for Flux, which refuses the form user@host:path.\n{fix}")
    if not re.fullmatch(_GIT_URL, url):
        raise ValueError("is not a Git address.\nWrite https://host/path or ssh://git@host/path")
    return url


RepoPath = Annotated[
    Text,
    matching(
        r"(?!(.*/)?\.\.(/|$))[^\\\n]+", "a path inside the repository", "Write it as ./clusters/production"
    ),
]
GitRef = Annotated[Text, matching(r"[^\s~^:?*\[\\]+", "a Git reference", "Write its name with no spaces")]
VariableSource = Annotated[
    Text,
    matching(
        r"(ConfigMap|Secret)/[a-z0-9][a-z0-9.-]*",
        "a source of variables",
        "Write ConfigMap/NAME or Secret/NAME",
    ),
]


class KustomizationConfig(Model):
    name: Name
    """Its name in `flux-system`."""
    path: RepoPath
    """Its folder in the repository."""
    depends_on: tuple[Name, ...] = ()
    """Kustomizations that must be ready first."""
    variables: tuple[VariableName, ...] | None = None
    """Which of the region's variables it receives. Default: all."""
    substitute: Variables = Field(default_factory=dict)
    """Variables for this Kustomization alone."""
    wait: bool = True
    """Whether it is ready only once its objects are."""
    prune: bool = True
    """Whether Flux deletes what leaves the folder."""


class GitOpsConfig(Model):
    url: Annotated[str, AfterValidator(_git_url)]
    """The repository, as `https://...` or `ssh://...`."""
    branch: GitRef | None = None
    """The branch to follow. Default: `main`, when there is no tag or commit."""
    tag: GitRef | None = None
    """A tag to stay at."""
    commit: Annotated[Text, matching(r"[0-9a-f]{40}", "a whole commit id", "Give all 40 digits")] | None = (
        None
    )
    """A commit to stay at. With `branch`, only that branch is cloned."""
    path: RepoPath = "./clusters/_template/bootstrap-kit"
    """The folder of the Kustomization `bootstrap-kit`."""
    prune: bool = True
    """Whether Flux deletes what leaves that folder."""
    name: Name = "flux-system"
    """The GitRepository's name."""
    ignore: Text | None = None
    """What Flux leaves out of the clone, in `.gitignore` form."""
    interval: Duration = "5m"
    """How often each Kustomization is applied again."""
    timeout: Duration = "5m"
    """How long one reconciliation may take; a long one holds back a pushed fix."""
    clone_timeout: Duration = "5m"
    """How long a clone may take."""
    substitute: Variables = Field(default_factory=dict)
    """Your own variables. A `secure:` value travels in a Secret, by `substituteFrom`."""
    kustomizations: tuple[KustomizationConfig, ...] = ()
    """Further Kustomizations from the same repository."""
    retire: tuple[Name, ...] = ()
    """Kustomizations that are gone from that list on purpose, and whose objects Flux may delete."""
    confirm_change: Text | None = None
    """Allows one change of the url, the branch, `ignore` or a path. The refusal prints the value."""
    username: Filled = "git"
    """The user that goes with `token`."""
    token: Secret | None = None
    """A token for a private `https://` repository."""
    ssh_key: Secret | None = None
    """A private key for an `ssh://` repository."""
    known_hosts: Filled | None = None
    """The Git host's public keys, as `ssh-keyscan` prints them."""
    sops_age_key: Secret | None = None
    """The age key with which Flux decrypts SOPS files."""
    checkout: Filled | None = None
    """A local checkout, relative to the Pulumi project, that every preview checks."""
    check_ignore: tuple[Name, ...] = ()
    """Rules that this check leaves out."""
    check_substitute_from: tuple[VariableSource, ...] = ()
    """Tells this check of variables that a webhook adds to every Kustomization, as `ConfigMap/NAME`."""


class ReleaseName(Model):
    name: Name
    """The HelmRelease's name."""
    namespace: Name = "flux-system"
    """Its namespace."""


class CiliumRelease(ReleaseName):
    subchart: Filled | None = None
    """For an umbrella chart, the key under which Cilium's values sit."""
    has_values_from: bool = False
    """Set it when the HelmRelease has two `valuesFrom` entries of one name, which a merge would fold."""


class CiliumConfig(Model):
    version: ChartVersion = pins.CILIUM
    """The chart's version. A running cluster keeps its minor release."""
    values: Values = Field(default_factory=dict)
    """Helm values, merged under those that carry identity, ranges and the mesh."""
    helm_release: CiliumRelease | None = None
    """Your repository's HelmRelease of Cilium. Pulumi then installs Cilium once, and Flux manages it."""
    metadata_access: dict[Name, tuple[LabelValue, ...]] = Field(default_factory=dict)
    """Pods that may reach the metadata service: their `app.kubernetes.io/name`, by namespace."""


class FluxConfig(Model):
    version: ChartVersion = pins.FLUX_CHART
    """The version of the `flux2` chart. A running cluster keeps its minor release."""
    values: Values = Field(default_factory=dict)
    """Helm values."""
    helm_release: ReleaseName | None = None
    """Your repository's HelmRelease of Flux. Pulumi then installs Flux once, and Flux manages itself."""
