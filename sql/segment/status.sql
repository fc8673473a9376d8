-- The status view of tags, over each edition's distid_state.tag_status.

CREATE OR REPLACE VIEW @extschema@.segment_status AS
SELECT
    c.relname::text COLLATE "default" AS tag,
    n.nspname = 'distid_global_tags' AS global,
    s.seqstart AS start,
    s.seqcache AS step,
    s.seqincrement AS stride,
    nullif(s.seqmax, 9223372036854775807) AS max_id,
    obj_description(c.oid, 'pg_class') AS description,
    t.next_id,
    t.reserved_to,
    t.current_step,
    CASE
        WHEN t.next_id IS NULL AND t.current_step IS NOT NULL AND n.nspname = 'distid_tags' THEN 1
        ELSE greatest(coalesce(t.next_id - 1, t.reserved_to)::numeric + 1 - s.seqstart, 0)
            / (s.seqmax::numeric + 1 - s.seqstart)
    END::float8 AS share_used,
    t.refills,
    t.waits
FROM pg_class AS c
INNER JOIN pg_namespace AS n ON c.relnamespace = n.oid
INNER JOIN pg_sequence AS s ON c.oid = s.seqrelid
CROSS JOIN LATERAL distid_state.tag_status(c.oid) AS t
WHERE c.relkind = 'S' AND n.nspname IN ('distid_tags', 'distid_global_tags');
COMMENT ON VIEW @extschema@.segment_status IS 'Monitoring: each tag of this database; reading it draws nothing';
