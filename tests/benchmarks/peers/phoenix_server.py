"""Arize Phoenix on loopback, calling nothing outside. Arguments: its port and its folder."""

import os
import sys

port, folder = sys.argv[1:]
os.environ |= {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_PORT": port,
    "PHOENIX_WORKING_DIR": folder,
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}


async def stay_closed(self):
    """Its gRPC server would listen on every address, whatever the host."""


def main():
    from phoenix.server import grpc_server, main

    grpc_server.GrpcServer.__aenter__ = stay_closed
    sys.argv[1:] = ["serve"]
    main.main()


main()
