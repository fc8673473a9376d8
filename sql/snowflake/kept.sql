-- Only a nextval that succeeds points lastval() at a sequence, and a kept one has none. So each draw takes a
-- number from this one, and then sets the session's value of it. The cache makes the first of these cheap.
CREATE UNLOGGED SEQUENCE IF NOT EXISTS distid_state.last_key MINVALUE 0 CACHE 32 CYCLE;
COMMENT ON SEQUENCE distid_state.last_key IS 'Internal: what lastval() reads after snowflake_nextval';
