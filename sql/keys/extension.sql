-- Each checks first that the session's role owns the tables.
ALTER FUNCTION distid_state.conceal SECURITY DEFINER;
ALTER FUNCTION distid_state.hand_over SECURITY DEFINER;
