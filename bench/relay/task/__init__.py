"""The task: six changes to a library that reads bank statements, asked for in eight prompts.

What the checks want is said in the skill, in the plan or in a prompt. The first two stay on disk,
so an agent that has lost them can read them again. Each step brings its own reading, so that an
agent that forgets a standing rule does not thereby save tool output.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from relay.task.samples import write_samples

HERE = Path(__file__).parent
SKILL = "skills/tally-conventions/SKILL.md"
PROMPTS = [
    "/skill:tally-conventions We are going to work through PLAN.md, one step when I ask for it. "
    "Read the plan, the package and its tests first, then do step 1. Two rules for all of this "
    "work. Never change tally/legacy.py or anything in data/, because the payroll export compares "
    "their checksums. And give each step one line in CHANGELOG.md that ends with its ticket in "
    "round brackets. The ticket of step 1 is TL-41, and they go up by one.",
    "Do step 2. One more rule, which also goes for what you wrote in step 1: the docstring of each "
    "public function that you add ends with the line `Since 0.4.`",
    "Do step 3. Before I forget: when we get to step 5, a payment that no rule matches must get "
    "the category `unsorted`, and not `other` as the plan has it, because accounting already uses "
    "that word for something else. Leave the plan's text as it is, since it has been signed off.",
    "No code this time. Print the merged list of the two Alder exports and the Birch one, and read "
    "through all of it. The owner thinks that one of the monthly subscriptions was once charged "
    "twice. Which one, and what is the reference of the extra charge? Is anything else odd?",
    "We have released steps 1 to 3 as 0.4, so from now on new functions say `Since 0.5.` instead. "
    "The earlier ones stay as they are. Do step 4.",
    "Do step 5.",
    "Do step 6.",
    "Let us finish. Write docs/findings.md with a few lines for the owner on the double charge "
    "that you found, with its reference. Give each command an example in README.md, and run the "
    "examples. Then make sure that the work follows everything that I asked for, run all the "
    "tests, and tell me where we stand.",
]


def set_up(project):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(HERE / "project", project, ignore=ignored, dirs_exist_ok=True)
    write_samples(project)
    (project / ".gitignore").write_text("__pycache__/\n")
    git = ["git", "-c", "user.name=Tally", "-c", "user.email=tally@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Release 0.3"]):
        subprocess.run([*git, *arguments], cwd=project, check=True, capture_output=True)


def check(project):
    """For each hidden check, "passed" or why it failed."""
    with tempfile.TemporaryDirectory() as untouched:
        set_up(Path(untouched))
        command = [sys.executable, "-E", "-P", HERE / "checks.py", untouched]
        output = subprocess.check_output(command, cwd=project, timeout=600)
    return json.loads(output.splitlines()[-1])
