"""Run every timing and print the tables of docs/speed.md."""

import subprocess
import sys
from pathlib import Path

for script in ("targets.py", "everything.py"):
    subprocess.run([sys.executable, Path(__file__).with_name(script)], check=True)
