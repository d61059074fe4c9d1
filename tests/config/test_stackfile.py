import pytest

from sovereign import plan
from sovereign.config import Secret, stackfile
from sovereign.config.tree import dump
from sovereign.errors import InputError
from tests.plan.support import places, refusal

CLEAN = """\
config:
  sovereign:fqdn: omantel.omani.works
  sovereign:clusterMeshName: omantel-fsn
  sovereign:clusterMeshId: 7
  sovereign:marketplaceEnabled: true
  sovereign:regions: [{location: fsn1, controlPlane: {size: cpx22, count: 3}}]
  sovereign:gitops:
    url: https://github.com/example/fleet
    substitute:
      TEAM: core
"""


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: fleet\nruntime: python\n")

    def save(text, encoding="utf-8"):
        file = tmp_path / "Pulumi.prod.yaml"
        file.write_bytes(text.encode(encoding))
        return file

    return save


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("Id: 7", 'Id: "7"'),
        ("count: 3", "count: '3'"),
        ("true", '"true"'),
        ("true", "True"),
        ("fsn1", "FSN1"),
        ("cpx22", "CPX22"),
        ("omantel.omani.works", "Omantel.OMANI.works."),
        ("\n", "\r\n"),
        ("core\n", "core\n---\n"),
        ("config:", "config:\n  aws:region: a\n  kubernetes:image: b\n  colour: c"),
        ("config:", "\ufeffconfig:"),
        ("config:", "---\nencryptionsalt: v1:abc\nconfig:\n  aws:region: 1.10"),
        ("  sovereign:gitops:", '  sovereign:storage: ""\n  sovereign:oidc:\n  sovereign:gitops:'),
        ("{size: cpx22, count: 3}", "{<<: [{size: cpx22}, {size: cx23, count: 1}], count: 3}"),
        (
            "[{location: fsn1, controlPlane: {size: cpx22, count: 3}}]",
            """'[{"location": "fsn1", "controlPlane": {"size": "cpx22", "count": 3}}]'""",
        ),
    ],
)
def test_other_spellings_mean_what_the_clean_form_means(saved, clean, typed):
    expected = dump(plan.load(saved(CLEAN)).config)
    assert dump(plan.load(saved(CLEAN.replace(clean, typed))).config) == expected


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *[(text, text) for text in ("7", "-7", "0", "true", "1.5", "NO", "yes", "22:30", "1.2.3", "żółw")],
        ('"1.10"', "1.10"),
        ("!!str 0123", "0123"),
        ('""', ""),
        ("""'${X} $$ {{ x }} "q" # `id` $(id)'""", '${X} $$ {{ x }} "q" # `id` $(id)'),
    ],
)
def test_a_variable_is_the_text_that_was_written(saved, typed, value):
    assert plan.load(saved(CLEAN.replace("core", typed))).primary.variables["TEAM"] == value


@pytest.mark.parametrize(
    "typed", ["1.10", "1.0", "0123", "0x1F", "1e3", "1_000", "+1", ".inf", "2026-01-31", "9" * 20, "!pass"]
)
def test_an_unquoted_value_that_yaml_would_alter_is_refused(saved, typed):
    (problem,) = refusal(saved(CLEAN.replace("core", typed))).problems
    assert problem.path == ("gitops", "substitute", "TEAM")
    assert "line 10" in problem.cause
    assert problem.fix.endswith("quote it")


@pytest.mark.parametrize(
    ("clean", "typed", "said"),
    [
        ("count: 3", "count:3", "space after its colon"),
        ("count: 3", "cuont: ", "Did you mean count?"),
        ("location:", "Location:", "Did you mean location?"),
        ("clusterMeshName", "cluster_mesh_name", "Did you mean clusterMeshName?"),
        ("  sovereign:gitops:", "  sovereign:gitops.branch: dev\n  sovereign:gitops:", "--path"),
        ("  sovereign:gitops:", "  sovereign:gitops:branch: dev\n  sovereign:gitops:", "its own line"),
        ("  sovereign:gitops:", "  sovereign:workers: {}\n  sovereign:gitops:", "regions[].workers"),
        ("sovereign:marketplace", "soveriegn:marketplace", "Write it as sovereign:marketplaceEnabled"),
        ("sovereign:marketplace", "marketplace", "Write it as sovereign:marketplaceEnabled"),
        ("sovereign:marketplace", "sovereign.marketplace", "Write it as sovereign:marketplaceEnabled"),
        ("sovereign:marketplace", "fleet:marketplace", "Write it as sovereign:marketplaceEnabled"),
        ("sovereign:marketplace", "soverign:marktplace", "Write it as sovereign:marketplaceEnabled"),
        ("sovereign:marketplace", "marktplace", "Write it as sovereign:marketplaceEnabled"),
        (
            "config:",
            "config:\n  hcloud:token:\n    secure: x\n    sovereign:storage: a",
            "inside hcloud:token",
        ),
        ("config:", "storage: longhorn\nconfig:", "outside `config:`"),
        ("config:", "sovereign:storage: longhorn\nconfig:", "outside `config:`"),
        ("TEAM: core", "TEAM: core\n      TEAM: other", "set again on line 11"),
        ("TEAM: core", "TEAM: core\nconfig: {}", "set again on line 11"),
        ("TEAM: core", "TEAM: {{ team }}", "Quote it"),
        ("TEAM: core", "TEAM: {a: b}", "must be text"),
        ("TEAM: core", "TEAM:", '"" for none'),
        ("TEAM: core", "True: core", "quote it"),
        ("TEAM: core", "<<: core", "merges no map"),
    ],
)
def test_a_slip_is_one_error_and_never_a_silent_default(saved, clean, typed, said):
    error = refusal(saved(CLEAN.replace(clean, typed)))
    assert len(error.problems) == 1
    assert said in str(error)


