"""Joins each connection to standard input, a socket that listens outside, to the same port inside."""

import contextlib
import socket
import threading


def pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def relay(outer: socket.socket) -> None:
    with outer, contextlib.suppress(OSError), socket.create_connection(outer.getsockname()) as inner:
        answers = threading.Thread(target=pump, args=(inner, outer))
        answers.start()
        pump(outer, inner)
        answers.join()


if __name__ == "__main__":
    listener = socket.socket(fileno=0)
    while True:
        threading.Thread(target=relay, args=(listener.accept()[0],)).start()
