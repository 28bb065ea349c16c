-- name: put_usage_days(ids, days, firsts, lasts)!
INSERT INTO usage_days (card_id, at, first_mb, last_mb)
SELECT id, to_timestamp(day), first_mb, last_mb
FROM unnest(:ids::text[], :days::bigint[], :firsts::float8[], :lasts::float8[]) AS given (id, day, first_mb, last_mb)
ON CONFLICT (card_id, at) DO UPDATE SET last_mb = excluded.last_mb
WHERE excluded.last_mb IS NOT NULL AND excluded.last_mb IS DISTINCT FROM usage_days.last_mb;

-- name: usage_days_of(card_id, since)
-- With the last day before `since`, which the first one is counted from.
SELECT at, first_mb, coalesce(last_mb, first_mb) AS last_mb FROM usage_days
WHERE card_id = :card_id
  AND at >= coalesce((SELECT max(at) FROM usage_days WHERE card_id = :card_id AND at < :since), :since)
ORDER BY at;

-- name: add_command_counts(writer, times, actions)!
INSERT INTO command_counts (at, id, stops, starts)
SELECT date_trunc('minute', at), :writer, count(*) FILTER (WHERE action = 'stop'), count(*) FILTER (WHERE action = 'start')
FROM unnest(:times::timestamptz[], :actions::text[]) AS given (at, action) GROUP BY 1
ON CONFLICT (at, id) DO UPDATE
SET stops = command_counts.stops + excluded.stops, starts = command_counts.starts + excluded.starts;

-- name: command_counts_since(since, step)
SELECT date_bin(:step, at, :since), sum(stops)::bigint, sum(starts)::bigint FROM command_counts
WHERE at >= :since GROUP BY 1;

-- name: count_expiring(until, most)$
SELECT count(*) FROM (
    (SELECT FROM cards WHERE next_expiry BETWEEN now() AND :until ORDER BY next_expiry LIMIT :most)
    UNION ALL
    (SELECT FROM devices WHERE next_expiry BETWEEN now() AND :until ORDER BY next_expiry LIMIT :most)
) AS expiring;

-- name: page_of_expiring(until, limit, offset)
(SELECT 'card' AS subject, card_id AS id, next_expiry FROM cards
 WHERE next_expiry BETWEEN now() AND :until ORDER BY 3, 2 LIMIT :limit::bigint + :offset::bigint)
UNION ALL
(SELECT 'device', device_id, next_expiry FROM devices
 WHERE next_expiry BETWEEN now() AND :until ORDER BY 3, 2 LIMIT :limit::bigint + :offset::bigint)
ORDER BY next_expiry, id, subject LIMIT :limit OFFSET :offset;
