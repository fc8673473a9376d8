-- Every function gets each awkward value in each argument, with ordinary values in the others.
CREATE TEMP TABLE samples (type regtype, ordinary text, awkward text[]);
CREATE TEMP TABLE plain (id bigint);
INSERT INTO samples VALUES
    ('bigint', '7', '{0,-1,1,2147483648,4294967303,9223372036854775807,-9223372036854775808}'),
    ('int', '7', '{0,-1,2147483647,-2147483648}'),
    ('anycompatible', '7', '{"",-1,3:7,0:99,:,4294967303,99999999999999999999,auto}'),
    ('interval', '1 s', '{0,-1 s,178000000 years,-178000000 years,2562047788:00:54}'),
    ('bytea', '0123456789abcdef', '{"",a}'),
    ('boolean', 'false', '{true}'),
    ('timestamptz', '2026-01-01', '{-infinity,infinity,4714-11-24 00:00+00 BC,294276-12-31 23:59:59.999999+00}'),
    ('timestamp', '2026-01-01', '{-infinity,infinity,4714-11-24 BC}'),
    ('date', '2026-01-01', '{-infinity,infinity,4714-11-24 BC}'),
    ('information_schema.character_data', '2026-01-01', '{"",infinity}'),
    ('uuid', '00000000-0000-0000-0000-000000000000', '{ffffffff-ffff-1fff-bfff-ffffffffffff}'),
    ('regclass', 'plain', '{0,4294967295,pg_stat_activity}'),
    ('name', 'id', '{"",ctid,a.b}'),
    ('text[]', '{}', ARRAY['{""}', '{NULL}', '{a.b.c.d}', '{{plain},{.}}', format('{%s}', repeat('a', 100000))]),
    ('text', 'default', ARRAY[
        '', ' ', '=', '==', 'epoch==', '%s%n%', '''";--', '\', E'\n', U&'\0130\1E9E\FEFF', U&'\+01F980',
        repeat(U&'\8BA2', 21), repeat(U&'\8BA2', 85), repeat('-', 100000), repeat('a=', 128),
        'time=1 worker=0 sequence=0', 'tick=1s time=63 worker=0 sequence=0',
        'time=3 worker=30 sequence=30 datacenter=30', 'time=4294967295 worker=4294967295',
        'epoch=0001-01-01', 'epoch=9999-12-30', 'epoch=-9223372036854775808', 'epoch=-009999-01-01']);

CREATE TEMP VIEW calls AS
SELECT format('%I(%s)', proname,
              (SELECT string_agg(format('%L::%s', CASE n WHEN place THEN value ELSE ordinary END, type), ', ' ORDER BY n)
               FROM unnest(proargtypes::regtype[]) WITH ORDINALITY others (type, n) JOIN samples USING (type))) AS call
FROM pg_proc, unnest(proargtypes::regtype[]) WITH ORDINALITY arguments (type, place)
     JOIN samples USING (type), unnest(awkward || NULL::text) value
WHERE pronamespace = 'public'::regnamespace AND prokind = 'f'
  AND proname ~ '^(snowflake|uuid|segment|counter|public_id|key|distid|ulid|id_)';

-- Each call is rolled back, so that all of them meet the same tag.
CREATE FUNCTION pg_temp.outcome(call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outcome text;
BEGIN
    outcome := try('SELECT count(*) FROM ' || replace(call, '%', '%%'));
    RAISE SQLSTATE 'U0001';
EXCEPTION WHEN SQLSTATE 'U0001' THEN
    RETURN outcome;
END $$;

SET client_min_messages = error;
SELECT segment_create('default');
CREATE TEMP TABLE outcomes AS SELECT call, pg_temp.outcome(call) FROM calls;
SELECT count(*) > 500 AS many, bool_or(outcome = '1') AS some_work, bool_or(outcome = 'ERROR 22023') AS some_fail
FROM outcomes;

-- None gives an internal error, or one without detail and hint.
SELECT left(call, 100), outcome FROM outcomes WHERE outcome ~ 'XX00|unexplained';
SELECT segment_drop('default');
