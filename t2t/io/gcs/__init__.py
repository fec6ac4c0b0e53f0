"""Google Cloud Storage, behind `t2t.io.files`. Its library is imported at the first request."""
