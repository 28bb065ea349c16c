-- name: put_devices(ids, realname_policy, allowance, exempt_until, next_expiry)!
INSERT INTO devices (device_id, realname_policy, allowance, exempt_until, next_expiry)
SELECT * FROM unnest(
    :ids::text[], :realname_policy::text[], :allowance::text[], :exempt_until::timestamptz[], :next_expiry::timestamptz[]
)
ON CONFLICT (device_id) DO UPDATE
SET realname_policy = excluded.realname_policy, allowance = excluded.allowance, exempt_until = excluded.exempt_until,
    next_expiry = excluded.next_expiry
WHERE devices IS DISTINCT FROM excluded;

-- name: remove_devices(ids)!
DELETE FROM devices WHERE device_id = ANY(:ids::text[]);

-- name: page_of_devices(limit, offset, realname_policy, allowance)^
WITH matches AS NOT MATERIALIZED (
    SELECT device_id FROM devices
    WHERE (:realname_policy::text IS NULL OR realname_policy = :realname_policy)
      AND (:allowance::text IS NULL OR allowance = :allowance)
)
SELECT (SELECT count(*) FROM matches) AS total,
       ARRAY(SELECT device_id FROM matches ORDER BY device_id LIMIT :limit OFFSET :offset) AS ids;
