"""Refuses the edits after which Flux would delete what it has applied."""

from collections.abc import Iterator

from sovereign.errors import Edit, KeyPath, Problem, some
from sovereign.observed.cluster import GitSource, ObservedCluster
from sovereign.plan import RegionPlan, labels, variables
from sovereign.render.addons import flux

LISTED = 10


def refusals(region: RegionPlan, observed: ObservedCluster) -> Iterator[Problem]:
    yield from _dropped(region, observed)
    yield from _redirected(region, observed)


def _redirected(region: RegionPlan, observed: ObservedCluster) -> Iterator[Problem]:
    if not ((git := region.sovereign.gitops) and observed.claims):
        return
    planned = variables.kustomizations(region.sovereign)
    sources = {each.name: GitSource.of(flux.source(git), {"path": each.path}) for each in planned}
    changes: dict[KeyPath, str] = {}
    for index, each in enumerate(planned):
        was, now = observed.sources.get(each.name), sources[each.name]
        for key, old, new in zip(GitSource._fields, was or now, now, strict=True):
            # The repository changes first, while the Kustomization still has its old `prune`.
            if old != new and (each.prune or (key != "path" and each.name in observed.pruning)):
                place = ("kustomizations", index - 1) if key == "path" and index else ()
                changes["gitops", *place, key] = f"is {new!r}, and the cluster follows {old!r}"
    confirmation = labels.confirmation(*sorted(sources.items()))
    if git.confirm_change == confirmation:
        return
    claims = some(sorted(observed.claims), LISTED)
    for path, change in changes.items():
        cause = (
            f"{change}. Flux deletes what the new source lacks, and {region.name} has these claims: {claims}."
        )
        fix = "Check that the new source still has each of them and its namespace. Then confirm this change"
        yield Problem(path, cause, fix, (Edit(("gitops", "confirmChange"), confirmation),))


def _dropped(region: RegionPlan, observed: ObservedCluster) -> Iterator[Problem]:
    if not (git := region.sovereign.gitops):
        if observed.pruning:
            names = ", ".join(sorted(observed.pruning))
            cause = f"without it, Flux would delete all that {names} applied, claims included."
            fix = "Put it back with `prune: false`, in it and in each of its kustomizations. Run `pulumi up`"
            yield Problem(("gitops",), cause, f"{fix}, and then take it out")
        return
    retire = git.retire
    kept = {each.name for each in variables.kustomizations(region.sovereign)}
    if dropped := sorted(observed.pruning - kept - set(retire)):
        cause = f"without {', '.join(dropped)}, Flux would delete all that it applied, claims included."
        fix = "To keep that, first run `pulumi up` with it listed and `prune: false`. To delete it"
        edits = tuple(Edit(("gitops", "retire", i), name) for i, name in enumerate(dropped, len(retire)))
        yield Problem(("gitops", "kustomizations"), cause, fix, edits)
