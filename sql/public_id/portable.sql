-- Public IDs, with the AES of pgcrypto. That may be in any schema, and be installed or moved at any
-- time, so each call looks for it.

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
    pgcrypto regnamespace;
    stranger regrole;
    result bytea;
BEGIN
    -- An unlogged table of keys is empty, and a standby cannot read it.
    IF pg_is_in_recovery() THEN
        IF (SELECT relpersistence = 'u' FROM pg_class WHERE oid = 'distid_state.public_id_keys'::regclass) THEN
            PERFORM distid_state.refuse_unknown_prefix(prefix);
        END IF;
    END IF;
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

CREATE OR REPLACE FUNCTION @extschema@.public_id(prefix text, id bigint) RETURNS text
STABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN prefix || '_'
        || distid_state.to_base32(distid_state.public_id_cipher('encrypt', prefix, int8send(id) || int8send(0)));
END
$$;
COMMENT ON FUNCTION @extschema@.public_id(text, bigint) IS 'A bigint as a text that reveals nothing about it';

CREATE OR REPLACE FUNCTION @extschema@.public_id_decode(
    prefix text, public_id text, missing_ok boolean DEFAULT FALSE
) RETURNS bigint
STABLE STRICT PARALLEL SAFE LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cleaned text COLLATE "C" := lower(btrim(left(public_id, 257), E' \t\n\f\r') COLLATE "C");
    symbols text := substr(cleaned, length(prefix) + 2);
    flaw text := CASE
        WHEN octet_length(public_id) > 256 THEN 'It has more than 256 bytes.'
        WHEN NOT starts_with(cleaned, prefix || '_' COLLATE "C") THEN format('Its prefix is not "%s".', prefix)
        ELSE distid_state.base32_flaw(symbols)
    END;
    -- Also for a malformed ID, since an unknown prefix is an error whatever missing_ok says.
    block bytea := distid_state.public_id_cipher('decrypt', prefix,
        CASE WHEN flaw IS NULL THEN distid_state.from_base32(symbols) END);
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
