"""A read-only JSON API over a snapshot. No part of a request is ever run as SQL."""

import gc
import ipaddress
import socket
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from inspect import iscoroutinefunction
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute

from itemcf_db.catalog import models
from itemcf_db.catalog.records import DEFAULT_MODEL
from itemcf_db.connections.manager import ConnectionManager
from itemcf_db.errors import ErrorCode, ItemCFError, NotBuiltError, OptionError
from itemcf_db.messages import CliStyle, Command, Option
from itemcf_db.options.execution import Resources
from itemcf_db.options.rules import ItemRules
from itemcf_db.progress import log
from itemcf_db.ranking.service import RecommendationService
from itemcf_db.ranking.validation import validate_rules
from itemcf_db.server.routes import Routes
from itemcf_db.server.schema import ENDPOINTS

# Bounds how long a request waits for the GIL while a background thread builds the next index.
THREAD_SWITCH_SECONDS = 0.0002


class HttpStyle(CliStyle):
    """Spells an option as a query parameter. What only the server's operator can set or run keeps its CLI spelling."""

    _PARAMETERS = frozenset(name for endpoint in ENDPOINTS.values() for name in endpoint.parameters)

    def format_option(self, option: Option) -> str:
        name = option.get_flag().lstrip("-").replace("-", "_")
        if name not in self._PARAMETERS:
            return super().format_option(option)
        if option.value is None:
            return name
        value = str(option.value).lower() if isinstance(option.value, bool) else option.value
        return f"{name}={value}"

    def format_command(self, command: Command) -> str:
        if command.name not in ENDPOINTS:
            return CliStyle().format_command(command)
        query = "&".join(map(self.format_option, command.options))
        return f"`/{command.name}?{query}`" if query else f"`/{command.name}`"


class _DirectRoute(APIRoute):
    """Skips FastAPI's dependency resolution, since each route parses its own request."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        return self.endpoint if iscoroutinefunction(self.endpoint) else partial(run_in_threadpool, self.endpoint)


def _choose_status_code(request: Request, error: ItemCFError) -> int:
    """Only a request that is itself invalid gets a 4xx."""
    if isinstance(error, NotBuiltError):
        names_model = "model" in request.query_params or getattr(request.state, "names_model", False)
        return 404 if names_model else 503
    if isinstance(error, OptionError) and error.code != ErrorCode.INVALID_RULE_SQL:  # That SQL is the operator's.
        return 400
    return 500


def create_app(routes: Routes, address: str = "127.0.0.1") -> FastAPI:
    app = FastAPI(
        title="itemcf-db",
        description="Recommendations from one file. Ids are strings.",
        version=version("itemcf-db"),
        redoc_url=None,
    )
    app.router.route_class = _DirectRoute
    # This prevents DNS rebinding: a web page must not reach a private server by pointing its own name at 127.0.0.1.
    if ipaddress.ip_address(address).is_loopback:
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1", "[::1]", address])

    @app.exception_handler(ItemCFError)
    async def render_error(request: Request, error: ItemCFError) -> JSONResponse:
        return JSONResponse({"detail": error.render(HttpStyle())}, _choose_status_code(request, error))

    for name, endpoint in ENDPOINTS.items():
        app.api_route(f"/{name}", operation_id=name, **endpoint.describe_route())(getattr(routes, name))
    return app


def run_server(
    connection: ConnectionManager,
    service: RecommendationService,
    default_model: str,
    host: str,
    port: int,
    operator_rules: dict[str, Any],
) -> None:
    """Serve requests until the process is stopped. `operator_rules` are the SQL rules that apply to every list."""
    with connection.use_database(Resources()) as db:
        # A file may have only named models. Requests must then name one.
        built_models = models.read_models(db) if default_model == DEFAULT_MODEL else []
        model = built_models[0] if built_models else models.require_model(db, default_model)
        validate_rules(db, model, ItemRules.from_options(operator_rules))
    with _open_listener(host, port) as listener:
        address, port = listener.getsockname()[:2]
        app = create_app(Routes(connection, service, default_model, operator_rules), address)
        service.follow_snapshot(operator_rules)
        sys.setswitchinterval(THREAD_SWITCH_SECONDS)
        gc.freeze()  # A full collection would otherwise traverse every module, and stall the requests meanwhile.
        url_host = f"[{address}]" if ":" in address else address
        log.info("Serving on http://%s:%s (OpenAPI page: /docs)", url_host, port)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise OptionError(
            t"Cannot listen on {host}:{port}: {error}. Choose another {Option('host')} or {Option('port')}."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
