-- Drawing for a time that has no zone, which is read in the counter's. Without these overloads,
-- PostgreSQL would cast it to timestamptz in the session's.
--
-- A literal of no type goes to the overload that takes a string. An overload cannot give scope a default,
-- or a call with no time would fit several. So `counter_next(counter, at => ...)` has overloads of its own.
-- Their string is a domain, which loses to text: a second argument of any string type is still the scope.

CREATE OR REPLACE FUNCTION distid_state.counter_moment(counter regclass, at timestamp) RETURNS timestamptz
STABLE RETURN at AT TIME ZONE (distid_state.counter_settings(counter) ->> 'time_zone');
COMMENT ON FUNCTION distid_state.counter_moment(regclass, timestamp) IS
'Internal: the moment of a local time in a counter''s zone';

CREATE OR REPLACE FUNCTION distid_state.counter_moment(counter regclass, at text) RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    written pg_catalog.text COLLATE pg_catalog."C" := distid_state.bare(at);
    fields int[] := regexp_match(written, '^([0-9]{1,2})[-/. ]([0-9]{1,2})[-/. ]');
BEGIN
    PERFORM set_config('timezone', distid_state.counter_settings(counter) ->> 'time_zone', true);
    BEGIN
        -- Only DateStyle says which of two such fields is the month.
        -- And PostgreSQL reads GMT+0100 as POSIX does, with the opposite sign and as 100 hours.
        IF written !~* '(gmt|utc|ut) ?[-+] ?[0-9]' AND (fields[1] <= 12 AND fields[2] <= 12 AND fields[1] <> fields[2]) IS NOT TRUE THEN
            RETURN written::timestamptz;
        END IF;
    EXCEPTION WHEN data_exception THEN
        NULL;
    END;
    PERFORM distid_state.refuse_counter_argument('time', at,
        'Write it in ISO 8601, where day and month cannot be confused: '
        '2026-01-31, 2026-01-31 08:00 or 2026-01-31 08:00+01.');
END
$$;
COMMENT ON FUNCTION distid_state.counter_moment(regclass, text) IS
'Internal: the moment that a text spells, in a counter''s zone unless it names another';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(counter regclass, scope text, at date) RETURNS bigint
RETURN @extschema@.counter_next(counter, scope, distid_state.counter_moment(counter, at::timestamp));
COMMENT ON FUNCTION @extschema@.counter_next(regclass, text, date) IS
'The next number of a scope, for a day in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(counter regclass, at date) RETURNS bigint
RETURN @extschema@.counter_next(counter, ''::text, at);
COMMENT ON FUNCTION @extschema@.counter_next(regclass, date) IS
'The next number of the default scope, for a day in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(counter regclass, scope text, at timestamp) RETURNS bigint
RETURN @extschema@.counter_next(counter, scope, distid_state.counter_moment(counter, at));
COMMENT ON FUNCTION @extschema@.counter_next(regclass, text, timestamp) IS
'The next number of a scope, for a local time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(counter regclass, at timestamp) RETURNS bigint
RETURN @extschema@.counter_next(counter, ''::text, at);
COMMENT ON FUNCTION @extschema@.counter_next(regclass, timestamp) IS
'The next number of the default scope, for a local time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(counter regclass, scope text, at text) RETURNS bigint
RETURN @extschema@.counter_next(counter, scope, distid_state.counter_moment(counter, at));
COMMENT ON FUNCTION @extschema@.counter_next(regclass, text, text) IS
'The next number of a scope, for a written time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next(counter regclass, at information_schema.character_data)
RETURNS bigint
RETURN @extschema@.counter_next(counter, ''::text, at::text);
COMMENT ON FUNCTION @extschema@.counter_next(regclass, information_schema.character_data) IS
'The next number of the default scope, for a written time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(counter regclass, scope text, at date) RETURNS text
RETURN @extschema@.counter_next_text(counter, scope, distid_state.counter_moment(counter, at::timestamp));
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, text, date) IS
'The next number of a scope, for a day in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(counter regclass, at date) RETURNS text
RETURN @extschema@.counter_next_text(counter, ''::text, at);
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, date) IS
'The next number of the default scope, for a day in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(counter regclass, scope text, at timestamp) RETURNS text
RETURN @extschema@.counter_next_text(counter, scope, distid_state.counter_moment(counter, at));
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, text, timestamp) IS
'The next number of a scope, for a local time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(counter regclass, at timestamp) RETURNS text
RETURN @extschema@.counter_next_text(counter, ''::text, at);
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, timestamp) IS
'The next number of the default scope, for a local time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(counter regclass, scope text, at text) RETURNS text
RETURN @extschema@.counter_next_text(counter, scope, distid_state.counter_moment(counter, at));
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, text, text) IS
'The next number of a scope, for a written time in the counter''s zone';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(counter regclass, at information_schema.character_data)
RETURNS text
RETURN @extschema@.counter_next_text(counter, ''::text, at::text);
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, information_schema.character_data) IS
'The next number of the default scope, for a written time in the counter''s zone';
