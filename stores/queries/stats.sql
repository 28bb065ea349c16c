-- name: card_counts()
SELECT network_status, real_name_status, stop_reason, sum(cards)::bigint FROM card_counts WHERE label = chr(9)
GROUP BY network_status, real_name_status, stop_reason HAVING sum(cards) <> 0;

-- name: count_waiting_letters()$
SELECT count(*) FROM dead_letters WHERE redriven_at IS NULL;

-- name: count_recent_letters(window_s)$
SELECT count(*) FROM dead_letters WHERE recorded_at > now() - make_interval(secs => :window_s);

-- name: seen_roles()$
SELECT ARRAY(SELECT role FROM seen_roles ORDER BY role);

-- name: add_seen_roles(roles)!
INSERT INTO seen_roles SELECT unnest(:roles::text[]) ON CONFLICT DO NOTHING;

-- name: profile_counts()
SELECT carrier, channel, category, real_name_status IS NOT DISTINCT FROM 1, network_status, sum(cards)::bigint
FROM card_counts WHERE label = chr(9) GROUP BY 1, 2, 3, 4, 5 HAVING sum(cards) <> 0;
