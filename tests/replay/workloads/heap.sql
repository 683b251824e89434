-- Every heap and heap2 record, in each of its forms. Needs max_prepared_transactions=2.
-- Each group of changes starts on frozen pages, so that it must also clear visibility map bits.
create table rows (id int primary key, n int, head text, maybe int, tail text)
    with (fillfactor = 70);
insert into rows select x, 0, repeat('h', x % 40), nullif(x % 3, 0), repeat('t', x % 50)
    from generate_series(1, 1500) x;
create table parts (id int, side int) partition by list (side);
create table left_part partition of parts for values in (0);
create table right_part partition of parts for values in (1);
insert into parts select x, x % 2 from generate_series(1, 300) x;
create table narrow (); -- As many slots as a page can have.
vacuum (freeze);
checkpoint;

-- Updates that keep a prefix, a suffix, both or neither; that change the null bitmap; that change
-- the key; and that move to another page, new or old.
update rows set tail = tail || '!' where id % 37 = 0;
update rows set n = n + 1 where id % 41 = 0;
update rows set maybe = null where id % 43 = 0;
update rows set id = -id where id % 47 = 0;
update rows set id = id + 100000, head = 'x', tail = 'y' where id % 53 = 0;
vacuum (freeze) rows;
update rows set head = repeat(md5(id::text), 50) where id % 29 = 0;
delete from rows where id between 200 and 500;
vacuum (freeze) rows;
update rows set tail = repeat(md5(id::text), 55) where id % 101 = 0;

-- Chains that reads prune, with aborted links among them.
select 'update rows set n = n + 1 where id % 4 = 0 and id between 600 and 800'
    from generate_series(1, 12) \gexec
begin;
update rows set n = -1 where id between 600 and 700;
insert into rows select x from generate_series(5000, 5100) x;
delete from rows where id between 900 and 950;
rollback;
select count(*) from rows;
vacuum (freeze) rows;

-- Locks of each strength, alone and in multixacts, and on rows that an open update has replaced.
select from rows where id = 1 for update;
select from rows where id = 1001 for no key update;
select from rows where id = 1101 for share;
select from rows where id = 1201 for key share;
begin;
select from rows where id between 20 and 25 for share;
update rows set n = 7 where id between 30 and 35;
update rows set head = repeat(md5('far'), 58) where id in (1301, 1302, 1303);
select from rows where id between 50 and 55 for key share;
prepare transaction 'holder';
select from rows where id between 20 and 25 for share;
select from rows where id between 30 and 35 or id in (1301, 1302, 1303) for key share;
update rows set n = 8 where id between 50 and 52;
vacuum (freeze) rows;
commit prepared 'holder';
delete from rows where id = 21;
vacuum (freeze) rows;

-- Speculative inserts: confirmed, and killed by a rival that arrives after their first check.
insert into rows select x from generate_series(1490, 1510) x on conflict (id) do update set n = 9;
create table raced (id int);
create sequence calls;
create function add_rival(id int) returns void language sql as 'insert into public.raced values (id)';
create function key_of(id int) returns int immutable language plpgsql as $$
begin
    if nextval('public.calls') = 2 then
        perform public.add_rival(id);
    end if;
    return id;
end $$;
create unique index on raced (key_of(id));
insert into raced values (1) on conflict do nothing;

-- A delete that says where the row went, and values stored out of line.
update parts set side = 1 - side where id % 10 = 0;
update rows set tail = (select string_agg(md5(x::text), '') from generate_series(1, 300) x)
    where id in (2, 3);
delete from rows where id = 3;

-- Bulk inserts: on new pages, into freed slots, and frozen from the start.
delete from rows where id % 5 = 0;
vacuum (freeze) rows;
copy rows (id) from program 'seq 6000 7500';
begin;
create table loaded (id int);
copy loaded from program 'seq 1 1000' with (freeze);
commit;
insert into loaded values (0);

-- Without an index, one record frees slots. Then the empty tail is cut, and grows again.
insert into narrow select from generate_series(1, 1000);
delete from narrow where (ctid::text::point)[1]::int % 3 = 0;
vacuum narrow;
delete from loaded where id > 300 or id % 7 = 0;
vacuum loaded;
insert into loaded select generate_series(1, 600);

-- Changes to the catalogs in place, and a truncate that only logical decoding hears of.
analyze rows;
truncate left_part;

-- Nothing prunes these last changes, so the old versions' headers are compared too.
begin;
update rows set n = 1 where id in (1001, 1002, 1003);
prepare transaction 'last';
select from rows where id in (1001, 1002) for key share;
select from rows where id = 1101 for share;
select from rows where id = 1102 for update;
update rows set n = 2 where id % 61 = 0 and id > 1100;
update rows set id = -id, head = repeat(md5(id::text), 50) where id % 67 = 0 and id > 1100;
delete from rows where id % 71 = 0 and id > 1100;
