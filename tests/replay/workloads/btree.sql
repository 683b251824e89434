-- Every B-tree record, in each of its forms.
create function long_key(x int) returns text immutable language sql as $$
    select lpad(x::text, 6, '0') || string_agg(md5(x || ' ' || i), '') from generate_series(1, 30) i
$$;
create table deep (id int, prefix text, key text);
create index on deep (prefix, key);
create table repeats (id int, kind int, n int);
create index on repeats (kind);
create index on repeats (id);
create index on repeats (n);
checkpoint;

-- Pivots that cannot be shortened make a tall tree of few rows, with splits at every level.
insert into deep select x, long_key(0), long_key(x) from generate_series(1, 300) x order by md5(x::text);

-- Whole branches go, then all but the last leaf, which becomes the fast root. Once no transaction
-- can be in them the pages are reused, and the tree grows back through its old levels.
delete from deep where id between 60 and 220;
vacuum deep;
delete from deep;
vacuum deep;
select txid_current();
select txid_current();
vacuum (index_cleanup on) deep;
insert into deep select x, long_key(0), long_key(x) from generate_series(1, 60) x;

-- Posting lists: made, thinned, emptied, left with one TID, and entered in the middle, on pages
-- with room and without.
insert into repeats select x, x % 3, x / 2 from generate_series(1, 9000) x;
delete from repeats where id % 7 = 0 or id between 3000 and 4500;
vacuum repeats;
insert into repeats select x, x % 3, x % 4500 from generate_series(10001, 14000) x;
delete from repeats where id % 2 = 0;
vacuum repeats;
insert into repeats select x, x % 2, x % 4500 from generate_series(20001, 28000) x;

-- Entries that scans found dead, and old versions of unchanged keys, make way for inserts.
delete from repeats where id % 4 = 1;
set enable_seqscan = off;
set enable_bitmapscan = off;
select count(n) from repeats where id > 0;
reset all;
select 'update repeats set n = n + 1 where id between 20001 and 21500'
    from generate_series(1, 4) \gexec
