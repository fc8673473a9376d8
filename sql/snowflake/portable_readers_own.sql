-- The readers that go by the database's ranges. PostgreSQL inlines them, with the ranges as constants, down to
-- shifts for the two latest layouts. It would not inline a CASE into a STRICT function, so none is declared so.

-- These two serve few rows. Their COST keeps the planner from compiling a query for their sake.
CREATE OR REPLACE FUNCTION distid_state.rare_time(r distid_state.ranges, id bigint) RETURNS timestamptz
STABLE PARALLEL SAFE COST 1 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN distid_state.id_time((distid_state.era_of(r, id)).l, id);
END
$$;
COMMENT ON FUNCTION distid_state.rare_time IS 'Internal: the time of any ID';

CREATE OR REPLACE FUNCTION distid_state.rare_field(r distid_state.ranges, id bigint, field int) RETURNS int
STABLE PARALLEL SAFE COST 1 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    era distid_state.era := distid_state.era_of(r, id);
BEGIN
    RETURN (distid_state.checked_id(era.l, id) >> era.shifts[field]) & era.masks[field];
END
$$;
COMMENT ON FUNCTION distid_state.rare_field IS 'Internal: a field of any ID';

CREATE OR REPLACE FUNCTION distid_state.is_quick(era distid_state.era, id bigint) RETURNS boolean
IMMUTABLE PARALLEL SAFE RETURN id >= lower(era.quick) AND id < upper(era.quick);
COMMENT ON FUNCTION distid_state.is_quick IS 'Internal: whether plain arithmetic reads an ID under an era''s layout';

CREATE OR REPLACE FUNCTION distid_state.quick_time(l distid_state.layout, id bigint) RETURNS timestamptz
IMMUTABLE PARALLEL SAFE
RETURN to_timestamp((l.epoch_ms + (id >> distid_state.time_shift(l)) * l.tick_ms)::float8 / 1000::float8);
COMMENT ON FUNCTION distid_state.quick_time IS 'Internal: the time of an ID that is_quick';

CREATE OR REPLACE FUNCTION distid_state.time_in(r distid_state.ranges, id bigint) RETURNS timestamptz
STABLE PARALLEL SAFE
RETURN CASE
    WHEN distid_state.is_quick(r.eras[1], id) THEN distid_state.quick_time((r.eras[1]).l, id)
    WHEN id <= r.old_keys OR id IS NULL THEN NULL
    WHEN distid_state.is_quick(r.eras[2], id) THEN distid_state.quick_time((r.eras[2]).l, id)
    ELSE distid_state.rare_time(r, id) END;
COMMENT ON FUNCTION distid_state.time_in IS 'Internal: the time of an ID; NULL if it is no snowflake';

CREATE OR REPLACE FUNCTION distid_state.field_in(r distid_state.ranges, id bigint, field int) RETURNS int
STABLE PARALLEL SAFE
RETURN CASE
    WHEN distid_state.is_quick(r.eras[1], id) THEN ((id >> (r.eras[1]).shifts[field]) & (r.eras[1]).masks[field])::int
    WHEN id <= r.old_keys OR id IS NULL THEN NULL
    WHEN distid_state.is_quick(r.eras[2], id) THEN ((id >> (r.eras[2]).shifts[field]) & (r.eras[2]).masks[field])::int
    ELSE distid_state.rare_field(r, id, field) END;
COMMENT ON FUNCTION distid_state.field_in IS 'Internal: a field of an ID; NULL if it is no snowflake';

CREATE OR REPLACE FUNCTION distid_state.fields_in(r distid_state.ranges, id bigint)
RETURNS TABLE (created_at timestamptz, worker_id int, sequence int, datacenter_id int, machine_id int)
STABLE PARALLEL SAFE ROWS 1 LANGUAGE sql AS $$
    SELECT distid_state.time_in(r, id), distid_state.field_in(r, id, 1), distid_state.field_in(r, id, 2),
        distid_state.field_in(r, id, 3), distid_state.field_in(r, id, 4)
    WHERE id IS NOT NULL
$$;
COMMENT ON FUNCTION distid_state.fields_in IS 'Internal: all fields of an ID';

CREATE OR REPLACE FUNCTION distid_state.lowest_in(r distid_state.ranges, moment timestamptz) RETURNS bigint
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    era distid_state.era := distid_state.era_at(r, moment);
    id bigint := distid_state.lowest_id_at(era.l, moment);
BEGIN
    RETURN CASE WHEN id > era.last_id THEN greatest(era.last_id + 1, era.first_id) WHEN id < era.first_id THEN era.first_id ELSE id END;
END
$$;
COMMENT ON FUNCTION distid_state.lowest_in IS 'Internal: where the IDs that were made from a moment on begin';

CREATE OR REPLACE FUNCTION distid_state.made_in(r distid_state.ranges, moment timestamptz, worker_id bigint, sequence bigint)
RETURNS bigint
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    era distid_state.era := distid_state.era_at(r, moment);
    id bigint := distid_state.made_id(era.l, moment, worker_id, sequence);
BEGIN
    IF id NOT BETWEEN era.first_id AND era.last_id THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'snowflake ID would not decode to its time',
            DETAIL = format('The ID for %s is %s, which lies among old keys or another layout''s IDs.', moment, id),
            HINT = 'Choose another time.';
    END IF;
    RETURN id;
END
$$;
COMMENT ON FUNCTION distid_state.made_in IS 'Internal: the snowflake of a time and two fields, under the layout of that time';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_decode(id bigint)
RETURNS TABLE (created_at timestamptz, worker_id int, sequence int, datacenter_id int, machine_id int)
STABLE PARALLEL SAFE ROWS 1 LANGUAGE sql AS 'SELECT * FROM distid_state.fields_in(distid_state.own_ranges(), id)';
COMMENT ON FUNCTION @extschema@.snowflake_decode(bigint) IS
'The fields of a snowflake ID under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_time(id bigint) RETURNS timestamptz
STABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT distid_state.time_in(distid_state.own_ranges(), id)';
COMMENT ON FUNCTION @extschema@.snowflake_time(bigint) IS
'The time of a snowflake ID under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_worker(id bigint) RETURNS int
STABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT distid_state.field_in(distid_state.own_ranges(), id, 1)';
COMMENT ON FUNCTION @extschema@.snowflake_worker(bigint) IS
'The worker ID of a snowflake ID under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_at(moment timestamptz) RETURNS bigint
STABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT distid_state.lowest_in(distid_state.own_ranges(), moment)';
COMMENT ON FUNCTION @extschema@.snowflake_at(timestamptz) IS
'The lowest snowflake ID at or after a moment under the layout of this database';

CREATE OR REPLACE FUNCTION @extschema@.snowflake_make(moment timestamptz, worker_id bigint, sequence bigint)
RETURNS bigint
STABLE PARALLEL SAFE LANGUAGE sql
AS 'SELECT distid_state.made_in(distid_state.own_ranges(), moment, worker_id, sequence)';
COMMENT ON FUNCTION @extschema@.snowflake_make(timestamptz, bigint, bigint) IS
'The snowflake ID with these fields under the layout of this database; it reserves nothing';
