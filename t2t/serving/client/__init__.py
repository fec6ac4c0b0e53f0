"""The client of t2t-server, TF Serving, Cloud ML Engine and Vertex AI, over gRPC or REST."""
