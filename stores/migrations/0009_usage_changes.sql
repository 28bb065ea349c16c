-- A short retention for the timeline's usage changes
-- depends: 0008_console

-- migrate: apply

-- Without it, each run would read through months of decisions. It only grows at its end, which costs a writer little.
CREATE INDEX timeline_usage ON timeline (recorded_at, id) WHERE kind = 'usage';

-- The search spares nearly every state from being parsed.
CREATE FUNCTION is_exhausted(state text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN state LIKE '%traffic\_exhausted%' THEN state::json ->> 'allowance' = 'traffic_exhausted' ELSE false END
$$;

-- Those that are `telling` stay for as long as the decisions do: a subject's latest change, the reading that used up
-- its data, and the reading before that.
CREATE VIEW usage_changes AS
SELECT ctid AS place, id, recorded_at, coalesce((
    SELECT CASE
        WHEN NOT is_exhausted(change.state) THEN is_exhausted(following.state)
        WHEN change.state::json #>> '{pending_command,cause}' = change.cause THEN true
        -- A device has no command. The changes of one event all have the state in which it ended.
        ELSE (
            SELECT NOT is_exhausted(earlier.state) FROM timeline AS earlier
            WHERE (earlier.subject_id, earlier.subject) = (change.subject_id, change.subject) AND earlier.id < change.id
              AND (earlier.cause, earlier.at) <> (change.cause, change.at)
            ORDER BY earlier.id DESC LIMIT 1
        )
    END
    FROM timeline AS following
    WHERE (following.subject_id, following.subject) = (change.subject_id, change.subject) AND following.id > change.id
    ORDER BY following.id LIMIT 1
), true) AS telling
FROM timeline AS change WHERE kind = 'usage';

-- A WHERE inside the union would keep the planner from reading an index in order.
CREATE OR REPLACE VIEW history AS
SELECT table_name, id, at FROM (
    SELECT *, true AS belongs FROM earlier_history
    UNION ALL SELECT 'usage_days', id, at, true FROM usage_days
    UNION ALL SELECT 'command_counts', id, at, true FROM command_counts
    UNION ALL SELECT 'usage_changes', id, recorded_at, kind = 'usage' FROM timeline
) AS every_row
WHERE belongs;

-- An operator who has turned off the timeline's cleanup must lose none of it to an upgrade.
INSERT INTO cleanup_configs (table_name, retention_days, enabled)
VALUES ('usage_changes', 3, EXISTS (SELECT FROM cleanup_configs WHERE table_name = 'timeline' AND enabled));

-- migrate: rollback

DELETE FROM cleanup_configs WHERE table_name = 'usage_changes';
DELETE FROM cleanup_logs WHERE table_name = 'usage_changes';
CREATE OR REPLACE VIEW history AS
SELECT * FROM earlier_history
UNION ALL SELECT 'usage_days', id, at FROM usage_days
UNION ALL SELECT 'command_counts', id, at FROM command_counts;
DROP VIEW usage_changes;
DROP FUNCTION is_exhausted;
DROP INDEX timeline_usage;