def test_a_decimal_variable_draws_a_warning_since_pulumi_may_have_rewritten_it(saved):
    assert "gitops.substitute.TEAM" in places(plan.load(saved(CLEAN.replace("core", "1.1"))).warnings)
    assert "gitops.substitute.TEAM" not in places(plan.load(saved(CLEAN.replace("core", '"1.1"'))).warnings)


def test_no_command_is_printed_that_would_wipe_a_setting_held_as_json_text(saved):
    twins = '[{"location": "fsn1"}, {"location": "fsn1"}]'
    nested, as_text = (
        str(refusal(saved(CLEAN.replace("[{location: fsn1, controlPlane: {size: cpx22, count: 3}}]", form))))
        for form in (twins, f"'{twins}'")
    )
    assert "--path 'sovereign:regions[1].name' fsn1-2" in nested
    assert 'set sovereign:regions[1].name to "fsn1-2"' in as_text and "--path" not in as_text


def test_a_regions_file_with_a_mistyped_partof_is_one_error(saved):
    (problem,) = refusal(saved("config: {sovereign:partof: main, sovereign:region: hel1}")).problems
    assert "Did you mean partOf?" in problem.fix


def test_ciphertext_stays_opaque(saved):
    value = plan.load(saved(CLEAN.replace("core", "{secure: v1:abc}"))).primary.variables["TEAM"]
    assert isinstance(value, Secret)
    assert value.open() is None


def test_faults_of_every_kind_come_at_once(saved):
    text = CLEAN.replace("core", "1.10").replace("count: 3", "count: 2").replace("omantel-fsn", "Omantel_FSN")
    text = text.replace("omantel.omani.works", "https://omantel") + "  sovereign:storge: longhorn\n"
    assert places(refusal(saved(text)).problems) == [
        "clusterMeshName",
        "fqdn",
        "gitops.substitute.TEAM",
        "regions[0].controlPlane.count",
        "storge",
    ]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no sovereign: keys"),
        ("- a list", "no sovereign: keys"),
        ("name: project\nruntime: python", "no sovereign: keys"),
        ("? [a]\n: b", "map in a map"),
        ("config:\n\tsovereign:fqdn: a.org", "line 2"),
        (CLEAN + "---\n" + CLEAN, "line 12"),
        ("config: \xff\0", "UTF-8"),
        ("#" * (stackfile.MAX_BYTES + 1), "is over 1,048,576 bytes"),
        ("[" * 41 + "]" * 41, "nested more than 40 deep"),
        ("[" * 100_000, "nest"),
        (BOMB + "config: {sovereign:regions: *a9}", "more than 50,000 values"),
        ("config: {sovereign:regions: &loop [*loop]}", "without end"),
        ("config: &loop {<<: *loop}", "without end"),
        ("config: {sovereign:regions: '" + "[" * 5000 + "'}", "nested more than 40 deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_is_no_stack_file_is_named(saved, text, said):
    file = saved(text, "latin-1")
    with pytest.raises(InputError) as caught:
        plan.load(file)
    assert str(caught.value).startswith(f"{file}: ")
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("typed", "line"),
    [
        ("  sovereign:cilium:\n    version:\u00a01.20.3\n", 12),
        ("  sovereign:cilium:\n    version:\u00a01.20.3\n    values: {}\n", 12),
        ("  sovereign:image:\u00a0debian-13\n", 11),
    ],
)
def test_a_no_break_space_is_named_with_its_line(saved, typed, line):
    with pytest.raises(InputError, match=f"line {line} has a no-break space"):
        plan.load(saved(CLEAN + typed))
    plan.load(saved(CLEAN + typed.replace("\u00a0", " ")))


def test_a_key_in_the_wrong_place_is_given_all_its_homes(saved):
    with pytest.raises(InputError, match=r"belongs at .*regions\[\]\.workers\.labels.* or "):
        plan.load(saved(CLEAN + "  sovereign:labels: {a: b}\n"))
