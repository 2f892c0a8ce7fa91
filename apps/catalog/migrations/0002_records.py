from django.db import migrations

CREATE = """
    CREATE TABLE catalog_record (
        dataset_id bigint NOT NULL,
        instant timestamptz NOT NULL,
        accuracy real,
        utc_offset integer,
        point geometry(Point, 4326) NOT NULL,
        person text,
        venue text,
        category text,
        trajectory text,
        split text
    ) PARTITION BY LIST (dataset_id)
"""


class Migration(migrations.Migration):
    """Django has no partitioned tables, so this one has no model; records.py is its only reader and writer."""

    dependencies = [("catalog", "0001_initial")]
    operations = [migrations.RunSQL(CREATE, "DROP TABLE catalog_record")]
