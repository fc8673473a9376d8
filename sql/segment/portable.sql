-- Drawing from tags in the portable edition. Each draw moves the tag's mark by one number, under a
-- claim. nextval would not do: it changes lastval(), and CACHE holds the tag's step, so each session
-- would keep a range of its own, and would go on with it after segment_advance().

CREATE OR REPLACE FUNCTION distid_state.check_tag(tag text) RETURNS void
IMMUTABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF octet_length(tag) NOT BETWEEN 1 AND 63 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('invalid tag name %s', distid_state.quoted(tag)),
            DETAIL = format('It has %s bytes, and a tag has 1 to 63.', octet_length(tag)),
            HINT = 'Choose a name of that length.';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.check_tag(text) IS 'Internal: refuses text that cannot name a tag';

CREATE OR REPLACE FUNCTION distid_state.find_tag(tag text, to_draw boolean) RETURNS regclass
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sequence pg_catalog.regclass;
BEGIN
    IF octet_length(tag) BETWEEN 1 AND 63 THEN
        sequence := to_regclass('distid_global_tags.' || quote_ident(tag));
        IF sequence IS NOT NULL AND to_draw THEN
            RAISE feature_not_supported USING
                MESSAGE = format('global tag %s needs the extension', distid_state.quoted(tag)),
                DETAIL = 'Its numbers come from a coordinator, which the portable edition cannot call.',
                HINT = 'Install the extension, or replace the tag with a local one that starts above its numbers.';
        END IF;
        sequence := coalesce(sequence, to_regclass('distid_tags.' || quote_ident(tag)));
    END IF;
    IF sequence IS NULL THEN
        PERFORM distid_state.check_tag(tag);
        RAISE undefined_object USING
            MESSAGE = format('tag %s does not exist', distid_state.quoted(tag)),
            DETAIL = 'Tags belong to one database, and letter case and spaces count.',
            HINT = 'Create it with segment_create().';
    END IF;
    RETURN sequence;
END
$$;
COMMENT ON FUNCTION distid_state.find_tag IS 'Internal: the sequence of a tag, not locked';

-- LOCK does not take sequences. These two forms of ALTER take the locks, and change nothing.
CREATE OR REPLACE FUNCTION distid_state.lock_tag(tag text, to_drop boolean) RETURNS regclass
VOLATILE STRICT PARALLEL UNSAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sequence pg_catalog.regclass := distid_state.find_tag(tag, false);
    owner pg_catalog.regrole := (SELECT relowner FROM pg_class WHERE oid = sequence);
    note pg_catalog.text;
BEGIN
    EXECUTE format('ALTER SEQUENCE IF EXISTS %s %s', sequence,
        CASE WHEN to_drop AND owner IS NOT NULL THEN 'OWNER TO ' || owner ELSE 'OWNED BY NONE' END);
    IF sequence <> distid_state.find_tag(tag, false) THEN
        RETURN distid_state.lock_tag(tag, to_drop);
    END IF;

    -- Notes the file that a ROLLBACK would bring back. A tag that this transaction made has none,
    -- and shows that by its lock, unless the lock is the one that was just taken here.
    note := 'distid_portable.file_' || sequence::oid;
    IF coalesce(current_setting(note, true), '') = '' AND (to_drop OR NOT EXISTS (
        SELECT FROM pg_locks WHERE (relation, pid, mode) = (sequence, pg_backend_pid(), 'AccessExclusiveLock')
    )) THEN
        PERFORM set_config(note, pg_relation_filenode(sequence)::text, true);
    END IF;

    IF to_drop THEN
        PERFORM distid_state.drop_floor(tag);
    ELSE
        PERFORM setval(sequence, floor) FROM pg_sequence_last_value(distid_state.floor_of(tag)) floor
        WHERE floor > coalesce(pg_sequence_last_value(sequence), -1);
    END IF;
    RETURN sequence;
END
$$;
COMMENT ON FUNCTION distid_state.lock_tag(text, boolean) IS
'Private: locks the sequence of a tag for ALTER or for DROP';

CREATE OR REPLACE FUNCTION distid_state.was_altered(sequence regclass) RETURNS boolean
STABLE RETURN current_setting('distid_portable.file_' || sequence::oid::text, true) NOT IN ('', pg_relation_filenode(sequence)::text);
COMMENT ON FUNCTION distid_state.was_altered IS 'Private: true if a ROLLBACK would bring back an older file of a tag';

