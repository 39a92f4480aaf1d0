"""Serves Keystone over TLS on loopback, from the keystone.conf, server.crt and server.key in the current directory."""

import importlib
import ssl
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server


class Server(ThreadingMixIn, WSGIServer):
    request_queue_size = 64


def main() -> None:
    # By name, since Keystone has no type information. Importing it reads the config.
    application = importlib.import_module("keystone.wsgi.api").application
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.crt", "server.key")
    with make_server("127.0.0.1", 5000, application, Server) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.serve_forever()


if __name__ == "__main__":
    main()
