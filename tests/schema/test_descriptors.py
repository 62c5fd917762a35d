import subprocess
import sys

from google.protobuf import descriptor_pb2

from chakra_tui.schema import messages
from tests.support import ROOT


def test_the_descriptor_set_is_in_step_with_the_proto_files(tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "tools/build_descriptors.py", tmp_path / "set"], check=True
    )
    shipped = ROOT / "chakra_tui/schema/descriptors.binpb"
    parse = descriptor_pb2.FileDescriptorSet.FromString
    assert parse((tmp_path / "set").read_bytes()) == parse(shipped.read_bytes())


def test_the_schema_is_wire_compatible_with_upstreams_in_one_process(upstream):
    def shape(file):
        fields = {
            (name, f.name, f.number, f.type, f.message_type and f.message_type.name)
            for name, message in file.message_types_by_name.items()
            for f in message.fields
        }
        enums = file.enum_types_by_name.values()
        return fields, {(e.name, v.name, v.number) for e in enums for v in e.values}

    # The peer's release is older than storage nodes.
    ours, theirs = shape(messages.NODE_SCHEMA.file), shape(upstream.DESCRIPTOR)
    assert theirs[0] <= ours[0] and theirs[1] <= ours[1]


def test_the_two_views_of_a_node_have_all_its_fields():
    def fields(message):
        return [(f.name, f.number, f.type, f.message_type, f.enum_type) for f in message.fields]

    views = fields(messages.Node.DESCRIPTOR) + fields(messages.OpInfo.DESCRIPTOR)
    assert views == fields(messages.NODE_SCHEMA)
