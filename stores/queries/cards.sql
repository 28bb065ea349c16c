-- name: put_cards(ids, iccid, msisdn, imei, device_id, carrier, channel, category, realname_policy, stop_reason, allowance, real_name_status, network_status, risk, standalone, labels, real_name_gate, terminated, blocker, protect, exempt_until, mismatch, mismatch_reason, next_expiry)!
-- Rows that stay the same are left out first. A conflict would lock them, and that rewrites their pages.
INSERT INTO cards (
    card_id, iccid, msisdn, imei, device_id, carrier, channel, category, realname_policy, stop_reason, allowance,
    real_name_status, network_status, risk, standalone, labels,
    real_name_gate, terminated, blocker, protect, exempt_until, mismatch, mismatch_reason, next_expiry
)
SELECT * FROM (
    SELECT id, iccid, msisdn, imei, device_id, carrier, channel, category, realname_policy, stop_reason, allowance,
           real_name_status, network_status, risk, standalone, string_to_array(labels, chr(31)),
           real_name_gate, terminated, blocker, protect, exempt_until, mismatch, mismatch_reason, next_expiry
    FROM unnest(
        :ids::text[], :iccid::text[], :msisdn::text[], :imei::text[], :device_id::text[], :carrier::text[],
        :channel::text[], :category::text[], :realname_policy::text[], :stop_reason::text[], :allowance::text[],
        :real_name_status::smallint[], :network_status::smallint[], :risk::boolean[], :standalone::boolean[],
        :labels::text[], :real_name_gate::text[], :terminated::boolean[], :blocker::text[], :protect::text[],
        :exempt_until::timestamptz[], :mismatch::text[], :mismatch_reason::text[], :next_expiry::timestamptz[]
    ) AS given (
        id, iccid, msisdn, imei, device_id, carrier, channel, category, realname_policy, stop_reason, allowance,
        real_name_status, network_status, risk, standalone, labels,
        real_name_gate, terminated, blocker, protect, exempt_until, mismatch, mismatch_reason, next_expiry
    )
) AS fresh
WHERE NOT EXISTS (
    SELECT FROM cards WHERE card_id = fresh.id AND ROW(fresh.*) IS NOT DISTINCT FROM (
        card_id, iccid, msisdn, imei, device_id, carrier, channel, category, realname_policy, stop_reason, allowance,
        real_name_status, network_status, risk, standalone, labels,
        real_name_gate, terminated, blocker, protect, exempt_until, mismatch, mismatch_reason, next_expiry
    )
    OFFSET 0  -- keeps this a look-up for each row, never a join with the whole table
)
ON CONFLICT (card_id) DO UPDATE SET
    iccid = excluded.iccid, msisdn = excluded.msisdn, imei = excluded.imei, device_id = excluded.device_id,
    carrier = excluded.carrier, channel = excluded.channel, category = excluded.category,
    realname_policy = excluded.realname_policy, stop_reason = excluded.stop_reason, allowance = excluded.allowance,
    real_name_status = excluded.real_name_status, network_status = excluded.network_status, risk = excluded.risk,
    standalone = excluded.standalone, labels = excluded.labels, real_name_gate = excluded.real_name_gate,
    terminated = excluded.terminated, blocker = excluded.blocker, protect = excluded.protect,
    exempt_until = excluded.exempt_until, mismatch = excluded.mismatch, mismatch_reason = excluded.mismatch_reason,
    next_expiry = excluded.next_expiry;

-- name: remove_cards(ids)!
WITH forgotten AS (DELETE FROM imported_cards WHERE card_id = ANY(:ids::text[])),
     unused AS (DELETE FROM usage_days WHERE card_id = ANY(:ids::text[]))
DELETE FROM cards WHERE card_id = ANY(:ids::text[]);

-- name: page_of_cards(limit, offset, after, q, q_iccid, iccid, msisdn, imei, label, device_id, device_ids, carrier, channel, category, realname_policy, stop_reason, allowance, real_name_status, network_status, risk, standalone)^
-- A null filter matches everything. Each call is planned for its own values, so those terms cost nothing.
-- The ICCIDs are patterns, written backwards. A status of -1 is the unknown one. With `after`, nothing is counted.
WITH faceted AS NOT MATERIALIZED (
    -- Each use below names one side, and the planner drops the other. A WHERE inside the union would prevent that.
    SELECT * FROM (
        SELECT true AS is_card, card_id, iccid, msisdn, imei, device_id, labels,
               NULL::text COLLATE "C" AS label, NULL::bigint AS cards, carrier, channel, category, realname_policy,
               stop_reason, allowance, real_name_status, network_status, risk, standalone
        FROM cards
        UNION ALL
        SELECT false, NULL, NULL, NULL, NULL, NULL, NULL, label, cards, carrier, channel, category, realname_policy,
               stop_reason, allowance, real_name_status, network_status, risk, standalone
        FROM card_counts
    ) AS either
    WHERE (:carrier::text IS NULL OR carrier = :carrier)
      AND (:channel::text IS NULL OR channel = :channel)
      AND (:category::text IS NULL OR category = :category)
      AND (:realname_policy::text IS NULL OR realname_policy = :realname_policy)
      AND (:stop_reason::text IS NULL OR stop_reason = :stop_reason)
      AND (:allowance::text IS NULL OR allowance = :allowance)
      AND (:real_name_status::smallint IS NULL OR CASE WHEN :real_name_status < 0
           THEN real_name_status IS NULL ELSE real_name_status = :real_name_status END)
      AND (:network_status::smallint IS NULL OR CASE WHEN :network_status < 0
           THEN network_status IS NULL ELSE network_status = :network_status END)
      AND (:risk::boolean IS NULL OR risk = :risk)
      AND (:standalone::boolean IS NULL OR standalone = :standalone)
), matches AS NOT MATERIALIZED (
    SELECT card_id FROM faceted
    WHERE is_card
      AND (:after::text IS NULL OR card_id > :after)
      AND (:q::text IS NULL OR card_id = :q OR msisdn = :q OR imei = :q OR reverse(iccid) LIKE :q_iccid::text)
      AND (:iccid::text IS NULL OR reverse(iccid) LIKE :iccid)
      AND (:msisdn::text IS NULL OR msisdn = :msisdn)
      AND (:imei::text IS NULL OR imei = :imei)
      AND (:label::text IS NULL OR labels @> ARRAY[:label::text])
      AND (:device_id::text IS NULL OR device_id = :device_id)
      AND (:device_ids::text[] IS NULL OR device_id = ANY(:device_ids))
), counted AS NOT MATERIALIZED (
    -- Filters that can match most of the fleet are counted ahead.
    SELECT cards FROM faceted WHERE NOT is_card AND label = coalesce(:label, chr(9))
)
SELECT CASE WHEN :after IS NOT NULL THEN NULL
            WHEN num_nonnulls(:q, :iccid, :msisdn, :imei, :device_id, :device_ids) > 0 THEN (SELECT count(*) FROM matches)
            ELSE (SELECT coalesce(sum(cards), 0)::bigint FROM counted) END AS total,
       ARRAY(SELECT card_id FROM matches ORDER BY card_id LIMIT :limit OFFSET :offset) AS ids;
