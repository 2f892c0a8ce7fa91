"""Map tiles, file downloads and resumable uploads."""
