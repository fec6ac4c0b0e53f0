"""`t2t-server`. A request passes `rest` or `grpc_api`, `service`, `batcher` and `servable`."""
