import re
from pathlib import Path

import pytest
import yaml

from sovereign.fluxcheck import tables

FOLDER = Path(tables.__file__).parent


@pytest.mark.parametrize(
    ("section", "reader"), [("names", "names"), ("patterns", "pattern"), ("maps", "mapping")]
)
def test_the_code_reads_exactly_the_tables_that_the_file_has(section, reader):
    source = "".join(file.read_text() for file in FOLDER.rglob("*.py"))
    read = set(re.findall(rf'tables\.{reader}\(\s*"(\w+)"', source))
    assert read == set(yaml.safe_load((FOLDER / "tables.yaml").read_text())[section])
    assert all(map(getattr(tables, reader), read))
