DO $$
DECLARE
    setting text;
BEGIN
    FOREACH setting IN ARRAY ARRAY['role', 'client_min_messages', 'check_function_bodies', 'search_path'] LOOP
        PERFORM set_config(setting, current_setting('distid_portable.' || setting), true);
    END LOOP;
END
$$;
