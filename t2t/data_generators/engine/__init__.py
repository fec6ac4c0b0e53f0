"""The stages, runners, shards and manifests of datagen."""
