-- Public IDs, with the AES of pgcrypto. That may be in any schema, and be installed or moved at any
-- time. A call tries the schema that it had when distid was installed, and otherwise looks for it.

-- On these two services, the members of one role administer all others.
CREATE OR REPLACE FUNCTION distid_state.may_see_keys(role oid) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_has_role(role, current_user, 'MEMBER') OR pg_has_role(role, 'pg_database_owner', 'MEMBER')
        OR pg_has_role(role, 'pg_read_all_data', 'MEMBER') THEN
        RETURN TRUE;
    END IF;
    RETURN EXISTS (
        SELECT FROM (VALUES ('azuresu', 'azure_pg_admin'), ('cloudsqladmin', 'cloudsqlsuperuser')) service (operator, admins)
        JOIN pg_roles ON rolname = operator AND rolsuper
        WHERE pg_has_role(role, to_regrole(admins), 'MEMBER'));
END
$$;
COMMENT ON FUNCTION distid_state.may_see_keys IS 'Private: whether a role can get at the keys of public IDs anyway';

-- The key is only ever a column. As a parameter it could show in the plan, which any role can
-- have printed with debug_print_plan.
CREATE OR REPLACE FUNCTION distid_state.public_id_cipher(operation text, prefix text, block bytea) RETURNS bytea
STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key_length int;
    pgcrypto pg_catalog.regnamespace;
    stranger pg_catalog.regrole;
    result pg_catalog.bytea;
BEGIN
    -- Only a function from a library is given the key, since only a superuser can declare one.
    -- Nor may another role be able to swap it for its own between this lookup and the call.
    SELECT length(k.key), aes.* INTO key_length, pgcrypto, stranger
    FROM distid_state.public_id_keys k LEFT JOIN (
        SELECT n.oid, CASE WHEN NOT distid_state.may_see_keys(e.extowner) THEN e.extowner
            WHEN NOT distid_state.may_see_keys(n.nspowner) THEN n.nspowner END
        FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_extension e ON e.extname = 'pgcrypto'
        WHERE p.proname = operation::name COLLATE "C" AND p.probin LIKE '%pgcrypto'
        LIMIT 1) aes ON TRUE
    WHERE k.prefix = public_id_cipher.prefix COLLATE "C";
    IF NOT FOUND THEN
        PERFORM distid_state.refuse_unknown_prefix(prefix);
    ELSIF key_length <> 16 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the key of public ID prefix "%s" is damaged', prefix),
            DETAIL = format('It has %s bytes, not 16.', key_length),
            HINT = 'Drop the prefix, and create it again with its original key.';
    ELSIF pgcrypto IS NULL OR stranger IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'public IDs need the extension pgcrypto' || coalesce(', where role ' || stranger::text || ' cannot replace it', ''),
            DETAIL = 'The portable edition takes AES from it, and hands it the keys.',
            HINT = format('%s as role %I. Run: CREATE SCHEMA IF NOT EXISTS pgcrypto; CREATE EXTENSION pgcrypto SCHEMA pgcrypto;',
                CASE WHEN pgcrypto IS NULL THEN 'Create it' ELSE 'Have its owner drop it, and create it again' END, current_user);
    END IF;
    EXECUTE format(
        'SELECT %s.%I($1, key, ''aes-ecb/pad:none''::text) FROM distid_state.public_id_keys WHERE prefix = $2',
        pgcrypto, operation)
    INTO result USING block, prefix;
    RETURN result;
END
$$;
COMMENT ON FUNCTION distid_state.public_id_cipher(text, text, bytea) IS
'Private: encrypts or decrypts one block with the key of a prefix';

-- The same check, for a query that calls this function. It is IMMUTABLE so that it is made when that query
-- is planned. The plan is bound to the function, and whoever swaps that has the query planned again.
CREATE OR REPLACE FUNCTION distid_state.may_be_given_keys(aes regprocedure) RETURNS boolean
IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_extension e ON e.extname = 'pgcrypto'
        WHERE p.oid = aes AND p.probin LIKE '%pgcrypto'
            AND CASE WHEN distid_state.may_see_keys(e.extowner) THEN distid_state.may_see_keys(n.nspowner) END);
END
$$;
COMMENT ON FUNCTION distid_state.may_be_given_keys IS 'Private: whether a function is pgcrypto''s, and no stranger can swap it';

