"""Serves Keystone over TLS on loopback, from the keystone.conf, server.crt and server.key in the current directory."""

import importlib
import ssl
import threading
from collections.abc import Iterable
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIEnvironment


class Server(ThreadingMixIn, WSGIServer):
    request_queue_size = 64


def main() -> None:
    # By name, since Keystone has no type information. Importing it reads the config.
    keystone = importlib.import_module("keystone.wsgi.api").application
    lock = threading.Lock()

    # One request at a time, since SQLite fails one of two that write at once.
    def application(environment: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        with lock:
            return list(keystone(environment, start_response))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.crt", "server.key")
    with make_server("127.0.0.1", 5000, application, Server) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.serve_forever()


if __name__ == "__main__":
    main()
