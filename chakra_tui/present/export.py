"""What an export has written."""

from chakra_tui.present import Json
from chakra_tui.present.notices import notices_json
from chakra_tui.service.export import ExportResult


def export_json(result: ExportResult) -> Json:
    return {"written": result.written} | notices_json(result.notices)
