-- name: add_console_session(digest, name, token_digest, is_admin, is_link, lasts_s)$
-- Adds none for a token that has just been revoked.
INSERT INTO console_sessions (digest, token_id, is_link, expires_at)
SELECT :digest, holder.id, :is_link, now() + make_interval(secs => :lasts_s)
FROM (SELECT (
    SELECT id FROM tokens WHERE name = :name AND revoked_at IS NULL AND digest = coalesce(:token_digest::bytea, digest)
)) AS holder (id)
WHERE holder.id IS NOT NULL OR :is_admin
RETURNING expires_at;

-- name: trim_console_sessions(most)!
DELETE FROM console_sessions WHERE digest IN (
    SELECT digest FROM (
        SELECT digest, expires_at, row_number() OVER (PARTITION BY token_id, is_link ORDER BY expires_at DESC) AS place
        FROM console_sessions
    ) AS ranked
    WHERE place > :most OR expires_at <= now()
);

-- name: holder_of_console_session(digest, is_link)^
SELECT name, role FROM console_sessions LEFT JOIN tokens ON tokens.id = token_id
WHERE console_sessions.digest = :digest AND is_link = :is_link AND expires_at > now()
  AND (token_id IS NULL OR (tokens.id IS NOT NULL AND revoked_at IS NULL));

-- name: remove_console_session(digest)$
DELETE FROM console_sessions WHERE digest = :digest RETURNING true;
