CREATE OR REPLACE FUNCTION @extschema@.counter_next(
    counter regclass, scope text DEFAULT '', at timestamptz DEFAULT now()
) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    number bigint;
BEGIN
    EXECUTE distid_state.counter_upsert(counter) INTO number USING scope, at;
    IF number IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the counter gave no number',
            DETAIL = 'A trigger on its table skipped the row.',
            HINT = 'Have the trigger return NEW.';
    END IF;
    RETURN number;
END
$$;
COMMENT ON FUNCTION @extschema@.counter_next(regclass, text, timestamptz) IS
'The next number of a scope in the period of a time, with no gaps';
