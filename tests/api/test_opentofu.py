"""Needs `micromamba create -p .tools/tofu -c conda-forge opentofu terraform-provider-aws`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.api.helpers import refused

TOOLS = Path(__file__).parents[2] / ".tools" / "tofu" / "bin"
TOFU = shutil.which("tofu", path=TOOLS) or shutil.which("tofu")
PLUGINS = Path(TOFU or "").resolve().parent.parent / "plugins"
MACHINE = "arn:aws:states:eu-west-1:000000000000:stateMachine:tofu-order"

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(600),
    pytest.mark.skipif(not (TOFU and PLUGINS.is_dir()), reason=__doc__),
]


def test_apply_plan_update_and_destroy(dev, tmp_path):
    shutil.copy(Path(__file__).with_name("main.tf"), tmp_path)

    def tofu(*words, stage="trial"):
        settings = {
            "CHECKPOINT_DISABLE": "1",
            "TF_CLI_CONFIG_FILE": os.devnull,
            "TF_VAR_endpoint": dev.endpoint,
            "TF_VAR_stage": stage,
        }
        command = [TOFU, *words, "-input=false", "-no-color"]
        subprocess.run(command, cwd=tmp_path, env=os.environ | settings, check=True)

    tofu("init", f"-plugin-dir={PLUGINS}")
    for stage, level in (("trial", "ALL"), ("live", "ERROR")):
        tofu("apply", "-auto-approve", stage=stage)
        tofu("plan", "-detailed-exitcode", stage=stage)
        found = dev.sfn.describe_state_machine(stateMachineArn=MACHINE)
        assert json.loads(found["definition"])["Comment"] == stage
        assert found["loggingConfiguration"]["level"] == level
        assert found["tracingConfiguration"] == {"enabled": stage == "trial"}
        tags = dev.sfn.list_tags_for_resource(resourceArn=MACHINE)["tags"]
        assert {tag["key"]: tag["value"] for tag in tags} == {"stage": stage, stage: "yes"}
    tofu("destroy", "-auto-approve", stage="live")
    with refused("StateMachineDoesNotExist"):
        dev.sfn.describe_state_machine(stateMachineArn=MACHINE)
