"""Usage: .venv/bin/python sdk/build.py OUTPUT

Builds the project in the current folder. `tailrace plugin build` runs this.
"""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

sdk = Path(__file__).parent
packages = Path(sysconfig.get_path("purelib"))
# So that the project's unit tests, and an editor, find the SDK.
(packages / "tailrace_plugin.pth").write_text(os.path.relpath(sdk, packages) + "\n")

command = [
    str(Path(sys.executable).with_name("componentize-py")),
    *("--quiet", "--wit-path", str(sdk / "wit"), "--world", "plugin"),
    # A resource is looked for in the module named after its interface.
    *("--export-interface-name", "tailrace:plugin/transform@0.1.0=tailrace_component"),
    *("componentize", "tailrace_component", "--python-path", ".", "--python-path", str(sdk), "--output", sys.argv[1]),
]
# The tool's own backtrace would bury the traceback of a mistake in plugin.py.
sys.exit(subprocess.call(command, env={**os.environ, "VIRTUAL_ENV": sys.prefix, "RUST_BACKTRACE": "0"}))
