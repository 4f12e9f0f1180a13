"""Rewrites docs/figures.md. Each section ends in an indented command, followed by what that command prints."""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path("docs/figures.md")


def measured(section: str) -> str:
    command = re.search(r"^    (\S.*)\n", section, re.MULTILINE)
    heading = section.partition("\n")[0]
    if not command or not any(word.lower() in heading.lower() for word in sys.argv[1:] or [""]):
        return section
    print(heading, file=sys.stderr)
    tables = subprocess.run(command[1], shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout
    return f"{section[: command.end()]}\n{tables.strip()}\n\n"


sections = re.split(r"^(?=## )", PAGE.read_text(), flags=re.MULTILINE)
for position in range(1, len(sections)):
    sections[position] = measured(sections[position])
    # After each section, so that a failure loses only its own.
    PAGE.write_text("".join(sections).rstrip() + "\n")
