"""What a model's zone embeddings say about a city. Nothing here needs torch, so pages may call it."""
