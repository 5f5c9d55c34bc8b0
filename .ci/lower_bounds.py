"""Print the oldest Python and libraries that pyproject.toml allows.

lower_bounds.py python       the version of Python
lower_bounds.py libraries    a constraints file for pip
"""

import re
import sys
import tomllib
from pathlib import Path

TOOL_EXTRAS = {"test", "dev"}
REQUIREMENT = re.compile(r"(?P<name>[\w.-]+)(\[.*?\])?(>=(?P<bound>[\w.]+))?[^;]*(?P<marker>;.*)?")

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
project = settings["project"]

if sys.argv[1] == "python":
    print(project["requires-python"].removeprefix(">="))
else:
    extras = [needs for extra, needs in project["optional-dependencies"].items() if extra not in TOOL_EXTRAS]
    for requirements in [settings["build-system"]["requires"], project["dependencies"], *extras]:
        for parts in map(REQUIREMENT.fullmatch, requirements):
            if parts["bound"]:
                print(f"{parts['name']}=={parts['bound']}{parts['marker'] or ''}")
