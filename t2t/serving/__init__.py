"""The model server, and the clients of it and of other servers."""
