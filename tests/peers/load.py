"""dlt's side of the first load, in the current folder: `load.py copy URL`, then `load.py query SQL`."""

import os
import sys

FILE = "target.duckdb"


def copy(url: str) -> None:
    """Loads the schema `public` with connectorx, which is dlt's fastest way."""
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    os.environ["DLT_DATA_DIR"] = os.getcwd()
    # Taking the tables in turns overflows the stack at about a thousand.
    os.environ["EXTRACT__NEXT_ITEM_MODE"] = "fifo"
    import dlt
    from dlt.sources.sql_database import sql_database

    source = sql_database(
        url.replace("postgres://", "postgresql+psycopg2://"),
        schema="public",
        backend="connectorx",
        backend_kwargs={"conn": url, "return_type": "arrow_stream"},
        chunk_size=100_000,
    )
    pipeline = dlt.pipeline("bench", destination=dlt.destinations.duckdb(FILE), dataset_name="public")
    pipeline.run(source, loader_file_format="parquet")


def query(sql: str) -> None:
    """Prints the one row of the answer."""
    import duckdb

    with duckdb.connect(FILE, read_only=True) as connection:
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        print(*connection.execute(sql).fetchall()[0], sep=" | ")


if __name__ == "__main__":
    {"copy": copy, "query": query}[sys.argv[1]](sys.argv[2])
