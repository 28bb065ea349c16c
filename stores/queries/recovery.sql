-- name: applied_migrations()$
SELECT ARRAY(SELECT migration_id::text FROM public._pogo_migration WHERE schema_name = current_schema() ORDER BY 1);

-- name: own_tables()$
-- In the order in which they were created, so each comes after those that it refers to.
SELECT ARRAY(
    SELECT relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = current_schema() AND relkind = 'r' ORDER BY pg_class.oid
);

-- name: sequence_values()
SELECT sequencename::text, last_value FROM pg_sequences WHERE schemaname = current_schema() AND last_value IS NOT NULL;

-- name: set_sequences(names, values)!
SELECT setval(to_regclass(quote_ident(name)), value) FROM unnest(:names::text[], :values::bigint[]) AS t (name, value);

-- name: tables_are_used()$
SELECT EXISTS (SELECT FROM controls) OR EXISTS (SELECT FROM projector_offsets) OR EXISTS (SELECT FROM states)
    OR EXISTS (SELECT FROM tokens);

-- name: stop_counting_cards()#
-- The triggers would hold the whole fleet in one array. Readers are not held up by this.
ALTER TABLE cards DISABLE TRIGGER USER;

-- name: resume_counting_cards()#
ALTER TABLE cards ENABLE TRIGGER USER;

-- name: forget_projector_offsets()!
DELETE FROM projector_offsets;

-- name: hold_projectors()#
-- Each moves its offsets before it writes a state. Kafka is read during this transaction, so it may idle.
SET LOCAL idle_in_transaction_session_timeout = '5min';
LOCK TABLE projector_offsets IN EXCLUSIVE MODE;

-- name: empty_listings()#
-- Not TRUNCATE, which would shut readers out until the commit.
DELETE FROM states;
DELETE FROM cards;
DELETE FROM devices;
DELETE FROM card_counts;

-- name: last_changed(subject, ids)
SELECT wanted, version, at FROM unnest(:ids::text[]) AS wanted, LATERAL (
    SELECT version, at FROM timeline WHERE subject_id = wanted AND subject = :subject ORDER BY id DESC LIMIT 1
) AS latest;

-- name: analyze_tables()#
ANALYZE states, cards, devices, card_counts, timeline;

-- name: all_projector_offsets()
SELECT source, partition, next_offset FROM projector_offsets;
