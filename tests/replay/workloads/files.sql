-- Records that act on files and transactions, and pages that are neither heap nor B-tree.
-- Needs max_prepared_transactions=2.
create extension bloom;
create table kept (id serial, n int);
create index on kept using bloom (n);
select format('create table %I as select generate_series(1, 1000) id', name)
    from unnest(array['dropped', 'cut', 'rewritten', 'prepared', 'spared', 'emptied', 'pglz', 'lz4',
                      'zstd']) name \gexec
vacuum;
checkpoint;

-- Sequences, and generic deltas.
insert into kept (n) select generate_series(1, 1500);
delete from kept where n % 3 = 0;
vacuum kept;
select setval('kept_id_seq', 100000);
alter sequence kept_id_seq restart;

-- Images in each compression.
select format('set wal_compression = %s', name), format('delete from %I where id %% 100 = 0', name)
    from unnest(array['pglz', 'lz4', 'zstd']) name \gexec
reset wal_compression;

-- Relations are changed, and then dropped, cut, emptied or rewritten.
update dropped set id = -id where id % 10 = 0;
drop table dropped;
delete from cut where id > 300;
vacuum cut;
insert into cut select generate_series(1, 400);
delete from cut where id > 100;
vacuum cut;
delete from emptied;
vacuum emptied;
insert into emptied values (1);
delete from rewritten where id % 2 = 0;
vacuum full rewritten;
create index on rewritten (id);
create unlogged table unlogged as select generate_series(1, 100) id;
create index on unlogged (id);

-- Outcomes with subtransactions and files.
begin;
create table aborted as select generate_series(1, 500) id;
savepoint inner_part;
drop table spared;
rollback;
begin;
savepoint undone;
create table undone (id int);
rollback to undone;
savepoint done;
insert into spared values (0);
drop table prepared;
prepare transaction 'to commit';
begin;
savepoint inner_part;
create table never as select 1 id;
prepare transaction 'to abort';
commit prepared 'to commit';
rollback prepared 'to abort';

-- One commit has more subtransactions than a backend keeps track of.
do $$
begin
    for i in 1..100 loop
        begin
            insert into spared values (i / (i % 10));
        exception when division_by_zero then
            null;
        end;
    end loop;
end $$;

-- This one has no outcome.
begin;
insert into spared values (-1);
prepare transaction 'open';
