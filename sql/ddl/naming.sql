-- Names for new objects beside a table.

CREATE OR REPLACE FUNCTION distid_state.free_name(tbl regclass, middle text, suffix text, separator text, first int) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home pg_catalog.regnamespace;
    stem pg_catalog.text;
    ending pg_catalog.text := suffix;
BEGIN
    SELECT relnamespace, relname || middle INTO home, stem FROM pg_class WHERE oid = tbl;
    LOOP
        IF octet_length(stem || ending) > current_setting('max_identifier_length')::int THEN
            stem := left(stem, -1);
        ELSIF EXISTS (SELECT FROM pg_class WHERE relnamespace = home AND relname = (stem || ending)::name)
           OR EXISTS (SELECT FROM pg_type WHERE typnamespace = home AND typname = (stem || ending)::name) THEN
            ending := suffix || separator || first;
            first := first + 1;
        ELSE
            RETURN format('%s.%I', home, stem || ending);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.free_name IS
    'Internal: a table''s name, `middle` and `suffix`, cut to fit; if that is taken, with a number from `first` on';
