"""Fuzz the readers or the query language with atheris.

    python tools/fuzz.py readers|queries FOLDER [-max_total_time=600]

FOLDER holds the growing corpus. The first input of each kind of fault is saved beside it, and
the run goes on.
"""

import gzip
import sys
import traceback
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["chakra_tui"]):
    import chakra_tui.analysis.query
    import chakra_tui.reading.json.reader
    import chakra_tui.reading.protobuf.legacy  # noqa: F401
    from chakra_tui import demo
    from chakra_tui.errors import TraceError
    from chakra_tui.reading.formats import INPUT_FORMATS
    from chakra_tui.reading.load import load
    from chakra_tui.rules import RULES
    from chakra_tui.service.ranks import OpenRank
    from chakra_tui.trace.rankset import Member
    from chakra_tui.trace.source import Spool
    from chakra_tui.writing.json_text import write_json
    from chakra_tui.writing.selection import Selection

    # Their modules are loaded on first use, which must be in here.
    list(INPUT_FORMATS.values())
    list(RULES.values())

CASES = Path(__file__).parent.parent / "tests" / "cases"
QUERIES = (
    "type=COLL and comm_size>1MiB",
    'name~"^aten::(linear|gelu)" or not (duration<=2.5 ms)',
    "has:pg_name finding:attr-type ancestors(120) pg_name!='1' is_cpu_op=true",
    "comm_type=ALL_REDUCE stream>=7 id!~3 dependents(4) start==1e3us",
)


def spooled(data):
    spool = Spool("input")
    spool.append(data)
    return spool


def read(data):
    trace = load(Member("input", opener=partial(spooled, data)))
    b"".join(write_json(Selection(trace, OpenRank.alone(trace).rows(None))))
    OpenRank.alone(trace).findings()


def reader_seeds():
    files = [*CASES.glob("feeder/*.et"), *CASES.glob("astra/a*/trace.0.et"), *CASES.glob("json/*")]
    seeds = [path.read_bytes() for path in files if path.stat().st_size < 2000]
    trace = load(Member(str(CASES / "astra/ok-pipeline/trace.1.et")))
    as_json = b"".join(write_json(Selection(trace, OpenRank.alone(trace).rows(None))))
    workload = b"HYBRID_DLRM 1\n2\n" + b"a -1 5 ALLTOALL 8 5 NONE 0 5 ALLREDUCE 64 5\n" * 2
    return [*seeds, as_json, gzip.compress(as_json), workload, workload.decode().encode("utf-16")]


def main():
    target, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(
        reader_seeds() if target == "readers" else map(str.encode, QUERIES)
    ):
        (folder / f"seed-{index}").write_bytes(seed)
    sample = load(demo.rank_set("faults").members[0])
    seen = set()

    def attempt(data):
        try:
            if target == "readers":
                read(data)
            else:
                OpenRank.alone(sample).mask(data.decode(errors="surrogateescape"))
        except TraceError as error:
            str(error)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            if kind not in seen:
                seen.add(kind)
                folder.with_name(f"fault-{kind}").write_bytes(data)
                traceback.print_exc()

    # Atheris itself keeps some memory for every input that it tries.
    atheris.Setup(
        [sys.argv[0], str(folder), "-timeout=20", "-rss_limit_mb=0", *sys.argv[3:]], attempt
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
