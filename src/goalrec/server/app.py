"""The routes."""

import asyncio
import signal
import threading
import warnings
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from importlib.resources import files
from types import FrameType
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from goalrec.errors import GoalrecError
from goalrec.inference.steering import UnsupportedGoalWarning
from goalrec.server import answers, schemas
from goalrec.server.gate import Gate
from goalrec.server.metrics import Metrics
from goalrec.server.reloading import LiveModel
from goalrec.server.settings import ServerSettings
from goalrec.server.wire import fault, json_reply, parse_body, read_body

# path: (answer, request, reply, summary)
POSTS: dict[str, tuple[Callable[..., answers.Content], type[schemas.ListRequest], type[schemas.Reply], str]] = {
    "/v1/recommend": (answers.recommend, schemas.RecommendRequest, schemas.ListReply, "Recommend for one history"),
    "/v1/recommend/batch": (answers.recommend_batch, schemas.BatchRequest, schemas.BatchReply, "Recommend for many"),
    "/v1/rerank": (answers.rerank, schemas.RerankRequest, schemas.RerankReply, "Put given candidates in order"),
    "/v1/similar": (answers.similar, schemas.SimilarRequest, schemas.ListReply, "Find items like a given one"),
}
PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
PUBLIC = (*PAGE, "/healthz", "/readyz", "/openapi.json")
"""These hold nothing of the model but its version, and need no key."""
PRIVATE = (*POSTS, "/v1/items", "/v1/model", "/metrics")
FAULTS: dict[int | str, dict[str, Any]] = {"4XX": {"model": schemas.Fault, "description": "The cause and the mend."}}
QUICK_BODY_BYTES = 16_384
SLOW_THREADS = 2


def create_app(settings: ServerSettings) -> FastAPI:
    """An ASGI app that serves `settings.model`, and follows its changes while its lifespan runs."""
    warnings.simplefilter("ignore", UnsupportedGoalWarning)  # The reply carries it instead.
    service = _Service(settings)
    # The interactive pages are off because they load their scripts from other hosts.
    app = FastAPI(
        title="goalrec",
        version=version("goalrec"),
        lifespan=service.lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((GoalrecError, HTTPException, RequestValidationError), _refuse),
    )
    endpoints = {path: service.endpoint(answer, request) for path, (answer, request, _, _) in POSTS.items()}
    for path, (answer, request, reply, summary) in POSTS.items():
        content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{request.__name__}"}}}
        body = {"requestBody": {"required": True, "content": content}}
        described: dict[str, Any] = {"response_model": reply, "responses": FAULTS, "openapi_extra": body}
        app.post(path, name=answer.__name__, summary=summary, **described)(endpoints[path])
    app.get("/v1/items", response_model=schemas.SearchReply, responses=FAULTS)(service.search_items)
    app.get("/v1/model", response_model=schemas.ModelReply, responses=FAULTS)(service.describe_model)
    app.get("/healthz", response_model=schemas.Status)(service.liveness)
    app.get("/readyz", response_model=schemas.Status, responses={503: {"model": schemas.Status}})(service.readiness)
    app.get("/metrics", response_class=Response, responses=FAULTS)(service.prometheus_metrics)
    for path, (name, media_type) in PAGE.items():
        app.api_route(path, methods=["GET", "HEAD"], include_in_schema=False)(_page_file(name, media_type))
    for path, probe in (("/healthz", service.liveness), ("/readyz", service.readiness)):
        app.head(path, include_in_schema=False)(probe)
    app.add_middleware(_Shortcut, endpoints)
    app.add_middleware(Gate, settings, service.live, service.metrics, PUBLIC, PRIVATE)
    _complete_schema(app.openapi(), settings)
    return app


class _Shortcut:
    """Takes a POST straight to its endpoint, which needs nothing of FastAPI's routing and dependencies."""

    def __init__(self, app: ASGIApp, endpoints: Mapping[str, Callable[..., Any]]) -> None:
        self._app, self._endpoints = app, endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or (endpoint := self._endpoints.get(scope["path"])) is None:
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = await endpoint(request)
        except (GoalrecError, HTTPException) as error:
            response = await _refuse(request, error)
        return await response(scope, receive, send)


