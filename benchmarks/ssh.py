"""An OpenSSH server on loopback with throw-away keys. Run as a script, a slow link to it."""

import os
import queue
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

SERVER = shutil.which("sshd", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
# As root, sshd needs a folder that only the system's own service creates.
CAN_SERVE = bool(SERVER) and (os.geteuid() != 0 or os.path.isdir("/run/sshd"))
ROUND_TRIP, BYTES_A_SECOND = 0.150, 256_000 / 8


@contextmanager
def server(folder):
    """Gives a function from a remote command to the `ssh -t` command that runs it."""
    for name in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True
        )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": folder / "host",
        "AuthorizedKeysFile": folder / "user.pub",
        "PidFile": "none",
        "StrictModes": "no",
        "UsePAM": "no",
        "PasswordAuthentication": "no",
        "KbdInteractiveAuthentication": "no",
    }
    (folder / "config").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")

    def command(remote, slow=False):
        options = [f"UserKnownHostsFile={folder / 'known'}", "BatchMode=yes", "IdentitiesOnly=yes"]
        options += [f"ProxyCommand={sys.executable} {__file__} {port}"] * slow
        flags = [word for option in options for word in ("-o", option)]
        words = shlex.join(["env", "LANG=C.UTF-8", *map(str, remote)])
        return [
            "ssh",
            "-t",
            "-F",
            "none",
            "-i",
            folder / "user",
            "-p",
            port,
            *flags,
            "127.0.0.1",
            words,
        ]

    arguments = [SERVER, "-D", "-e", "-f", folder / "config"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            if "listening" not in (said := daemon.stderr.readline()):
                raise RuntimeError(f"sshd did not start: {said}")
            yield command
        finally:
            daemon.terminate()


def _carry(source, sink):
    """One direction of the link: bytes queue for the wire, then travel for half the round trip."""
    in_transit = queue.SimpleQueue()

    def deliver():
        while True:
            due, data = in_transit.get()
            time.sleep(max(due - time.monotonic(), 0))
            if not data:
                os._exit(0)
            os.write(sink, data)

    threading.Thread(target=deliver).start()
    wire_free, data = 0.0, True
    while data:
        data = os.read(source, 1024)
        wire_free = max(wire_free, time.monotonic()) + len(data) / BYTES_A_SECOND
        in_transit.put((wire_free + ROUND_TRIP / 2, data))


if __name__ == "__main__":
    connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=_carry, args=(0, connection.fileno())).start()
    _carry(connection.fileno(), 1)
