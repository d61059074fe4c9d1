import json

import pytest

from sovereign.commands.importer import tfvars
from sovereign.errors import InputError
from tests.commands.importer.samples import EVERYTHING, HCL, JSON, as_hcl, convert, opened


def quoted_numbers(text):
    return json.dumps(json.loads(text, parse_int=str) | {"ha_enabled": "true", "enable_fail2ban": "false"})


@pytest.fixture
def read(tmp_path):
    def read(content):
        (file := tmp_path / "t.tfvars").write_bytes(content.encode() if isinstance(content, str) else content)
        return tfvars.read(file)

    return read


SAVED = {
    "json": JSON,
    "json, CRLF and BOM": "\ufeff" + JSON.replace("\n", "\r\n"),
    "json, quoted numbers": quoted_numbers(JSON),
    "json, whole floats": JSON.replace('"worker_count": 2', '"worker_count": 2.0'),
    "json, comments": '// mine\n{ /* "a":\n1 */ "//": "x", "//": "y", # z\n' + JSON[1:],
    "json, last comma": JSON[:-2] + ", // done\n}",
    "json, null lists": json.dumps(EVERYTHING | {"parent_domains": None}),
    "hcl": HCL,
    "hcl, CRLF and BOM": "\ufeff" + HCL.replace("\n", "\r\n"),
    "hcl, comments": '# a "\n/* b = 1\n*/\n' + HCL.replace("\n", " // c\n\n"),
    "hcl, quoted numbers": as_hcl(json.loads(quoted_numbers(JSON))),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_gives_the_same_settings_however_it_was_saved(read, way):
    assert opened(convert(read(SAVED[way])).settings) == opened(convert(EVERYTHING).settings)


def test_hcl_is_read_as_tofu_reads_it(read):
    text = r"""
escapes = "\"a\" \\n \n \u00e9 $${b} %%{c} $$d"
key = <<-EOT
    {"n": "a\b"}
      more
    EOT
regions = [
  {
    provider      = "hetzner"
    "cloudRegion" = "fsn1",
    workerCount   : -1
  },
]
nothing = null
word = "null"
"""
    assert read(text) == {
        "escapes": '"a" \\n \n é ${b} %{c} $$d',
        "key": '{"n": "a\\b"}\n  more\n',
        "regions": [{"provider": "hetzner", "cloudRegion": "fsn1", "workerCount": -1}],
        "nothing": None,
        "word": "null",
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('a = 1\nb = "hush', "line 2: is not valid HCL"),
        ("a = 1\nb = hush", "line 2: is an expression"),
        ("a = 1\nb = [hush]", "line 2: is an expression"),
        ('a = 1\nb = "${var.hush}"', "line 2: is an expression"),
        ('a = 1\nb = file("hush")', "line 2: is an expression"),
        ('a = 1\nvariable "hush" {}', "line 2: is an expression"),
        ('a = "hush"\na = 2', "a is set twice"),
        ('{"a": "hush", "a": 2}', "a is set twice"),
        ('/* 1\n2 */ {\n"a": "hush" "b": 1}', "line 3: Expecting ','"),
        ('["hush"]', "is not a map"),
        ('a = "hush"'.encode("utf-16"), "is not UTF-8"),
        pytest.param("[" * 100_000, "is nested more than 40 deep", id="deep"),
    ],
)
def test_a_bad_file_is_refused_without_being_quoted(read, content, cause):
    with pytest.raises(InputError) as refusal:
        read(content)
    assert cause in str(refusal.value)
    assert "hush" not in str(refusal.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nothing\.tfvars: No such file"):
        tfvars.read(tmp_path / "nothing.tfvars")
