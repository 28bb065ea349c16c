-- name: ping()$
SELECT 1;

-- name: try_migration_lock()$
-- Held until the connection closes. The number is arbitrary, and must never change.
SELECT pg_try_advisory_lock(7369677761726465);

-- name: forget_migrations_of_lost_schema(schema)!
-- pogo keeps its record outside our schema, so that record outlives a DROP SCHEMA.
DELETE FROM public._pogo_migration
WHERE schema_name = :schema::text AND NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = :schema::text);

-- name: lock(name)!
-- Held until the transaction ends. Installations may share a database, so the schema is part of the name.
SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || ' ' || :name::text, 0));

-- name: try_lock(name)$
SELECT pg_try_advisory_xact_lock(hashtextextended(current_schema() || ' ' || :name::text, 0));

-- name: is_in_use_by(application, silence_s)$
-- PostgreSQL hides the times of another user's connections.
SELECT EXISTS (
    SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = :application
      AND coalesce(state_change, now()) > now() - make_interval(secs => :silence_s)
);
