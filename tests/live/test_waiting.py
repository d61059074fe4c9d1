import asyncio
from contextlib import nullcontext

import pytest

from sovereign.errors import SovereignError
from sovereign.live.kube.client import ApiError
from sovereign.live.waiting import NotYet, until
from tests.live.kube.fake import run


def attempts(*outcomes):
    """The last one never returns."""
    left = list(outcomes)

    async def attempt():
        if not left:
            await asyncio.sleep(1e6)
        if isinstance(outcome := left.pop(0), Exception):
            raise outcome
        return outcome

    return attempt


def test_it_tries_until_there_is_a_result():
    assert run(until("it", 10, attempts(NotYet("a"), NotYet("b"), 7))) == 7


@pytest.mark.parametrize(("outcomes", "last"), [((), "no answer"), ((NotYet("a"), NotYet("b.")), "b")])
def test_the_deadline_cuts_off_an_attempt_and_gives_the_last_reason(outcomes, last):
    with pytest.raises(SovereignError) as failure:
        run(until("the API", 10, attempts(*outcomes), "Look"))
    assert str(failure.value) == f"Waited 10 s for the API: {last}.\n  Look."
    # Or a wait around this one would begin it again.
    assert not isinstance(failure.value, NotYet)


def test_any_other_failure_ends_it_at_once():
    with pytest.raises(SovereignError, match=r"^broken$"):
        run(until("it", 10, attempts(SovereignError("broken"), 7)))


@pytest.mark.parametrize(("status", "attempts"), [(403, 1), (422, 1), (503, 2)])
def test_a_refusal_of_the_request_itself_is_not_tried_again(status, attempts):
    tried = []

    async def attempt():
        tried.append(status)
        if len(tried) == 1:
            raise ApiError("no", status)

    with (
        pytest.raises(SovereignError, match="Stopped waiting for it: no") if attempts == 1 else nullcontext()
    ):
        run(until("it", 60, attempt))
    assert len(tried) == attempts