class _Service:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.live = LiveModel(settings)
        self.metrics = Metrics(self.live)
        self.live.on_reload = self.metrics.count_reload
        self.draining = False
        self._slow = ThreadPoolExecutor(SLOW_THREADS, "slow")

    @asynccontextmanager
    async def lifespan(self, app: FastAPI) -> AsyncIterator[None]:
        if threading.current_thread() is threading.main_thread() and callable(stop := signal.getsignal(signal.SIGTERM)):

            def drain(number: int, frame: FrameType | None) -> None:
                self.draining = True
                stop(number, frame)

            signal.signal(signal.SIGTERM, drain)
        with self.live.following(self.settings.reload_every):
            yield

    def endpoint(self, answer: Callable[..., answers.Content], schema: type[schemas.ListRequest]) -> Callable[..., Any]:
        one_list = issubclass(schema, schemas.RecommendRequest)

        async def respond(request: Request) -> Response:
            served, body = request.scope["served"], await read_body(request)

            def work() -> Response:
                asked = parse_body(schema, body)
                content = answer(served, asked)
                if schema in (schemas.RecommendRequest, schemas.BatchRequest):
                    self.metrics.count_lists([len(one["items"]) for one in content.get("results", [content])], asked.k)
                return json_reply(content)

            # Handing one list to a thread costs a good part of making it. Longer work must not hold up the rest.
            if one_list and len(body) <= QUICK_BODY_BYTES and served.model.bundle.graph is not None:
                return work()
            return await self._aside(work)

        return respond

    async def search_items(
        self,
        request: Request,
        q: Annotated[str, Query(max_length=200, description="Words of an id or title.")] = "",
        limit: Annotated[int, Query(ge=1, le=100)] = 10,
    ) -> Response:
        """The most popular items that match."""
        return await self._aside(lambda: json_reply(answers.search(request.scope["served"], q, limit)))

    async def describe_model(self, request: Request) -> Response:
        """What is being served, and the limits of requests."""
        return await self._aside(lambda: json_reply(answers.describe(request.scope["served"], self.live.rejected)))

    async def liveness(self, request: Request) -> Response:
        return json_reply({"status": "alive", "version": request.scope["served"].version})

    async def readiness(self, request: Request) -> Response:
        """A worker answers only once its model is warm, so it is ready until it starts to drain."""
        status, code = ("draining", 503) if self.draining else ("ready", 200)
        return json_reply({"status": status, "version": request.scope["served"].version}, code)

    async def prometheus_metrics(self) -> Response:
        return Response(self.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    async def _aside(self, work: Callable[[], Response]) -> Response:
        return await asyncio.get_running_loop().run_in_executor(self._slow, work)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        hint = ". /openapi.json lists the routes and their methods." if error.status_code in (404, 405) else ""
        return fault(error.status_code, error.detail + hint, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return fault(422, f"Bad parameter {first['loc'][-1]!r}: {first['msg']}.")
    return fault(422, str(error))


def _page_file(name: str, media_type: str) -> Callable[[], Any]:
    content = files("goalrec.server").joinpath("page", name).read_bytes()

    async def page_file() -> Response:
        headers = {"Content-Security-Policy": PAGE_POLICY, "Cache-Control": "no-cache"}
        return Response(content, headers=headers, media_type=media_type)

    return page_file


def _complete_schema(openapi: dict[str, Any], settings: ServerSettings) -> None:
    """Add what FastAPI cannot see: the bodies, which are parsed by a faster route than its own, and the key."""
    requests = [(request, "validation") for _, request, _, _ in POSTS.values()]
    definitions = models_json_schema(requests, ref_template="#/components/schemas/{model}")[1]["$defs"]  # type: ignore[arg-type]
    openapi["components"]["schemas"] |= definitions
    if settings.api_key is not None:
        openapi["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path in PRIVATE:
            for operation in openapi["paths"][path].values():
                operation["security"] = [{"key": []}]
