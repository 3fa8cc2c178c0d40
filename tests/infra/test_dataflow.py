"""The files that deploy a Dataflow job."""

import os
import re
import shutil
import subprocess

import pytest
from support import ROOT

INFRA = ROOT / "infra/dataflow"


def test_the_image_copies_only_what_exists():
    for sources in re.findall(r"^COPY (?!--)(.+) \S+$", (INFRA / "Dockerfile").read_text(), re.MULTILINE):
        assert all((ROOT / source).exists() for source in sources.split())


@pytest.mark.skipif(not shutil.which("terraform"), reason="Terraform is not installed")
def test_the_terraform_parses():
    subprocess.run(["terraform", "fmt", "-check", INFRA], check=True, env=os.environ | {"CHECKPOINT_DISABLE": "1"})
