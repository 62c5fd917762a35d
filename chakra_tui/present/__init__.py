"""Results as words, glyphs and JSON, for the commands, the Python API and the app alike."""

from typing import Any

# The last form of a result: what `--format json` prints, and the Python API returns.
Json = dict[str, Any]
