"""Reading a request's body within its limits, and writing JSON."""

import asyncio
from collections.abc import Mapping

from pydantic_core import from_json, to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from goalrec.errors import GoalrecError, parse_options
from goalrec.server.schemas import LIMITS, Body

UPLOAD_SECONDS = 30
LONGEST_MESSAGE = 2000


def json_reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


def fault(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return json_reply({"error": message[:LONGEST_MESSAGE]}, status, headers)


async def read_body(request: Request) -> bytes:
    """A body that declares or proves itself too large is refused before the rest is read."""
    declared, body = int(request.headers.get("content-length", 0)), bytearray()
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            if declared <= LIMITS.body_bytes:
                async for part in request.stream():
                    body += part
                    if len(body) > LIMITS.body_bytes:
                        break
    except TimeoutError, ClientDisconnect:
        raise HTTPException(408, f"The body did not arrive within {UPLOAD_SECONDS} seconds.") from None
    if max(declared, len(body)) > LIMITS.body_bytes:
        raise HTTPException(413, f"A body holds at most {LIMITS.body_bytes:,} bytes. Send less in each request.")
    return bytes(body)


def parse_body[Parsed: Body](schema: type[Parsed], body: bytes) -> Parsed:
    try:
        fields = from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(400, f"The body is not valid JSON in UTF-8: {error}.") from None
    if not isinstance(fields, dict):
        raise GoalrecError('The body is a JSON object, such as {"history": ["A17"], "k": 10}.')
    return parse_options(schema, fields, "field")
