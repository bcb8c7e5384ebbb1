"""Takes TLS on one port, with server.pem and server.key, and passes the bytes on to another port."""

import asyncio
import contextlib
import ssl
import sys

PORT = int(sys.argv[1])
UPSTREAM = int(sys.argv[2])


async def copy(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while chunk := await reader.read(65536):
            writer.write(chunk)
            await writer.drain()


async def forward(from_client, to_client):
    from_server, to_server = await asyncio.open_connection("127.0.0.1", UPSTREAM)
    await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))


async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem", "server.key")
    server = await asyncio.start_server(forward, "127.0.0.1", PORT, ssl=context)
    await server.serve_forever()


asyncio.run(main())
