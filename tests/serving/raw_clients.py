"""Sockets, for what no well-behaved client will do."""

import contextlib
import socket
import struct

import grpc
import psutil
from serving_harness import PATIENCE

DATA, HEADERS, SETTINGS, PING, GOAWAY = 0, 1, 4, 6, 7
END_STREAM, END_HEADERS = 1, 4


def connect(address):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, port), PATIENCE)


def connections(server):
    """How many the server holds open."""
    return sum(
        own.status != psutil.CONN_LISTEN for own in psutil.Process(server.process.pid).connections()
    )


def call_once(channel, method, metadata):
    """Sends any gRPC method one empty message, and returns the finished call."""
    path = method if "/" in method else f"/inference.GRPCInferenceService/{method}"
    call = channel.stream_stream(path)(iter([b""]), PATIENCE, metadata)
    try:
        list(call)
    except grpc.RpcError as error:
        assert error is call
    return call


class Http2(contextlib.AbstractContextManager):
    """Just enough of a client to do what gRPC's own will not."""

    def __init__(self, address):
        self.socket = connect(address)
        self.incoming = self.socket.makefile("rb")
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(SETTINGS, 0, 0, b"")

    def __exit__(self, *_):
        self.incoming.close()
        self.socket.close()

    def send(self, kind, flags, stream, payload):
        head = struct.pack(">IBBI", len(payload), kind, flags, stream)[1:]
        self.socket.sendall(head + payload)

    def call(self, stream, method="ModelInfer", **metadata):
        fields = {":method": "POST", ":scheme": "http", ":authority": "localhost"}
        fields[":path"] = f"/inference.GRPCInferenceService/{method}"
        fields |= {"content-type": "application/grpc", **metadata}
        literals = (f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in fields.items())
        self.send(HEADERS, END_HEADERS, stream, "".join(literals).encode())

    def frames(self):
        """The kind, flags and payload of each, until the server hangs up."""
        while head := self.incoming.read(9):
            length, kind, flags, _ = struct.unpack(">IBBI", b"\0" + head)
            yield kind, flags, self.incoming.read(length)

    def reply(self):
        """The messages of the next call to end. One that fails has none."""
        data = b""
        for kind, flags, payload in self.frames():
            data += payload if kind == DATA else b""
            if kind == HEADERS and flags & END_STREAM:
                return data
        raise AssertionError("the connection ended first")
