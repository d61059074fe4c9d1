"""Every use of Pulumi's private API. `tests/components/test_sdk.py` notices when a release changes it."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn, TypeVar

import pulumi
from pulumi.runtime import config, mocks, rpc, settings, stack, sync_await

T = TypeVar("T")
# The exit code by which a program tells the language host that it has shown its error itself.
REPORTED = 32


async def resolved(output: pulumi.Output[T]) -> T | None:
    """The Output's value, or None if a preview does not know it."""
    value = await output.future()
    return value if await output.is_known() else None


def name_of(resource: pulumi.Resource) -> str:
    return resource._name


def all_config() -> dict[str, str]:
    """Every setting of the stack, by its full key. The public API reads only keys that one can name."""
    return config.get_config_env() | config.CONFIG.get()


def is_secret_config(key: str) -> bool:
    return config.is_config_secret(key)


def installed_mocks() -> pulumi.runtime.Mocks | None:
    monitor = settings.get_monitor()
    return monitor.mocks if isinstance(monitor, mocks.MockMonitor) else None


def wait(work: Awaitable[T]) -> T:
    """Lets a constructor wait, while Pulumi's event loop goes on. The SDK's own invokes do the same."""
    result: T = sync_await._sync_await(work)
    return result


def abort(message: str) -> NoReturn:
    """Fails the run at once, without waiting for the requests that the engine has not answered."""
    pulumi.log.error(message)
    os._exit(REPORTED)


def plain(value: Any) -> Any:
    """A mock's inputs as they were given. On the wire secrets are wrapped, and every number is a float."""
    if isinstance(value := rpc.unwrap_rpc_secret(value), dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def run_alone(set_mocks: Callable[[], None], program: Callable[[], Awaitable[None]]) -> None:
    """Runs a program under mocks until its last resource is registered, and leaves no settings behind."""

    async def main() -> None:
        set_mocks()
        # A refused run leaves failed requests behind, which would fail this one.
        settings._get_rpc_manager().clear()
        settings.SETTINGS.outputs.clear()
        await stack.run_pulumi_func(program)

    # Pulumi keeps its settings in context variables, and a new thread has none of the caller's.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, main()).result()