CREATE OR REPLACE FUNCTION distid_state.number_after(start bigint, stride bigint, mark bigint) RETURNS numeric
IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN mark >= start THEN (mark - (mark - start) % stride)::numeric + stride ELSE start END;
COMMENT ON FUNCTION distid_state.number_after IS 'Internal: the first number of a series above a mark';

CREATE OR REPLACE FUNCTION distid_state.move_tag(
    tag text, count bigint, past_id bigint, OUT first_id bigint, OUT last_id bigint, OUT stride bigint
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sequence pg_catalog.regclass := distid_state.find_tag(tag, true);
    floor pg_catalog.regclass := distid_state.floor_of(tag);
    kept bigint;
    mark bigint;
    series pg_catalog.record;
    last numeric;
BEGIN
    IF current_setting('server_version_num')::int >= 190000 AND distid_state.is_overwritten('distid_state') THEN
        PERFORM distid_state.make_good();
    END IF;
    mark := distid_state.claim_mark(sequence);
    IF mark IS NULL THEN
        EXECUTE format('SELECT last_value - 1 FROM %s', sequence) INTO mark;
    END IF;
    IF current_setting('server_version_num')::int >= 190000 THEN
        kept := pg_sequence_last_value(floor);
        IF kept IS NULL AND past_id IS NULL AND distid_state.floor_is_lost('distid_state', tag, sequence) THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('tag %s could repeat its numbers', distid_state.quoted(tag)),
                DETAIL = (distid_state.lost_floor(tag)).problem,
                HINT = (distid_state.lost_floor(tag)).remedy;
        END IF;
        mark := greatest(mark, kept);
    END IF;
    series := pg_sequence_parameters(sequence);
    stride := series.increment;
    IF series.start_value < 0 OR stride < 1 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the sequence of tag %s does not count up from 0 or above', distid_state.quoted(tag)),
            DETAIL = format('It has START %s and INCREMENT %s.', series.start_value, stride),
            HINT = 'Set start and stride with segment_alter().';
    ELSIF distid_state.was_altered(sequence) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot use %s in the transaction that altered it', distid_state.quoted(tag)),
            DETAIL = 'A ROLLBACK would bring back the older mark, and the same numbers with it.',
            HINT = 'Commit the change first.';
    ELSIF past_id NOT BETWEEN 0 AND series.maximum_value THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('past_id is out of range for tag %s', distid_state.quoted(tag)),
            DETAIL = format('It is %s, and must lie between 0 and the tag''s max_id, %s.', past_id, series.maximum_value),
            HINT = 'Check the number, or raise max_id with segment_alter() first.';
    END IF;

    last := distid_state.number_after(series.start_value, stride, mark) + (count - 1)::numeric * stride;
    IF last > series.maximum_value THEN
        RAISE sequence_generator_limit_exceeded USING
            MESSAGE = format('tag %s has run out of numbers', distid_state.quoted(tag)),
            DETAIL = format('Too few of its numbers remain up to its max_id, %s.', series.maximum_value),
            HINT = 'Raise max_id with segment_alter(), if the columns that take the numbers allow it.';
    END IF;
    last_id := setval(sequence, greatest(last::bigint, past_id, mark));
    kept := setval(floor, last_id);
    first_id := last_id - (count - 1) * stride;
    RAISE SQLSTATE 'DI000';
EXCEPTION
    WHEN SQLSTATE 'DI000' THEN
        RETURN;
    -- What PostgreSQL raises for a sequence that was dropped while this waited for its lock.
    WHEN internal_error THEN
        IF sequence = distid_state.find_tag(tag, true) THEN
            RAISE;
        END IF;
        SELECT * INTO first_id, last_id, stride FROM distid_state.move_tag(tag, count, past_id);
END
$$;
COMMENT ON FUNCTION distid_state.move_tag IS 'Private: moves the mark of a tag by a count of numbers, or past a number';

-- has_sequence_privilege() needs no snapshot, but it lets in pg_read_all_data.
CREATE OR REPLACE FUNCTION distid_state.require_draw(tag text, sequence regclass, role name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT has_sequence_privilege('public', sequence, 'SELECT') AND NOT coalesce((
        SELECT (c.relacl IS NULL AND NOT distid_state.is_recorded_closed(sequence))
        OR (has_sequence_privilege(role, sequence, 'SELECT') AND EXISTS (
            SELECT FROM aclexplode(coalesce(c.relacl, acldefault('s', c.relowner))) a
            WHERE a.privilege_type = 'SELECT' AND a.grantee <> 0 AND pg_has_role(role, a.grantee, 'USAGE')))
        FROM pg_class c WHERE c.oid = sequence), false)
    THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for tag %s', distid_state.quoted(tag)),
            DETAIL = format('Role "%s" has no right to draw from it.', role),
            HINT = 'The database''s owner can give that right with segment_grant().';
    END IF;
END
$$;
COMMENT ON FUNCTION distid_state.require_draw IS 'Internal: fails unless a role may draw from a tag';

-- A draw takes two sets of rights: the caller's to be checked, and the owner's to move the mark. An
-- aggregate joins the two steps, because its final function needs no grant to the caller. So no role
-- can take the second step without the first.
CREATE OR REPLACE FUNCTION distid_state.check_draw(earlier text, tag text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Locking an object, as this does, makes an open transaction take in what others have committed.
    ignored pg_catalog.record := pg_get_object_address('schema', '{pg_catalog}', '{}');
    sequence pg_catalog.regclass := distid_state.find_tag(tag, true);
BEGIN
    IF NOT has_sequence_privilege('public', sequence, 'SELECT') THEN
        PERFORM distid_state.require_draw(tag, sequence, current_user);
    END IF;
    RETURN tag;
END
$$;
COMMENT ON FUNCTION distid_state.check_draw IS 'Private: a tag, if the current role may draw from it';

CREATE OR REPLACE FUNCTION distid_state.finish_draw(tag text) RETURNS bigint
STRICT SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller pg_catalog.name := distid_state.session_role();
BEGIN
    -- Such a role could have skipped the first step.
    IF distid_state.has_stray_rights(caller) THEN
        PERFORM distid_state.require_draw(tag, distid_state.find_tag(tag, true), caller);
    END IF;
    RETURN (distid_state.move_tag(tag, 1, NULL)).last_id;
END
$$;
COMMENT ON FUNCTION distid_state.finish_draw IS 'Private: the next number of a tag, whoever asks';

CREATE OR REPLACE AGGREGATE distid_state.draw(tag text) (
    SFUNC = distid_state.check_draw, STYPE = text, FINALFUNC = distid_state.finish_draw, FINALFUNC_MODIFY = READ_WRITE
);
COMMENT ON AGGREGATE distid_state.draw(text) IS 'Internal: the next number of a tag';

CREATE OR REPLACE FUNCTION distid_state.draw_slowly(tag text) RETURNS bigint
STRICT LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT distid_state.draw(tag));
END
$$;
COMMENT ON FUNCTION distid_state.draw_slowly IS 'Internal: the next number of any tag';

-- PostgreSQL inlines this, which it would not if it were declared STRICT.
CREATE OR REPLACE FUNCTION @extschema@.segment_next(tag text) RETURNS bigint
VOLATILE PARALLEL UNSAFE LANGUAGE sql
AS 'SELECT coalesce(distid_state.draw_quickly(distid_state.quick_name(tag)), distid_state.draw_slowly(tag))';
COMMENT ON FUNCTION @extschema@.segment_next(text) IS 'The next number of a tag';

CREATE OR REPLACE FUNCTION @extschema@.segment_advance(tag text, past_id bigint) RETURNS void
VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.require_admin();
    PERFORM distid_state.make_floor(tag);
    PERFORM distid_state.move_tag(tag, NULL, past_id);
END
$$;
COMMENT ON FUNCTION @extschema@.segment_advance(text, bigint) IS
'Admin: makes the later numbers of a tag exceed a number';

CREATE OR REPLACE FUNCTION @extschema@.segment_reserve(tag text, count bigint)
RETURNS TABLE (first_id bigint, last_id bigint, stride bigint)
VOLATILE STRICT PARALLEL UNSAFE ROWS 1 SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.require_admin();
    IF count < 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'count must be positive',
            DETAIL = format('It is %s.', count),
            HINT = 'Give the number of IDs to reserve.';
    END IF;
    RETURN QUERY SELECT * FROM distid_state.move_tag(tag, count, NULL);
END
$$;
COMMENT ON FUNCTION @extschema@.segment_reserve(text, bigint) IS
'Admin: sets numbers of a tag aside, for another server or an application';

-- For a new database, and for one that came from an earlier PostgreSQL.
DO $$
BEGIN
    PERFORM distid_state.fill_floors(is_new_copy => false), distid_state.renew_own_record(), distid_state.make_good();
    PERFORM distid_state.renew_signature() WHERE distid_state.read_own_record('distid_state') -> 'signature' IS NULL;
END
$$;
