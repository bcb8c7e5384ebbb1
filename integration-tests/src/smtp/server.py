"""An SMTP server that appends each message, decoded, to mail.jsonl.

Arguments: the port, then a login and a password if it is to demand them.
It refuses each recipient whose address begins with "unknown".
"""

import asyncio
import email
import email.policy
import json
import sys

from aiosmtpd.smtp import SMTP, AuthResult

PORT = int(sys.argv[1])
CREDENTIALS = [argument.encode() for argument in sys.argv[2:]]


class Mailbox:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("unknown"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        body = message.get_body(("plain", "html"))
        mail = {
            "from": envelope.mail_from,
            "to": envelope.rcpt_tos,
            "subject": str(message["subject"] or ""),
            "body": body.get_content().replace("\r\n", "\n") if body else "",
            "raw": envelope.content.decode(errors="replace"),
        }
        append(mail)
        return "250 OK"


def append(mail):
    with open("mail.jsonl", "a") as file:
        print(json.dumps(mail), file=file)


def authenticate(server, session, envelope, mechanism, given):
    return AuthResult(success=list(given) == CREDENTIALS, handled=False)


def session():
    return SMTP(
        Mailbox(),
        hostname="localhost",
        authenticator=authenticate,
        auth_required=bool(CREDENTIALS),
        auth_require_tls=False,
    )


async def main():
    server = await asyncio.get_running_loop().create_server(session, "127.0.0.1", PORT)
    await server.serve_forever()


asyncio.run(main())
