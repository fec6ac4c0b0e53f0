"""The server from start to stop."""

import asyncio
import logging
import os
import re
import signal

from t2t.errors import UserError
from t2t.serving.hosts import is_loopback
from t2t.serving.server import listeners
from t2t.serving.server.listeners import GrpcListener, Listener, RestListener
from t2t.serving.server.options import Options
from t2t.serving.server.service import Service
from t2t.serving.server.versions import version_folders

logger = logging.getLogger(__name__)


def run(options: Options) -> None:
    """Serves until SIGTERM or Ctrl-C. A second one ends the process at once."""

    async def until_signal() -> None:
        stop = asyncio.Event()

        def on_signal() -> None:
            stop.set()
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, signal.SIG_DFL)

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
        await serve(Service(options), stop)

    asyncio.run(until_signal())


async def serve(service: Service, stop: asyncio.Event) -> None:
    options = service.options
    _check(options)
    # The ports open first: a probe then learns that the model is loading, not that all is dead.
    opened: list[Listener] = [RestListener(service)] if options.rest_api_port else []
    opened += [GrpcListener(service)] if options.port else []
    for listener in opened:
        await listener.start()

    async def load_and_watch() -> None:
        await service.versions.start()
        for listener in opened:
            api = "REST" if isinstance(listener, RestListener) else "gRPC"
            logger.info("Model %s, %s: %s", options.model_name, api, listener.address)
        await service.versions.watch()
        await stop.wait()

    watching, stopping = asyncio.create_task(load_and_watch()), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([watching, stopping], return_when=asyncio.FIRST_COMPLETED)
        if watching.done():
            watching.result()
        logger.info("Stopping, once the requests that have come are answered.")
    finally:
        service.is_draining = True
        watching.cancel()
        stopping.cancel()
        await asyncio.gather(*(listener.drain() for listener in opened))
        await service.versions.close()


def _check(options: Options) -> None:
    limits = options.limits
    if not re.fullmatch(r"[^/:]+", options.model_name):
        raise UserError("--model_name goes into URLs, so it needs some text without / or :.")
    if options.port == options.rest_api_port:
        raise UserError("--port and --rest_api_port must differ. 0 turns one of them off.")
    if limits.max_enqueued_instances < limits.max_instances:
        raise UserError("--max_enqueued_instances must be at least --max_instances.")
    listeners.check_certificate(options)
    version_folders(options.model_base_path)
    if is_loopback(options.host):
        if "AIP_HTTP_PORT" in os.environ:
            logger.warning("Vertex AI reaches a container only with --host=0.0.0.0.")
    elif not options.token:
        logger.warning("Whoever reaches %s may use the model. See --token_file.", options.host)
