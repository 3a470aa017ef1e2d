-- Questions about a fleet, on one machine. In the folder that `lastlap export --to ndjson` wrote:
--
--     duckdb < duckdb.sql

CREATE VIEW events AS
SELECT * FROM read_ndjson(
    '*/*/*.ndjson.zst',
    hive_partitioning = true,
    hive_types = {date: DATE, program: VARCHAR},
    columns = {
        schema: INTEGER, dump: VARCHAR, path: VARCHAR, host: VARCHAR, cause: VARCHAR,
        signal: INTEGER, cause_tid: INTEGER, signature: VARCHAR, annotations: VARCHAR,
        time: TIMESTAMP, time_ns: BIGINT, age_ns: BIGINT, name: VARCHAR, kind: VARCHAR,
        pid: INTEGER, tid: INTEGER, comm: VARCHAR, cpu: INTEGER,
        fields: VARCHAR, extra: VARCHAR, context: VARCHAR
    }
);

-- Which failures are the most common, and on how many hosts?
SELECT program, signature, cause, count(DISTINCT dump) AS dumps, count(DISTINCT host) AS hosts
FROM events
WHERE name = 'lastlap.cause'
GROUP BY program, signature, cause
ORDER BY dumps DESC, program, signature;

-- What did the failing thread trace last?
SELECT signature, last_event, count(*) AS dumps
FROM (
    SELECT signature, arg_min(name, age_ns) AS last_event
    FROM events
    WHERE tid = cause_tid AND kind <> 'burst' AND name NOT LIKE 'lastlap.%'
    GROUP BY signature, dump
)
GROUP BY signature, last_event
ORDER BY dumps DESC, signature, last_event;

-- Which builds of a program fail?
SELECT program, fields ->> '$.build_id' AS build_id, count(DISTINCT dump) AS dumps
FROM events
WHERE name = 'lastlap.module' AND ends_with(fields ->> '$.path', '/' || program)
GROUP BY program, build_id
ORDER BY dumps DESC, program, build_id;

-- Which versions have each failure?
SELECT signature, coalesce(annotations ->> '$.version', 'unknown') AS version, count(DISTINCT dump) AS dumps
FROM events
WHERE name = 'lastlap.cause'
GROUP BY signature, version
ORDER BY signature, version;

-- What is missing from these dumps?
SELECT fields ->> '$.what' AS what, fields ->> '$.reason' AS reason, count(DISTINCT dump) AS dumps
FROM events
WHERE kind = 'loss'
GROUP BY what, reason
ORDER BY dumps DESC, what, reason;
