"""A run changes something exactly when its preview shows a change."""

import copy
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from sovereign.errors import ConfigError
from sovereign.update import planner
from sovereign.update import steps as do
from tests.review.world import PIN, P, stack
from tests.update.model import Model, StoppedError
from tests.update.support import edit


def world(model):
    """All but the labels at Hetzner, whose changes Pulumi shows by itself."""
    servers = {name: replace(server, labels={}) for name, server in model.servers.items()}
    return copy.deepcopy((servers, model.nodes, model.members, model.releases, model.stopped))


def shown(rollout):
    """The story, which the executor counts as a change, and the servers that Pulumi would create."""
    steps = planner.steps(rollout)
    return [step.story for step in steps if step.story] or do.servers_in(steps, do.Build)


def harm(rng, model):
    workers = [name for name, server in model.servers.items() if not server.is_control_plane]
    for name in rng.sample(workers, min(len(workers), rng.choice([0, 0, 1]))):
        match rng.choice(["server", "node", "cordon", "size", "stray"]):
            case "server":
                del model.servers[name]
            case "node":
                model.nodes.pop(name, None)
            case "cordon":
                model.cordon([name])
            case "stray" if name in model.nodes:
                model.nodes[f"{P}-w9"] = replace(model.nodes[name], name=f"{P}-w9", server_id="gone")
            case "size":
                model.servers[name] = replace(model.servers[name], size="cpx52")


def test_a_run_changes_something_exactly_when_its_preview_shows_a_change():
    seen = Counter()
    for seed in range(150):
        rng, model = random.Random(seed), Model()
        data = edit(rng, stack({"location": "fsn1", "workers": {}}), 6) | {"k3sVersion": PIN}
        model.up(data)
        for _ in range(4):
            draft = edit(rng, data, rng.choice([0, 1, 2]))
            with suppress(StoppedError):
                model.up(draft, budget=rng.randrange(45))
            harm(rng, model)
            data = rng.choice([data, draft])
            with suppress(StoppedError, ConfigError):
                verdict, before = model.review(data), world(model)
                if model.up(data):
                    break
                changed = world(model) != before
                assert changed == bool(shown(verdict.rollouts[0])), (seed, model.taken)
                seen[changed] += 1
    assert min(seen[True], seen[False]) > 100, seen
