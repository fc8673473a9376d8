CREATE TEMP VIEW members AS
SELECT classid, objid, type, identity
FROM pg_depend, pg_identify_object(classid, objid, 0)
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'distid');

-- Objects without a comment. The row and array types of a relation need none.
SELECT type, identity FROM members
WHERE NOT EXISTS (SELECT FROM pg_description WHERE (classoid, objoid) = (classid, objid))
  AND NOT EXISTS (SELECT FROM pg_depend inner_part
                  WHERE (inner_part.classid, inner_part.objid, deptype) = (members.classid, members.objid, 'i'));

-- How each function is marked: volatility, parallel safety, strictness, rows, and who may call it.
SELECT oid::regprocedure::text COLLATE "C" AS function, provolatile AS v, proparallel AS p,
       proisstrict AS strict, prorows AS rows, has_function_privilege('public', oid, 'EXECUTE') AS public
FROM pg_proc JOIN members ON (classid, objid) = ('pg_proc'::regclass, oid)
WHERE pronamespace = 'public'::regnamespace
ORDER BY 1;

-- Functions that run with their owner's rights but take the caller's search_path.
SELECT oid::regprocedure
FROM pg_proc JOIN members ON (classid, objid) = ('pg_proc'::regclass, oid)
WHERE prosecdef AND coalesce(proconfig::text, '') NOT LIKE '%search_path=%';
