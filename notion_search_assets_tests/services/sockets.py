"""What a process listens on, and an address where nothing does."""

import socket
from contextlib import contextmanager

import psutil


def listening_hosts(pid):
    process = psutil.Process(pid)
    return {
        connection.laddr.ip.removeprefix("::ffff:")
        for each in (process, *process.children(recursive=True))
        for connection in each.net_connections("inet")
        if connection.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)
    }


@contextmanager
def closed_port():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"
