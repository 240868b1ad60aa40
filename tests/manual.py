"""The examples of the manual, as a reader would copy them."""

import re
import shlex

from support import PROJECT


def blocks(page, language):
    text = (PROJECT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```(?:{language})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh|console")).replace("\\\n", " ").splitlines()
    typed = (re.match(r"""(?:\$ )?perfkit ((?:"[^"]*"|[^>|])*)""", line) for line in lines)
    return [shlex.split(re.sub(r"[\[\]]", "", line[1]), comments=True) for line in typed if line]
