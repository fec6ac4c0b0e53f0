"""Starts the server, and stops it gracefully."""

import asyncio
import logging
import os
import signal

from t2t.serving.protocol import is_loopback
from t2t.serving.server import listeners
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
    options.check()
    version_folders(options.model_base_path)  # Refuses a wrong path before any port opens.
    if is_loopback(options.host):
        if "AIP_HTTP_PORT" in os.environ:
            logger.warning("Vertex AI reaches a container only with --host=0.0.0.0.")
    elif not options.token:
        logger.warning("Whoever reaches %s may use the model. See --token_file.", options.host)
    opened: list[listeners.Listener] = []

    async def load_and_watch() -> None:
        await service.versions.start()
        for listener in opened:
            logger.info("Model %s, %s", options.model_name, listener.description)
        await service.versions.watch()
        await stop.wait()

    tasks: list[asyncio.Task] = []
    try:
        # The ports open first, so that a health check can tell a loading server from a dead one.
        if options.rest_api_port:
            opened.append(listeners.start_rest(service))
        if options.port:
            opened.append(await listeners.start_grpc(service))
        tasks = [asyncio.create_task(load_and_watch()), asyncio.create_task(stop.wait())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
        logger.info("Stopping, once the requests in progress are answered.")
    finally:
        service.is_draining = True
        for task in tasks:
            task.cancel()
        await asyncio.gather(*(listener.drain() for listener in opened))
        await service.versions.close()
