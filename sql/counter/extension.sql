CREATE OR REPLACE FUNCTION @extschema@.counter_next(
    counter regclass, scope text DEFAULT '', at timestamptz DEFAULT now()
) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'counter_next';
COMMENT ON FUNCTION @extschema@.counter_next(regclass, text, timestamptz) IS
'The next number of a scope in the period of a time, with no gaps';

CREATE OR REPLACE FUNCTION @extschema@.counter_next_text(
    counter regclass, scope text DEFAULT '', at timestamptz DEFAULT now()
) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'counter_next_text';
COMMENT ON FUNCTION @extschema@.counter_next_text(regclass, text, timestamptz) IS
'The next number of a scope, in the format of the counter';
