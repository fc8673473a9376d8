-- Rights of the portable edition that a restore must not undo.

-- This guards public_id_create and public_id_drop, and any other write to their table.
CREATE OR REPLACE FUNCTION distid_state.guard_keys() RETURNS trigger
SECURITY DEFINER LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM distid_state.require_admin();
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION distid_state.guard_keys IS 'Private: lets only an admin change the keys of public IDs';

CREATE OR REPLACE TRIGGER guard_keys BEFORE INSERT OR UPDATE OR DELETE ON distid_state.public_id_keys
EXECUTE FUNCTION distid_state.guard_keys();
COMMENT ON TRIGGER guard_keys ON distid_state.public_id_keys IS 'Refuses a role whose rights came with a restore';

-- Tags of an earlier version have rights that name their owner, so a restore needs that role.
DO $$
BEGIN
    PERFORM distid_state.spell_owners_rights(c.oid, c.relowner) FROM pg_class c
    WHERE c.relnamespace IN ('distid_tags'::regnamespace, 'distid_global_tags'::regnamespace) AND c.relkind = 'S'
        AND c.relacl IS NOT NULL AND pg_get_userbyid(c.relowner) = current_user
        AND NOT c.relacl @> makeaclitem('pg_database_owner'::regrole, c.relowner, 'SELECT', false);
END
$$;

DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN SELECT revocation FROM distid_state.blanket_grants() LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
