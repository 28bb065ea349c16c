-- What the console shows beyond states, and its sessions
-- depends: 0006_cleanup

-- migrate: apply

-- When the first of the active packages expires. Usage alone never changes it.
ALTER TABLE cards ADD COLUMN next_expiry timestamptz;
ALTER TABLE devices ADD COLUMN next_expiry timestamptz;

CREATE TEMPORARY TABLE expiries AS
SELECT subject, subject_id, min(expires_at) AS at
FROM states, json_to_recordset(state::json -> 'packages') AS package (active boolean, expires_at timestamptz)
WHERE active AND expires_at IS NOT NULL GROUP BY subject, subject_id;

-- No count changes, and the trigger would hold the whole fleet in one array.
ALTER TABLE cards DISABLE TRIGGER count_updated;
UPDATE cards SET next_expiry = at FROM expiries WHERE subject = 'card' AND subject_id = card_id;
ALTER TABLE cards ENABLE TRIGGER count_updated;
UPDATE devices SET next_expiry = at FROM expiries WHERE subject = 'device' AND subject_id = device_id;
DROP TABLE expiries;

CREATE INDEX cards_next_expiry ON cards (next_expiry, card_id) WHERE next_expiry IS NOT NULL;
CREATE INDEX devices_next_expiry ON devices (next_expiry, device_id) WHERE next_expiry IS NOT NULL;

-- The carrier's first and last running total in the day that begins `at` a midnight in Shanghai.
CREATE TABLE usage_days (
    id bigint GENERATED ALWAYS AS IDENTITY,
    at timestamptz NOT NULL,
    first_mb double precision NOT NULL,
    last_mb double precision,
    card_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (card_id, at)
) WITH (fillfactor = 90);

CREATE INDEX usage_days_at ON usage_days (at, id);

-- The commands that succeeded in a minute. `id` is a partition of the writer's, so no two projectors share a row.
CREATE TABLE command_counts (
    at timestamptz NOT NULL,
    id bigint NOT NULL,
    stops integer NOT NULL,
    starts integer NOT NULL,
    PRIMARY KEY (at, id)
);

INSERT INTO command_counts
SELECT date_trunc('minute', at), 0, count(*) FILTER (WHERE action = 'stop'), count(*) FILTER (WHERE action = 'start')
FROM timeline, LATERAL (SELECT detail::json ->> 'action') AS command (action)
WHERE kind = 'command_succeeded' AND recorded_at > now() - interval '7 days' GROUP BY 1;

INSERT INTO cleanup_configs (table_name, retention_days) VALUES ('usage_days', 90), ('command_counts', 90);

ALTER VIEW history RENAME TO earlier_history;
CREATE VIEW history AS
SELECT * FROM earlier_history
UNION ALL SELECT 'usage_days', id, at FROM usage_days
UNION ALL SELECT 'command_counts', id, at FROM command_counts;

-- A browser that is signed in, or a link that will sign one in. The admin of the settings has no token_id.
CREATE TABLE console_sessions (
    expires_at timestamptz NOT NULL,
    token_id bigint,
    is_link boolean NOT NULL,
    digest bytea PRIMARY KEY
);

CREATE INDEX console_sessions_holder ON console_sessions (token_id, expires_at);

-- migrate: rollback

DROP VIEW history;
ALTER VIEW earlier_history RENAME TO history;
DELETE FROM cleanup_configs WHERE table_name IN ('usage_days', 'command_counts');
DROP TABLE console_sessions, command_counts, usage_days;
ALTER TABLE devices DROP COLUMN next_expiry;
ALTER TABLE cards DROP COLUMN next_expiry;
