"""The manual's examples work, and it keeps up with the flags."""

import re
import shlex

import pytest
from support import LAYERS, ROOT, saved, sihd

from sihd.pipelines import cli
from sihd.pipelines.fleet import fleet

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SAMPLES = {"fleet.parquet", "sihd-demo"}  # what `sihd demo --save_input fleet.parquet` leaves


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line.rstrip("& "), comments=True)[1:] for line in lines if re.match(r"(\S*/)?sihd ", line)]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    source = saved(fleet(3, sources=3, rows=40, columns=24, incident=True), folder / "fleet.parquet")
    keys = ["--source_column=device", "--time_column=at", "--id_column=id", "--label_column=mode", "--window=10m"]
    assert sihd("run", "--input", source, "--output", folder / "sihd-demo", *keys).code == 0
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, samples, monkeypatch):
    """Those on the sample data are run. Those that need your files or a service must at least be valid calls."""
    monkeypatch.chdir(samples)
    for command, *flags in commands(page):
        cli.parse(cli.command_parser(command), flags)
        if SAMPLES & set(flags) and command not in ("demo", "replay"):
            outcome = sihd(command, *flags)
            assert outcome.code == 0, outcome.err
    names = {}
    for code in blocks(page, "python"):
        exec(code, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_flag_is_in_the_manual(command):
    manual = set(re.findall(r"--\w+", " ".join(page.read_text(encoding="utf-8") for page in PAGES)))
    assert set(re.findall(r"^  (--\w+)", cli.command_parser(command).format_help(), re.M)) <= manual


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_source_path_exists(page):
    folders = "|".join([*LAYERS, "benchmarks", "docs", "infra", "tests"])
    for path in re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/.*-]*", page.read_text(encoding="utf-8")):
        assert any(ROOT.glob(path.rstrip("./"))), path
