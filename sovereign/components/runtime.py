"""Between Pulumi's Outputs and ordinary coroutines."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pulumi

from sovereign.components import sdk
from sovereign.errors import Problem, Source, SovereignError, some

# Creating one server can take a minute, whatever the stack's deadlines are.
LEAST_SECONDS = 60


class Failure(pulumi.RunError, SovereignError):
    """Pulumi prints it with no traceback and deletes nothing. A logged error would not stop the deletes."""


class UnansweredError(SovereignError):
    """The engine has not answered for a resource. The SDK would wait for ever before it reports this."""


@contextmanager
def failing() -> Iterator[None]:
    try:
        yield
    except UnansweredError as error:
        sdk.abort(str(error))
    except SovereignError as error:
        raise Failure(str(error)) from None


async def known(value: pulumi.Input[str]) -> str | None:
    """None for what a preview does not know yet."""
    return await sdk.resolved(pulumi.Output.from_input(value))


async def settled(resources: Iterable[pulumi.CustomResource], seconds: float) -> None:
    """Waits until Pulumi has dealt with them all, for as long as it finishes one every `seconds`."""
    pending = {asyncio.ensure_future(known(resource.id)): sdk.name_of(resource) for resource in resources}
    seconds, skipped = max(seconds, LEAST_SECONDS), []
    while pending:
        done, _ = await asyncio.wait(pending, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if not done:
            # Under --continue-on-error, the engine never answers for a resource whose deletion failed.
            fix = "If Pulumi shows an error for it, that is the cause"
            raise UnansweredError(
                f"Waited {seconds:g} s for Pulumi to finish {some(sorted(pending.values()), 5)}.\n  {fix}."
            )
        skipped += [pending[task] for task in done if not task.result()]
        pending = {task: name for task, name in pending.items() if task not in done}
    # The next steps must not go on without them.
    if skipped and not pulumi.runtime.is_dry_run():
        raise SovereignError(
            f"Pulumi skipped some resources, or failed on them: {some(sorted(skipped), 5)}.\n"
            "  If it shows an error for them, that is the cause. Otherwise run `pulumi up` with no --target."
        )


class Gate:
    """Holds back changes to the cloud until the running clusters have been reviewed.

    The review itself needs the keys, and the firewall that lets this machine in.
    """

    def __init__(self) -> None:
        self._opened: asyncio.Future[list[pulumi.Resource]] = asyncio.Future()
        self._wait: pulumi.Output[Any] = pulumi.Output.from_input(self._opened)

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Opens after the block. If that fails, what was held fails too, or the SDK would wait for it."""
        try:
            with failing():
                yield
        except Exception as error:
            self._opened.set_exception(error)
            raise
        self._opened.set_result([])

    def hold(self, args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        needed = args.type_.startswith(("sovereign:", "tls:", "random:", "hcloud:index/firewall:"))
        if needed or self._opened.done():
            return None
        opts = pulumi.ResourceOptions.merge(args.opts, pulumi.ResourceOptions(depends_on=self._wait))
        return pulumi.ResourceTransformationResult(args.props, opts)


def unknown() -> pulumi.Output[Any]:
    return pulumi.Output.from_input(pulumi.UNKNOWN)


def rebuild_stamp() -> pulumi.Input[str]:
    """A label's value that is new in each run, and so makes Pulumi replace a server."""
    return unknown() if pulumi.runtime.is_dry_run() else datetime.now(UTC).strftime("%Y%m%dT%H%M%S")


def number(identifier: pulumi.Input[str]) -> pulumi.Output[int]:
    """Every id is a string, and most inputs that take one want an integer."""
    return pulumi.Output.from_input(identifier).apply(int)


def child(parent: pulumi.Resource, **options: Any) -> pulumi.ResourceOptions:
    # A name, a range or an address exists only once, so the old resource has to go first.
    return pulumi.ResourceOptions(parent=parent, **{"delete_before_replace": True, **options})


def describe(problem: Problem, source: Source) -> str:
    """A problem with no key is about a cluster, and not about the stack file."""
    return problem.format(source if problem.path else replace(source, file=None))


def warn(problems: Iterable[Problem], source: Source, resource: pulumi.Resource | None = None) -> None:
    for problem in problems:
        pulumi.log.warn(describe(problem, source), resource)
