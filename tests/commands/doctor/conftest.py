import pytest

from tests.commands.doctor.healthy import backups, region


@pytest.fixture
def seen():
    return region(**backups())
