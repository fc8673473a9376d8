CREATE OR REPLACE FUNCTION distid_state.layout_is_chosen() RETURNS boolean
STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT source <> 'default' FROM pg_settings WHERE name = 'distid.layout'
$$;
COMMENT ON FUNCTION distid_state.layout_is_chosen IS 'Internal: whether the configuration names a layout; NULL until the library is loaded';
