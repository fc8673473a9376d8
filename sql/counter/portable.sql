CREATE OR REPLACE FUNCTION distid_state.counter_draw(counter regclass, scope text, at timestamptz, as_text boolean)
RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    number pg_catalog.text;
BEGIN
    EXECUTE distid_state.counter_upsert(counter, as_text) INTO number USING scope, at;
    IF number IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the counter gave no number',
            DETAIL = 'A trigger on its table skipped the row.',
            HINT = 'Have the trigger return NEW.';
    END IF;
    RETURN number;
END
$$;
COMMENT ON FUNCTION distid_state.counter_draw(regclass, text, timestamptz, boolean) IS
'Internal: runs the upsert of a counter';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(
    counter regclass, scope text DEFAULT '', at timestamptz DEFAULT now()
) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    RETURN distid_state.counter_draw(counter, scope, at, false);
END
$$;
COMMENT ON FUNCTION @extschema@.counter_next(regclass, text, timestamptz) IS
'The next number of a scope in the period of a time, with no gaps';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(
    counter regclass, scope text DEFAULT '', at timestamptz DEFAULT now()
) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    RETURN distid_state.counter_draw(counter, scope, at, true);
END
$$;
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, text, timestamptz) IS
'The next number of a scope, in the format of the counter';
