-- name: states_of(subject, ids)
-- OFFSET 0 keeps it a look-up for each id. Until a new fleet has been analysed, the planner would scan it instead.
SELECT version, updated_at, state
FROM (SELECT DISTINCT unnest(:ids::text[]) AS id) AS given,
LATERAL (SELECT * FROM states WHERE subject = :subject AND subject_id = id OFFSET 0) AS found
ORDER BY subject_id;

-- name: missing_ids(subject, ids)$
SELECT ARRAY(
    SELECT id FROM unnest(:ids::text[]) AS id
    WHERE NOT EXISTS (SELECT FROM states WHERE subject = :subject AND subject_id = id OFFSET 0)
);

-- name: count_timeline(subject, subject_id)$
SELECT count(*) FROM timeline WHERE subject = :subject AND subject_id = :subject_id;

-- name: page_of_timeline(subject, subject_id, limit, offset)
SELECT version, kind, at, cause, detail, state FROM timeline
WHERE subject = :subject AND subject_id = :subject_id
ORDER BY id DESC LIMIT :limit OFFSET :offset;
