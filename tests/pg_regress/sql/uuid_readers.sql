SET TimeZone = 'UTC';
SET DateStyle = ISO;

-- The examples of RFC 9562, then v8, Nil, Max, and a variant of Microsoft's.
\pset null '-'
SELECT id, d.*
FROM unnest(ARRAY['c232ab00-9414-11ec-b3c8-9f6bdeced846', '5df41881-3aed-3515-88a7-2f4a814cf09e',
                  '919108f7-52d1-4320-9bac-f847db4148a8', '2ed6657d-e927-568b-95e1-2665a8aea6a2',
                  '1ec9414c-232a-6b00-b3c8-9f6bdeced846', '017f22e2-79b0-7cc3-98c4-dc0c0c07398f',
                  '2489e9ad-2ee2-8e00-8ec9-32d5f69181c0', '00000000-0000-0000-0000-000000000000',
                  'ffffffff-ffff-ffff-ffff-ffffffffffff', 'c232ab00-9414-11ec-c3c8-9f6bdeced846']::uuid[]) id,
     uuid_decode(id) d;

-- The first and the last time of each version.
SELECT id, version, created_at
FROM unnest(ARRAY['00000000-0000-1000-8000-000000000000', 'ffffffff-ffff-1fff-bfff-ffffffffffff',
                  '00000000-0000-6000-8000-000000000000', 'ffffffff-ffff-6fff-bfff-ffffffffffff',
                  '00000000-0000-7000-8000-000000000000', 'ffffffff-ffff-7fff-bfff-ffffffffffff']::uuid[]) id,
     uuid_decode(id);
SELECT * FROM uuid_decode(NULL);

SELECT uuid_v3(uuid_namespace('dns'), 'www.example.com'), uuid_v5(uuid_namespace('dns'), 'www.example.com');
SELECT uuid_v3(NULL, 'name'), uuid_v5(uuid_namespace('dns'), NULL);
SELECT name, try('uuid_namespace(%L)', name)
FROM unnest(ARRAY['dns', 'url', 'oid', 'x500', ' DNS ', 'X.500', '', 'uri', NULL]) name;

-- The lower bound of v7 UUIDs.
SELECT moment, uuid_v7_at(moment)
FROM unnest(ARRAY['-infinity', '1969-12-31', '1970-01-01', '2022-02-22 19:22:22',
                  '2022-02-22 19:22:22.000001', '10889-08-02 05:31:50.655', '10889-08-03',
                  'infinity', NULL]::timestamptz[]) moment;

CREATE TEMP TABLE visits (id uuid PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TEMP TABLE visits_2022 PARTITION OF visits
    FOR VALUES FROM (uuid_v7_at('2022-01-01')) TO (uuid_v7_at('2023-01-01'));
CREATE TEMP TABLE visits_2023 PARTITION OF visits
    FOR VALUES FROM (uuid_v7_at('2023-01-01')) TO (uuid_v7_at('2024-01-01'));
INSERT INTO visits VALUES ('017f22e2-79b0-7cc3-98c4-dc0c0c07398f') RETURNING tableoid::regclass;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT scanned($$SELECT * FROM visits WHERE id >= uuid_v7_at('2023-05-01')$$);
