"""`goalrec serve`."""

import os
import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from goalrec.errors import GoalrecError, parse_options


def serve(
    model: Path,
    /,
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    workers: int = 1,
    threads: int = 1,
    stock: Path | None = None,
    api_key: str | None = None,
    allow_host: Annotated[list[str] | None, Parameter(negative="")] = None,
    reload_every: float = 1.0,
    drain: int = 1,
    access_log: Annotated[bool, Parameter(negative="")] = False,
) -> None:
    """Serve a model over HTTP, with a page to try it at /.

    Parameters
    ----------
    model
        A model file. It is reloaded when it changes.
    port
        0 picks a free one.
    host
        The address to listen on. 0.0.0.0 opens the server to other machines.
    workers
        Processes, each with its own copy of the model. One for each core gives the most requests a second.
    threads
        Threads with which a worker scores a batch, or a request on a large catalogue.
    stock
        A file of the only items to offer, one id a line. It is reloaded when it changes.
    api_key
        The key that requests must carry. Better, set GOALREC_API_KEY, which other users cannot see.
    allow_host
        A name by which a proxy reaches the server. May be repeated.
    reload_every
        Seconds between looks at the files. 0 never reloads.
    drain
        Seconds for which to go on answering after SIGTERM, while /readyz says 503.
    access_log
        Log every request.
    """
    try:
        from goalrec.server import running
        from goalrec.server.settings import ServerSettings
    except ModuleNotFoundError as missing:
        mend = "Install goalrec with its `serve` extra: pip install '.[serve]'"
        raise GoalrecError(f"Serving needs {missing.name}. {mend}.") from None

    key = os.environ.get("GOALREC_API_KEY") if api_key is None else api_key
    if key is not None and not re.fullmatch("[!-~]+", key := key.strip()):
        raise GoalrecError("The API key is empty, or has spaces or characters outside ASCII. Give another, or none.")
    network = {"host": host, "port": port, "api_key": key, "allowed_hosts": allow_host or [], "access_log": access_log}
    work = {"workers": workers, "threads": threads, "reload_every": reload_every, "drain": drain}
    running.serve(parse_options(ServerSettings, {"model": model, "stock": stock, **network, **work}))
