"""Where the pages of the manual are, and what a block of code in them looks like."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
# The remark before a block, its language and its code.
BLOCK = re.compile(r"(?:^<!-- ([^\n]*) -->\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
