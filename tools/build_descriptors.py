"""Compile proto/ into the descriptor set that the package loads."""

import sys
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent


def build(output: Path) -> int:
    protos = sorted(path.name for path in (ROOT / "proto").glob("*.proto"))
    flags = [f"-I{ROOT / 'proto'}", "--include_imports", f"--descriptor_set_out={output}"]
    return int(protoc.main(["protoc", *flags, *protos]))


if __name__ == "__main__":
    default = ROOT / "chakra_tui" / "schema" / "descriptors.binpb"
    sys.exit(build(Path(sys.argv[1]) if len(sys.argv) > 1 else default))
