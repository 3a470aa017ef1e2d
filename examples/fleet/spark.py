"""Questions about a fleet, on a cluster. FOLDER is what `lastlap export --to ndjson` wrote:

    spark-submit spark.py FOLDER

It may be any URL that Spark reads. Each answer is printed as CSV.
"""

import csv
import sys

from pyspark.sql import SparkSession  # type: ignore[import]

COLUMNS = """
    schema INT, dump STRING, path STRING, host STRING, cause STRING,
    signal INT, cause_tid INT, signature STRING, annotations STRING,
    time TIMESTAMP, time_ns BIGINT, age_ns BIGINT, name STRING, kind STRING,
    pid INT, tid INT, comm STRING, cpu INT,
    fields STRING, extra STRING, context STRING,
    date DATE, program STRING
"""

QUERIES = [
    # Which failures are the most common, and on how many hosts?
    """
    SELECT program, signature, cause, count(DISTINCT dump) AS dumps, count(DISTINCT host) AS hosts
    FROM events
    WHERE name = 'lastlap.cause'
    GROUP BY program, signature, cause
    ORDER BY dumps DESC, program, signature
    """,
    # What did the failing thread trace last?
    """
    SELECT signature, last_event, count(*) AS dumps
    FROM (
        SELECT signature, min_by(name, age_ns) AS last_event
        FROM events
        WHERE tid = cause_tid AND kind <> 'burst' AND name NOT LIKE 'lastlap.%'
        GROUP BY signature, dump
    )
    GROUP BY signature, last_event
    ORDER BY dumps DESC, signature, last_event
    """,
    # Which builds of a program fail?
    """
    SELECT program, get_json_object(fields, '$.build_id') AS build_id, count(DISTINCT dump) AS dumps
    FROM events
    WHERE name = 'lastlap.module' AND endswith(get_json_object(fields, '$.path'), '/' || program)
    GROUP BY program, build_id
    ORDER BY dumps DESC, program, build_id
    """,
    # Which versions have each failure?
    """
    SELECT signature, coalesce(get_json_object(annotations, '$.version'), 'unknown') AS version,
           count(DISTINCT dump) AS dumps
    FROM events
    WHERE name = 'lastlap.cause'
    GROUP BY signature, version
    ORDER BY signature, version
    """,
    # What is missing from these dumps?
    """
    SELECT get_json_object(fields, '$.what') AS what, get_json_object(fields, '$.reason') AS reason,
           count(DISTINCT dump) AS dumps
    FROM events
    WHERE kind = 'loss'
    GROUP BY what, reason
    ORDER BY dumps DESC, what, reason
    """,
]


def main(folder: str) -> None:
    spark = SparkSession.builder.appName("lastlap fleet").getOrCreate()
    spark.read.json(folder, schema=COLUMNS, mode="FAILFAST").createOrReplaceTempView("events")
    output = csv.writer(sys.stdout, lineterminator="\n")
    for query in QUERIES:
        answer = spark.sql(query)
        output.writerows([answer.columns, *answer.collect()])
    spark.stop()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
