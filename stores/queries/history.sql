-- name: old_rows(table_name, cutoff, reached, reached_id, limit)^
-- The next rows past their retention, oldest first, and the time of the last.
WITH old AS (
    SELECT id, at FROM history
    WHERE table_name = :table_name AND at < :cutoff
      AND (at, id) > (coalesce(:reached::timestamptz, '-infinity'), :reached_id::bigint)
    ORDER BY at, id LIMIT :limit
)
SELECT coalesce(array_agg(id ORDER BY at, id), '{}') AS ids, max(at) AS last_at FROM old;

-- name: plan_of_old_rows(table_name, cutoff)$
EXPLAIN (FORMAT JSON) SELECT FROM history WHERE table_name = :table_name AND at < :cutoff;

-- name: count_kept_changes(cutoff)$
WITH subjects AS MATERIALIZED (
    SELECT array_agg(id) AS ids, trouble_begins(subject, subject_id) AS begins
    FROM timeline WHERE recorded_at < :cutoff GROUP BY subject, subject_id
)
SELECT count(*) FROM subjects, unnest(ids) AS id WHERE id >= begins;

-- name: count_kept_usage_changes(cutoff)$
SELECT count(*) FROM usage_changes WHERE recorded_at < :cutoff AND telling;

-- name: forget_troubles()!
TRUNCATE cleanup_troubles;

-- name: delete_changes(reached, reached_id, last_at, last_id)$
-- The subqueries are not joins, which are planned badly for a table that was empty a moment ago.
WITH subjects AS MATERIALIZED (
    SELECT subject, subject_id, array_agg(id) AS ids, array_agg(ctid) AS places, (
        SELECT begins FROM cleanup_troubles AS known
        WHERE known.subject = timeline.subject AND known.subject_id = timeline.subject_id
    ) AS known
    FROM timeline
    -- BETWEEN tells the planner how few rows these are. Without it, a batch may read the whole table.
    WHERE recorded_at BETWEEN coalesce(:reached::timestamptz, '-infinity') AND :last_at::timestamptz
      AND (recorded_at, id) > (coalesce(:reached::timestamptz, '-infinity'), :reached_id::bigint)
      AND (recorded_at, id) <= (:last_at::timestamptz, :last_id::bigint)
    GROUP BY subject, subject_id
), judged AS MATERIALIZED (
    SELECT *, coalesce(known, trouble_begins(subject, subject_id)) AS begins FROM subjects
), remembered AS (
    INSERT INTO cleanup_troubles (subject, subject_id, begins)
    SELECT subject, subject_id, begins FROM judged WHERE known IS NULL AND begins IS NOT NULL
), deleted AS (
    DELETE FROM timeline WHERE ctid = ANY(ARRAY(
        SELECT place FROM judged, unnest(ids, places) AS change (id, place) WHERE begins IS NULL OR id < begins
    ))
    RETURNING 1
)
SELECT count(*) FROM deleted;

-- name: delete_usage_changes(reached, reached_id, last_at, last_id)$
WITH batch AS MATERIALIZED (
    SELECT place, telling FROM usage_changes
    WHERE recorded_at BETWEEN coalesce(:reached::timestamptz, '-infinity') AND :last_at::timestamptz
      AND (recorded_at, id) > (coalesce(:reached::timestamptz, '-infinity'), :reached_id::bigint)
      AND (recorded_at, id) <= (:last_at::timestamptz, :last_id::bigint)
), deleted AS (
    DELETE FROM timeline WHERE ctid = ANY(ARRAY(SELECT place FROM batch WHERE NOT telling)) RETURNING 1
)
SELECT count(*) FROM deleted;

-- name: delete_cards_of_tasks(ids, limit)$
WITH deleted AS (
    DELETE FROM manual_task_cards
    WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM manual_task_cards WHERE task_id = ANY(:ids::bigint[]) ORDER BY task_id, card_id LIMIT :limit
    ))
    RETURNING 1
)
SELECT count(*) FROM deleted;

-- name: delete_old_tasks(ids)!
DELETE FROM manual_tasks WHERE id = ANY(:ids::bigint[]);

-- name: delete_old_items(ids)!
DELETE FROM priority_items WHERE id = ANY(:ids::bigint[]);

-- name: delete_old_letters(ids)!
DELETE FROM dead_letters WHERE id = ANY(:ids::bigint[]);

-- name: delete_old_alerts(ids)!
DELETE FROM alert_history WHERE id = ANY(:ids::bigint[]);

-- name: delete_old_audit(ids)!
DELETE FROM audit_log WHERE id = ANY(:ids::bigint[]);

-- name: delete_old_cleanup_runs(ids)!
DELETE FROM cleanup_logs WHERE id = ANY(:ids::bigint[]);

-- name: delete_old_usage_days(reached, reached_id, last_at, last_id)!
DELETE FROM usage_days
WHERE at BETWEEN coalesce(:reached::timestamptz, '-infinity') AND :last_at::timestamptz
  AND (at, id) > (coalesce(:reached::timestamptz, '-infinity'), :reached_id::bigint)
  AND (at, id) <= (:last_at::timestamptz, :last_id::bigint);

-- name: delete_old_command_counts(reached, reached_id, last_at, last_id)!
DELETE FROM command_counts
WHERE (at, id) > (coalesce(:reached::timestamptz, '-infinity'), :reached_id::bigint)
  AND (at, id) <= (:last_at::timestamptz, :last_id::bigint);
