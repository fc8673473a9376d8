SET TimeZone = 'UTC';
SET DateStyle = ISO;
SET IntervalStyle = postgres;

-- The presets are a storage format: none may ever change.
SELECT layout, (extract(epoch FROM epoch) * 1000)::bigint AS epoch_ms,
       (extract(epoch FROM tick) * 1000)::int AS tick_ms,
       time_bits, worker_bits, sequence_bits, datacenter_bits, worker_last
FROM unnest(ARRAY['default', 'js53', 'twitter', 'leaf', 'discord', 'instagram', 'sonyflake',
                  'sonyflake2', 'baidu', 'mastodon', 'pgedge']) preset,
     snowflake_layout(preset);

SELECT layout, workers, ids_per_second, runs_out_at
FROM unnest(ARRAY['default', 'js53', 'sonyflake', 'baidu']) preset, snowflake_layout(preset);

-- A custom layout is shown in full, in a form that reads back the same.
\x on
SELECT * FROM snowflake_layout('epoch=1704067200000 tick=10ms time=39 worker=16 sequence=8');
\x off
SELECT (SELECT again = first FROM snowflake_layout(first.layout) again) AS reads_back
FROM snowflake_layout('sonyflake epoch=2020-02-29T01:02:03.004+05:30 datacenter=2') first;

-- Each of these is the default layout, whatever the session's settings.
SET TimeZone = 'Asia/Shanghai';
SET DateStyle = 'SQL, DMY';
SELECT to_json(spelling) AS spelling, try('SELECT layout FROM snowflake_layout(%L)', spelling) AS layout
FROM unnest(ARRAY[
    ' DEFAULT ', E'default\r\n', E'\u00a0default\u00a0',
    'twitter epoch=2025-01-01', 'Twitter, Epoch = 2025-01-01,', E'twitter\tepoch=1735689600000',
    'epoch=''2025-01-01''', '"default" epoch="2025-01-01 00:00"', E'epoch=\u20182025-01-01\u2019',
    'epoch=2025-01-01T00:00:00Z', 'epoch=2025-01-01 00:00:00', 'epoch=2025-01-01 00:00:00+00',
    'epoch=2025-01-01 00:00:00 UTC', 'epoch=2025-01-01T08:00:00+08:00',
    'epoch=2024-12-31T19:00:00.000-0500', 'tick=1 ms,time=041', 'js53 worker=10 sequence=12 datacenter=5',
    'worker_last=FALSE', E'epoch = 2025-01-01\r\n  tick = 1ms\r\n\r\n']) spelling;
SET TimeZone = 'UTC';
SET DateStyle = ISO;

-- A bad layout names the bad part.
\pset format unaligned
SELECT bad, try('snowflake_layout(%L)', bad, explain => true)
FROM unnest(ARRAY[
    '', 'twiter', 'twitter discord', 'default colour=red', 'default epoch', 'default epoch=', '=',
    'time=41 time=40', 'time=42', 'time=0', 'time=-1', 'time=4.1', 'time=99999999999999999999',
    'time=10 worker=31', 'time=10 sequence=31', 'datacenter=11', 'tick=5ms', 'tick=10',
    'worker_last=maybe', 'epoch=yesterday', 'epoch=now', 'epoch=infinity', 'epoch=2024-02-30',
    'epoch=01/02/2024', 'epoch=2024', 'epoch=20240101', 'epoch=1704067200', 'epoch=1.70407E+12',
    'epoch=1,704,067,200,000', 'epoch=2024-01-01 00:00 PST', 'epoch=2024-01-01T00:00:00.0001Z',
    'epoch=9223372036854775807', 'default; tick=10ms', 'epoch=2024/13/31', 'epoch=31.01.2024',
    'epoch=31 Jan 24', 'tick=(10ms)', 'time=39 # bits']) bad;
\pset format aligned

SELECT bytes, try('SELECT layout FROM snowflake_layout(%L)', rpad('default', bytes))
FROM unnest(ARRAY[256, 257, 1000000]) bytes;
