"""Video features to captions, by one decoding policy."""