-- A query that calls a stranger's function must not even be planned, since the planner can run its code.
-- Reading the types takes as long as AES, so this too is worked out in planning.
CREATE OR REPLACE FUNCTION distid_state.planned_function(schema text, signature text) RETURNS oid
IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF has_schema_privilege(to_regnamespace(schema), 'USAGE') THEN
        RETURN CASE WHEN distid_state.may_be_given_keys(to_regprocedure(signature)) THEN to_regprocedure(signature) END;
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.planned_function IS 'Private: the function of a signature, if its schema is open and it may be given keys';

-- Only a query that names the schema keeps its plan. What it cannot serve goes to public_id_cipher.
DO $$
DECLARE
    schema text := coalesce((SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pgcrypto'), 'public');
    operation text;
BEGIN
    FOREACH operation IN ARRAY '{encrypt, decrypt}'::text[] LOOP
        EXECUTE format(
            'CREATE OR REPLACE FUNCTION distid_state.%s_block(prefix text, block bytea) RETURNS bytea '
            'STABLE PARALLEL SAFE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS %L', operation, format($body$
DECLARE
    result pg_catalog.bytea;
BEGIN
    -- An unlogged table of keys is empty, and a standby cannot read it.
    IF pg_is_in_recovery() THEN
        IF (SELECT relpersistence = 'u' FROM pg_class WHERE oid = 'distid_state.public_id_keys'::regclass) THEN
            PERFORM distid_state.refuse_unknown_prefix(prefix);
        END IF;
    END IF;
    IF to_regproc(%3$L) = distid_state.planned_function(%2$L, %4$L) THEN
        SELECT %3$s(block, k.key, 'aes-ecb/pad:none'::text) INTO result FROM distid_state.public_id_keys k
        WHERE k.prefix = $1 COLLATE "C" AND length(k.key) = 16 AND distid_state.may_be_given_keys(%4$L);
    END IF;
    RETURN coalesce(result, distid_state.public_id_cipher(%1$L, prefix, block));
END
$body$, operation, schema, schema || '.' || operation, schema || '.' || operation || '(bytea, bytea, text)'));
    END LOOP;
END
$$;
COMMENT ON FUNCTION distid_state.encrypt_block IS 'Private: encrypts one block with the key of a prefix';
COMMENT ON FUNCTION distid_state.decrypt_block IS 'Private: decrypts one block with the key of a prefix';

CREATE OR REPLACE FUNCTION @extschema@.public_id(prefix text, id bigint) RETURNS text
STABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN prefix || '_' || distid_state.to_base32(distid_state.encrypt_block(prefix, int8send(id) || int8send(0)));
END
$$;
COMMENT ON FUNCTION @extschema@.public_id(text, bigint) IS 'A bigint as a text that reveals nothing about it';

CREATE OR REPLACE FUNCTION @extschema@.public_id_decode(
    prefix text, public_id text, missing_ok boolean DEFAULT FALSE
) RETURNS bigint
STABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cleaned pg_catalog.text COLLATE pg_catalog."C" := lower(btrim(left(public_id, 257), E' \t\n\f\r') COLLATE "C");
    symbols pg_catalog.text := substr(cleaned, length(prefix) + 2);
    flaw pg_catalog.text := CASE
        WHEN octet_length(public_id) > 256 THEN 'It has more than 256 bytes.'
        WHEN NOT starts_with(cleaned, prefix || '_' COLLATE "C") THEN format('Its prefix is not "%s".', prefix)
        ELSE distid_state.base32_flaw(symbols)
    END;
    -- Also for a malformed ID, since an unknown prefix is an error whatever missing_ok says.
    block pg_catalog.bytea := distid_state.decrypt_block(prefix, CASE WHEN flaw IS NULL THEN distid_state.from_base32(symbols) END);
BEGIN
    IF substr(block, 9) = int8send(0) THEN
        RETURN ('x' || encode(substr(block, 1, 8), 'hex'))::bit(64)::bigint;
    ELSIF NOT missing_ok THEN
        PERFORM distid_state.refuse_text('public ID', public_id,
            coalesce(flaw, 'It is mistyped, or was not made with the key of its prefix.'),
            'Give a text that public_id() returned, or pass missing_ok => true to get NULL.');
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION @extschema@.public_id_decode(text, text, boolean) IS 'The bigint that a public ID stands for';
