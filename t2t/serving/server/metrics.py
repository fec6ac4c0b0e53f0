"""What the server tells Prometheus."""

import prometheus_client as prometheus

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class Metrics:
    CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.requests = prometheus.Counter(
            "t2t_requests", "Predict requests, by outcome.", ["api", "code"], registry=registry
        )
        self.seconds = prometheus.Histogram(
            "t2t_request_seconds",
            "How long answered predict requests took.",
            ["api"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.batch_size = prometheus.Histogram(
            "t2t_batch_size", "Instances in a batch.", buckets=_SIZES, registry=registry
        )
        self.queued = prometheus.Gauge(
            "t2t_queued_instances", "Instances that wait for a batch.", registry=registry
        )
        self.version = prometheus.Gauge(
            "t2t_model_version", "The version that is served, or -1.", registry=registry
        )

    def page(self) -> bytes:
        return prometheus.generate_latest(self._registry)
