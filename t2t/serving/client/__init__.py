"""Asks a served model: over gRPC or REST, as TF Serving, Cloud ML Engine or Vertex AI."""
