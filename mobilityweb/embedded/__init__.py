"""A private PostGIS and Redis, for when DATABASE_URL and REDIS_URL name none."""
