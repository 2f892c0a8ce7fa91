"""Settings and entry points for tests of previews. A preview's own process imports them."""

import os
import time
from datetime import datetime
from pathlib import Path

from ml.contract import REPORT_FILE, Parameters, setting


class Switches(Parameters):
    on: bool = setting(True, "On", "")
    off: bool = setting(False, "Off", "")
    start: datetime | None = setting(None, "Start", "", widget="datetime")


def look(parameters, out, reporter):
    (out / REPORT_FILE).write_text('{"people": 0}')
    return {}


def linger(parameters, out, reporter):
    Path(os.environ["STARTED_FILE"]).touch()
    time.sleep(80)
