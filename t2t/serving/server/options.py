"""The server's settings, named after its flags."""

import dataclasses
import re
import ssl

from t2t.errors import UserError

SENTENCES_PER_INPUT = 16  # The limits on inputs count this many sentences as one.


@dataclasses.dataclass(frozen=True)
class Limits:
    max_body_bytes: int = 16 * 2**20
    max_instances: int = 1024
    max_input_length: int = 0  # 0 is the export's own limit.
    max_enqueued_instances: int = 8192
    max_batch_size: int = 64
    batch_timeout_micros: int = 50_000
    rest_api_timeout_in_ms: int = 30_000

    @property
    def max_held_bytes(self) -> int:
        """The limit on the total size of the requests that are being read or answered."""
        return 32 * self.max_body_bytes


@dataclasses.dataclass(frozen=True)
class Options:
    model_base_path: str
    model_name: str = "default"
    host: str = "127.0.0.1"
    port: int = 8500
    rest_api_port: int = 8501
    file_system_poll_wait_seconds: float = 1.0
    max_num_load_retries: int = 5  # A load may fail because of the network.
    load_retry_interval_micros: int = 60_000_000
    grpc_channel_arguments: str = ""
    per_process_gpu_memory_fraction: float = 0.0
    drain_seconds: float = 25.0
    decode_hparams: str = ""
    token: str | None = dataclasses.field(default=None, repr=False)
    tls_cert_file: str | None = None
    tls_key_file: str | None = None
    limits: Limits = Limits()

    def check(self) -> None:
        if not re.fullmatch(r"[^/:]+", self.model_name):
            raise UserError("--model_name goes into URLs, so it needs some text without / or :.")
        if not self.host:
            raise UserError("--host is empty. Give 127.0.0.1, or 0.0.0.0 for all addresses.")
        if self.port == self.rest_api_port:
            raise UserError("--port and --rest_api_port must differ. 0 turns one of them off.")
        if self.limits.max_enqueued_instances < self.limits.max_instances:
            raise UserError("--max_enqueued_instances must be at least --max_instances.")
        certificate, key = self.tls_cert_file, self.tls_key_file
        if bool(certificate) != bool(key):
            raise UserError("TLS needs both --tls_cert_file and --tls_key_file.")
        if certificate:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, "")
            except OSError as error:
                raise UserError(
                    f"{certificate} and {key} are not a certificate and its key in PEM, without a "
                    f"password: {error}"
                ) from error
