-- Snowflakes through a kept sequence. As in snowflake_next, these hold no operator and name each function's schema.

CREATE OR REPLACE FUNCTION distid_state.refuse_sequence(seq regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF distid_state.is_kept(seq) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('distid may not set sequence %s', seq),
            DETAIL = format('The portable edition does that as role %I.', current_user),
            HINT = format('Have its owner run GRANT SELECT, UPDATE ON SEQUENCE %s TO %I.', seq, current_user);
    END IF;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('"%s" is not a kept sequence', coalesce((SELECT relname::text FROM pg_class WHERE oid = seq), seq::text)),
        DETAIL = 'snowflake_nextval takes only a sequence that snowflake_migrate has kept, with its options unchanged.',
        HINT = 'Call snowflake_migrate for its column, or use snowflake_next().';
END
$$;
COMMENT ON FUNCTION distid_state.refuse_sequence IS 'Internal: raises the error for a sequence that snowflake_nextval cannot set';

-- These functions read the latest catalogs, which a query under an older snapshot would not.
CREATE OR REPLACE FUNCTION distid_state.may_set(seq regclass) RETURNS boolean
RETURN CASE WHEN (pg_identify_object('pg_class'::regclass, seq, 0)).type = 'sequence'
    THEN has_sequence_privilege(seq, 'UPDATE') AND has_sequence_privilege(seq, 'SELECT, USAGE') ELSE false END;
COMMENT ON FUNCTION distid_state.may_set IS 'Internal: whether a relation is a sequence that the caller may read and set';

-- All worker IDs share one count, so theirs is left out.
CREATE OR REPLACE FUNCTION distid_state.has_passed(l distid_state.layout, id bigint, number bigint) RETURNS boolean
IMMUTABLE RETURN id >> distid_state.time_shift(l) <> number >> distid_state.time_shift(l)
    OR id & distid_state.compose(l, 0, 0, distid_state.low_bits(l.sequence_bits))
       > number & distid_state.compose(l, 0, 0, distid_state.low_bits(l.sequence_bits));
COMMENT ON FUNCTION distid_state.has_passed IS 'Private: whether a number is neither this snowflake nor a later one of its tick';

CREATE OR REPLACE FUNCTION distid_state.draw_key(seq regclass, shard_id bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    options pg_catalog.record;
    number bigint;
    id bigint;
BEGIN
    IF distid_state.may_set(seq) THEN
        number := pg_catalog.pg_sequence_last_value(seq);  -- Its lock keeps the options as they are.
        options := pg_catalog.pg_sequence_parameters(seq);
        IF distid_state.keeps(options.increment, options.minimum_value, options.maximum_value, options.cycle_option) THEN
            -- A restarted sequence gives one number to a plain nextval, so no key may be that number.
            IF number IS NULL THEN
                BEGIN
                    number := pg_catalog.nextval(seq);
                EXCEPTION WHEN sequence_generator_limit_exceeded THEN
                    number := pg_catalog.pg_sequence_last_value(seq);
                END;
            END IF;
            LOOP
                id := distid_state.next_of(shard_id);
                EXIT WHEN distid_state.has_passed(distid_state.configured_layout(), id, number) IS NOT FALSE;
            END LOOP;
            number := pg_catalog.nextval('distid_state.last_key');
            RETURN pg_catalog.setval('distid_state.last_key', pg_catalog.setval(seq, id));
        END IF;
    END IF;
    PERFORM distid_state.refuse_sequence(seq);
END
$$;
COMMENT ON FUNCTION distid_state.draw_key IS 'Private: the next snowflake, made the currval of a kept sequence, and the lastval';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_nextval(seq regclass) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER LANGUAGE plpgsql AS $$
BEGIN
    RETURN distid_state.draw_key(seq, NULL::bigint);
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_nextval(regclass) IS
'The next snowflake ID, which currval of a kept sequence and lastval then return';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_nextval(seq regclass, shard_id bigint) RETURNS bigint
VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER LANGUAGE plpgsql AS $$
BEGIN
    RETURN distid_state.draw_key(seq, shard_id);
END
$$;
COMMENT ON FUNCTION @extschema@.snowflake_nextval(regclass, bigint) IS
'The next snowflake ID of a shard, which currval of a kept sequence and lastval then return';
