-- Databases and tablespaces. Needs allow_in_place_tablespaces=on.
create database doomed strategy file_copy;
checkpoint;

create tablespace lasting location '';
create tablespace passing location '';
create database logged strategy wal_log;
\connect doomed
create table t tablespace lasting as select generate_series(1, 1000) id;
\connect logged
create table t as select generate_series(1, 1000) id;
create table moved tablespace passing as select generate_series(1, 1000) id;
alter table moved set tablespace pg_default;
vacuum full pg_class;

-- The copy takes pages that replay has changed and not yet written.
\connect postgres
create database copied template logged strategy file_copy;
alter database logged set tablespace lasting;
drop database doomed;
drop tablespace passing;
\connect copied
delete from t where id % 2 = 0;

-- Enough transactions for a second page of pg_xact.
do $$
begin
    for i in 1..33000 loop
        perform pg_current_xact_id();
        commit;
    end loop;
end $$;
