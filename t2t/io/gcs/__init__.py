"""Google Cloud Storage, behind `t2t.io.files`. gcsfs is imported at the first request."""
